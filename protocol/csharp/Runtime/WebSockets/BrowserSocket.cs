#if UNITY_WEBGL && !UNITY_EDITOR
#nullable enable
using System;
using System.Runtime.InteropServices;
using System.Text;

namespace Fangate.WebSockets
{
    /// <summary>The browser's WebSocket, through <c>Fangate.jslib</c>.</summary>
    internal sealed class BrowserSocket : ISocket
    {
        private const int Left = 1000;
        private const int Abandoned = 4000;

        private readonly int id;

        public BrowserSocket(string url)
        {
            byte[] bytes = Encoding.UTF8.GetBytes(url);
            id = FangateOpen(ref bytes[0], bytes.Length);
        }

        public SocketState State => (SocketState)FangateState(id);

        public string Problem => "the WebSocket failed; the browser's console has the cause";

        public int UnsentBytes => FangateUnsent(id);

        public bool Receive(ByteQueue into)
        {
            int count = FangateUnread(id);
            if (count > 0) FangateRead(id, ref into.Extend(count)[0]);
            return count > 0;
        }

        public void Send(ReadOnlySpan<byte> bytes, int maxMessageBytes)
        {
            while (!bytes.IsEmpty)
            {
                int count = Math.Min(bytes.Length, maxMessageBytes);
                FangateSend(id, ref MemoryMarshal.GetReference(bytes), count);
                bytes = bytes.Slice(count);
            }
        }

        public void Leave() => FangateClose(id, Left);

        public void Abandon() => FangateClose(id, Abandoned);

        [DllImport("__Internal")] private static extern int FangateOpen(ref byte url, int length);
        [DllImport("__Internal")] private static extern int FangateState(int id);
        [DllImport("__Internal")] private static extern int FangateUnsent(int id);
        [DllImport("__Internal")] private static extern int FangateUnread(int id);
        [DllImport("__Internal")] private static extern void FangateRead(int id, ref byte into);
        [DllImport("__Internal")] private static extern void FangateSend(int id, ref byte bytes, int length);
        [DllImport("__Internal")] private static extern void FangateClose(int id, int status);
    }
}
#endif
