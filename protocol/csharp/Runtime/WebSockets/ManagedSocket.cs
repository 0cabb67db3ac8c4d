#if !(UNITY_WEBGL && !UNITY_EDITOR)
#nullable enable
using System;
using System.Net.WebSockets;
using System.Threading;
using System.Threading.Tasks;

namespace Fangate.WebSockets
{
    /// <summary>A WebSocket of the runtime's, read and written on the thread pool.</summary>
    internal sealed class ManagedSocket : ISocket, IDisposable
    {
        private const int MaxUnreadBytes = 1 << 20;

        private readonly CancellationTokenSource abandonment = new();
        private readonly object gate = new();
        private readonly ByteQueue unread = new();
        private readonly ByteQueue unsent = new();
        private readonly byte[] sending = new byte[16 << 10];
        /// <summary>Set before the state becomes open.</summary>
        private WebSocket? socket;
        private int messageBytes;
        private bool isSending;
        private bool isLeaving;
        private volatile SocketState state;

        public ManagedSocket(string url) => _ = Task.Run(() => Read(url));

        public SocketState State => state;

        public string Problem { get; private set; } = "the gateway closed the WebSocket";

        public int UnsentBytes
        {
            get
            {
                lock (gate) return unsent.Length;
            }
        }

        public bool Receive(ByteQueue into)
        {
            lock (gate)
            {
                bool hasAny = unread.Length > 0;
                into.Add(unread.Span);
                unread.Clear();
                return hasAny;
            }
        }

        public void Send(ReadOnlySpan<byte> bytes, int maxMessageBytes)
        {
            lock (gate)
            {
                messageBytes = Math.Min(maxMessageBytes, sending.Length);
                unsent.Add(bytes);
            }
            StartWriting();
        }

        public void Leave()
        {
            lock (gate) isLeaving = true;
            StartWriting();
        }

        public void Abandon() => Dispose();

        public void Dispose()
        {
            lock (gate) state = SocketState.Closed;
            abandonment.Cancel();
        }

        private async Task Read(string url)
        {
            try
            {
                socket = await WebSocketDialer.Connect(new Uri(url), abandonment.Token).ConfigureAwait(false);
                // This runs at once if the socket was abandoned just as it opened.
                abandonment.Token.Register(socket.Dispose);
                lock (gate)
                {
                    if (state == SocketState.Connecting) state = SocketState.Open;
                }
                Memory<byte> buffer = new byte[16 << 10];
                while (state == SocketState.Open)
                {
                    var result = await socket.ReceiveAsync(buffer, CancellationToken.None).ConfigureAwait(false);
                    if (result.MessageType == WebSocketMessageType.Close) break;
                    lock (gate) unread.Add(buffer.Span.Slice(0, result.Count));
                    while (unread.Length > MaxUnreadBytes && state == SocketState.Open) await Task.Delay(10).ConfigureAwait(false);
                }
            }
            catch (Exception error)
            {
                // Each runtime has exceptions of its own for a failed connection.
                Problem = error.GetBaseException().Message;
            }
            state = SocketState.Closed;
        }

        private void StartWriting()
        {
            lock (gate)
            {
                if (isSending) return;
                isSending = true;
            }
            _ = Write();
        }

        private async Task Write()
        {
            try
            {
                for (int count = TakeMessage(); count != 0; count = TakeMessage())
                {
                    if (count < 0)
                    {
                        await socket!.CloseOutputAsync(WebSocketCloseStatus.NormalClosure, "", CancellationToken.None).ConfigureAwait(false);
                        return;
                    }
                    ReadOnlyMemory<byte> message = sending.AsMemory(0, count);
                    await socket!.SendAsync(message, WebSocketMessageType.Binary, true, CancellationToken.None).ConfigureAwait(false);
                }
            }
            catch (Exception error)
            {
                // The reader meets the same failure, after whatever the gateway said last.
                Problem = error.GetBaseException().Message;
            }
        }

        /// <summary>
        /// Fills <c>sending</c> and returns its length: 0 if there is nothing to send, and -1 if it is time to close.
        /// </summary>
        private int TakeMessage()
        {
            lock (gate)
            {
                int count = Math.Min(unsent.Length, messageBytes);
                if (count == 0 && isLeaving) return -1;
                unsent.Span.Slice(0, count).CopyTo(sending);
                unsent.Drop(count);
                isSending = count > 0;
                return count;
            }
        }
    }
}
#endif
