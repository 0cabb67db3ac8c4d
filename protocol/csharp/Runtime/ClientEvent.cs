#nullable enable
using System;

namespace Fangate
{
    /// <summary>What has happened. Later versions may add values.</summary>
    public enum ClientEventType
    {
        /// <summary>No event.</summary>
        None = 0,
        /// <summary>
        /// The login succeeded. After a reconnection, discard the state that the backends sent before.
        /// </summary>
        Connected = 1,
        /// <summary>A backend's message, with a kind and a payload.</summary>
        Message = 2,
        /// <summary>The route's backend is available again, and sees the client as a new attachment.</summary>
        RouteUp = 3,
        /// <summary>The route lost its backend, for a reason. The other routes go on.</summary>
        RouteDown = 4,
        /// <summary>The route moved to another backend, from which its later messages come.</summary>
        Transferred = 5,
        /// <summary>The gateway will close at the deadline.</summary>
        GoAway = 6,
        /// <summary>The session ended or could not begin, and the client will log in afresh.</summary>
        Reconnecting = 7,
        /// <summary>The client has ended. No event follows.</summary>
        Closed = 8,
        /// <summary>The connection failed, and the session tries to resume. Sends still work.</summary>
        Interrupted = 9,
        /// <summary>The session goes on, and nothing was lost.</summary>
        Resumed = 10,
    }

    /// <summary>One event of a client. Its type says which other properties are set.</summary>
    public struct ClientEvent
    {
        /// <summary>What has happened.</summary>
        public ClientEventType Type { get; internal set; }
        /// <summary>The game's number for this kind of message.</summary>
        public uint Kind { get; internal set; }
        /// <summary>What the backend sent. The next poll overwrites it, so copy what you keep.</summary>
        public ReadOnlyMemory<byte> Payload { get; internal set; }
        /// <summary>The route's name.</summary>
        public string? Route { get; internal set; }
        /// <summary>The token's <c>sub</c>, on connecting.</summary>
        public string? User { get; internal set; }
        /// <summary>Why a route, a connection or the client ended.</summary>
        public Reason Reason { get; internal set; }
        /// <summary>
        /// A description for people to read. A backend may have written it, so show it as plain text.
        /// </summary>
        public string? Detail { get; internal set; }
        /// <summary>How long until the gateway closes.</summary>
        public TimeSpan Deadline { get; internal set; }
        /// <summary>How long before connecting again.</summary>
        public TimeSpan RetryAfter { get; internal set; }

        internal static ClientEvent End(Reason reason, string? detail) =>
            new() { Type = ClientEventType.Closed, Reason = reason, Detail = detail };
    }

    /// <summary>Whether a message was queued. A failure leaves the connection as it was.</summary>
    public enum SendResult
    {
        /// <summary>The message was queued.</summary>
        Ok = 0,
        /// <summary>The client is not logged in.</summary>
        NotConnected = 2,
        /// <summary>The token has no such route.</summary>
        UnknownRoute = 3,
        /// <summary>The route has no backend at present.</summary>
        RouteDown = 4,
        /// <summary>The payload is over the gateway's limit.</summary>
        TooLarge = 5,
        /// <summary>The queue is full. Send again later.</summary>
        Full = 6,
    }
}
