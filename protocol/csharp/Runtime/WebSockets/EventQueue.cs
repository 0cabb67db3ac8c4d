#nullable enable
using System;
using System.Collections.Generic;

namespace Fangate.WebSockets
{
    /// <summary>Events that wait for the game, with their payloads in one buffer.</summary>
    internal sealed class EventQueue
    {
        /// <summary>About what an event takes beside its payload.</summary>
        private const int EventBytes = 96;

        private readonly Queue<(ClientEvent Event, int Length)> events = new();
        /// <summary>The route of each <see cref="ClientEventType.RouteUp"/> that waits, in order.</summary>
        private readonly Queue<string?> routeUps = new();
        private readonly ByteQueue payloads = new();
        /// <summary>The payload that the game has, which must stay put while more arrive.</summary>
        private readonly ByteQueue lent = new();

        public long Bytes => payloads.Length + (long)EventBytes * events.Count;

        /// <summary>Whether the game has yet to hear that this route has come up. It resends then, so an earlier message would arrive twice.</summary>
        public bool HasRouteUp(string route) => routeUps.Contains(route);

        public void Add(ClientEvent added, ReadOnlySpan<byte> payload = default)
        {
            events.Enqueue((added, payload.Length));
            if (added.Type == ClientEventType.RouteUp) routeUps.Enqueue(added.Route);
            payloads.Add(payload);
        }

        public bool Take(out ClientEvent next)
        {
            next = default;
            if (!events.TryDequeue(out var entry)) return false;
            if (entry.Event.Type == ClientEventType.RouteUp) routeUps.Dequeue();
            lent.Clear();
            lent.Add(payloads.Span.Slice(0, entry.Length));
            payloads.Drop(entry.Length);
            next = entry.Event;
            next.Payload = lent.Memory;
            return true;
        }
    }
}
