#if !(UNITY_WEBGL && !UNITY_EDITOR)
#nullable enable
using System;
using System.Runtime.InteropServices;

namespace Fangate.Native
{
    /// <summary>The client's part of <c>fangate.h</c>.</summary>
    internal static unsafe class Library
    {
        // Unity's editor has the defines of the target platform, but loads the shared library.
#if FANGATE_STATIC && !UNITY_EDITOR
        private const string Name = "__Internal";
#else
        private const string Name = "fangate_c";
#endif

        [StructLayout(LayoutKind.Sequential)]
        public struct Options
        {
            public nint Size;
            public byte* Gateways;
            public byte* PublicKey;
            public byte* Token;
            public uint Reconnect;
            public uint MaxAttempts;
            public nint MaxSendBytes;
            public nint MaxEventBytes;
            public uint NoResume;
            public uint NoLane;
            public nint InterruptionEvents;
        }

        [StructLayout(LayoutKind.Sequential)]
        public struct Bytes
        {
            public byte* Data;
            public nint Length;

            public ReadOnlySpan<byte> Span => new(Data, (int)Length);
        }

        /// <summary>The start of <c>FangateClientEvent</c>.</summary>
        [StructLayout(LayoutKind.Sequential)]
        public struct Event
        {
            public ClientEventType Type;
            public uint Kind;
            public Bytes Payload;
            public Bytes Route;
            public ushort Reason;
            public Bytes ReasonName;
            public Bytes Detail;
            public uint DeadlineMs;
            public uint RetryAfterMs;
            public Bytes User;
        }

        [DllImport(Name, EntryPoint = "fangate_client_start", CallingConvention = CallingConvention.Cdecl)]
        public static extern int Start(Options* options, out IntPtr client);

        [DllImport(Name, EntryPoint = "fangate_client_poll", CallingConvention = CallingConvention.Cdecl)]
        public static extern Event* Poll(IntPtr client, uint timeoutMs);

        [DllImport(Name, EntryPoint = "fangate_client_send", CallingConvention = CallingConvention.Cdecl)]
        public static extern int Send(IntPtr client, byte* route, uint kind, byte* payload, nint length);

        [DllImport(Name, EntryPoint = "fangate_client_close", CallingConvention = CallingConvention.Cdecl)]
        public static extern int Close(IntPtr client, uint timeoutMs);

        [DllImport(Name, EntryPoint = "fangate_last_error", CallingConvention = CallingConvention.Cdecl)]
        public static extern IntPtr LastError();
    }
}
#endif
