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

        /// <summary>Why it closed, in words.</summary>
        string Problem { get; }

        int UnsentBytes { get; }

        /// <summary>Adds what has arrived, and says whether anything had.</summary>
        bool Receive(ByteQueue into);

        /// <summary>The gateway takes no WebSocket message that is longer than its longest frame.</summary>
        void Send(ReadOnlySpan<byte> bytes, int maxMessageBytes);

        /// <summary>Closes it after what is queued, with the status that ends the session.</summary>
        void Leave();

        /// <summary>Drops it at once, and frees it. The gateway keeps the session.</summary>
        void Abandon();
    }
}
