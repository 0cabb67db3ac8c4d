#nullable enable
using System;

namespace Fangate
{
    /// <summary>One login, over however many connections. Its last event is <c>Closed</c>.</summary>
    internal interface ISession
    {
        bool Poll(out ClientEvent next);

        SendResult Send(string route, uint kind, ReadOnlySpan<byte> payload);

        /// <summary>
        /// Ends the session and frees its resources. Returns false if the gateway may lack some message after the wait.
        /// </summary>
        bool Close(TimeSpan wait);
    }
}
