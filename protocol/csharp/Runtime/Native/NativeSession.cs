#if !(UNITY_WEBGL && !UNITY_EDITOR)
#nullable enable
using System;
using System.Runtime.InteropServices;
using System.Text;

namespace Fangate.Native
{
    /// <summary>One login over Noise and the UDP lane, which the C library serves on a thread of its own.</summary>
    internal sealed unsafe class NativeSession : ISession
    {
        private readonly ByteQueue payloadCopy = new();
        private readonly ByteQueue routeName = new();
        private IntPtr client;

        public NativeSession(string[] gateways, string token, ClientOptions options)
        {
            fixed (byte* list = CString(string.Join(",", gateways)), key = CString(options.PublicKey!.Trim()), text = CString(token))
            {
                var native = new Library.Options
                {
                    Size = sizeof(Library.Options),
                    Gateways = list,
                    PublicKey = key,
                    Token = text,
                    // A fresh login needs a fresh token, so reconnecting is left to the caller.
                    Reconnect = 0,
                    NoResume = options.Resume ? 0u : 1u,
                    MaxSendBytes = options.MaxSendBytes,
                    MaxEventBytes = options.MaxEventBytes,
                    InterruptionEvents = 1,
                };
                if (Library.Start(&native, out client) != 0) throw new ArgumentException(LastError());
            }
        }

        public bool Poll(out ClientEvent next)
        {
            next = default;
            Library.Event* heard = Library.Poll(client, 0);
            if (heard == null) return false;
            payloadCopy.Clear();
            payloadCopy.Add(heard->Payload.Span);
            next = new ClientEvent
            {
                Type = heard->Type,
                Kind = heard->Kind,
                Payload = payloadCopy.Memory,
                Route = Text(heard->Route),
                User = Text(heard->User),
                Reason = (Reason)heard->Reason,
                Detail = Text(heard->Detail),
                Deadline = TimeSpan.FromMilliseconds(heard->DeadlineMs),
                RetryAfter = TimeSpan.FromMilliseconds(heard->RetryAfterMs),
            };
            return true;
        }

        public SendResult Send(string route, uint kind, ReadOnlySpan<byte> payload)
        {
            routeName.Clear();
            Encoding.UTF8.GetBytes(route, routeName.Extend(Encoding.UTF8.GetByteCount(route)));
            routeName.AddByte(0);
            fixed (byte* name = &MemoryMarshal.GetReference(routeName.Span), bytes = &MemoryMarshal.GetReference(payload))
            {
                var result = (SendResult)Library.Send(client, name, kind, bytes, payload.Length);
                bool isKnown = result is SendResult.Ok or (>= SendResult.NotConnected and <= SendResult.Full);
                return isKnown ? result : throw new InvalidOperationException(LastError());
            }
        }

        public bool Close(TimeSpan wait)
        {
            int status = Library.Close(client, (uint)Math.Clamp(wait.TotalMilliseconds, 0, uint.MaxValue));
            client = IntPtr.Zero;
            return status == 0;
        }

        private static byte[] CString(string text) => Encoding.UTF8.GetBytes(text + "\0");

        private static string? Text(Library.Bytes text) => text.Length == 0 ? null : Encoding.UTF8.GetString(text.Span);

        private static string LastError() => Marshal.PtrToStringUTF8(Library.LastError());
    }
}
#endif
