#nullable enable
using System;

namespace Fangate.WebSockets
{
    internal enum SocketState
    {
        Connecting,
        Open,
        Closed,
    }

    /// <summary>A WebSocket as a stream of bytes. No call waits.</summary>
    internal interface ISocket
    {
        SocketState State { get; }

        /// <summary>Why the socket closed, for people to read.</summary>
        string Problem { get; }

        int UnsentBytes { get; }

        /// <summary>Adds what has arrived, and says whether anything had.</summary>
        bool Receive(ByteQueue into);

        /// <summary>
        /// Sends the bytes in messages of limited length, since the gateway refuses a WebSocket message that is longer
        /// than its longest frame.
        /// </summary>
        void Send(ReadOnlySpan<byte> bytes, int maxMessageBytes);

        /// <summary>Closes the socket after what is queued, with the status that ends the session.</summary>
        void Leave();

        /// <summary>Drops the socket at once, and frees it. The gateway keeps the session.</summary>
        void Abandon();
    }
}
