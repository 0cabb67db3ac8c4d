#nullable enable
using System;
using System.Collections.Generic;

namespace Fangate.WebSockets
{
    /// <summary>The time between a session's connections: when to dial, and when to give up.</summary>
    internal sealed class Interruption
    {
        /// <summary>For this long dials start at a steady pace, and then they back off.</summary>
        private const double BurstMs = 5000;
        private const double PauseMs = 200;
        private const double LongestPauseMs = 2000;
        private const int MaxDials = 4;

        private readonly List<(ISocket Socket, double BeganAt, bool IsOwn)> dials = new();
        private readonly string[] gateways;
        private readonly Func<string, ISocket> dial;
        private readonly Random random;
        private readonly double beganAt;
        private readonly double windowMs;
        private double nextDialAt;
        private bool hasDialledLast;
        /// <summary>When another gateway was first reached, which shows that the network is there.</summary>
        private double otherReachedAt = double.PositiveInfinity;

        /// <summary>Starts an interruption. The first of the gateways is the one that has the session.</summary>
        public Interruption(string[] gateways, Func<string, ISocket> dial, Random random, double windowMs, double now)
        {
            this.gateways = gateways;
            this.dial = dial;
            this.random = random;
            this.windowMs = windowMs;
            beganAt = now;
        }

        public ClientEvent Cause { get; set; }
        public bool HasGivenUp { get; private set; }
        /// <summary>
        /// How long the gateway may take to answer a resume. This doubles with each socket that opens, so that a
        /// gateway which is slow to answer a crowd gets through.
        /// </summary>
        public double AnswerMs { get; private set; } = Connection.AnswerMs;

        /// <summary>
        /// Starts the dials that are due, and returns a socket to the session's gateway once one has opened.
        /// </summary>
        public ISocket? Advance(double now)
        {
            double lateMs = Math.Max(now - beganAt - BurstMs, 0);
            for (int index = dials.Count - 1; index >= 0; index--)
            {
                (ISocket socket, double dialledAt, bool isOwn) = dials[index];
                SocketState state = socket.State;
                if (state == SocketState.Connecting && now < dialledAt + AnswerMs + lateMs / 2) continue;
                dials.RemoveAt(index);
                if (state == SocketState.Open && isOwn)
                {
                    Stop();
                    AnswerMs = Math.Min(2 * AnswerMs, Session.WelcomeTimeoutMs);
                    nextDialAt = now + PauseMs;
                    return socket;
                }
                socket.Abandon();
                if (state == SocketState.Open) otherReachedAt = Math.Min(otherReachedAt, now);
                HasGivenUp |= isOwn && dialledAt > otherReachedAt;
            }
            HasGivenUp |= hasDialledLast && dials.Count == 0;
            if (!hasDialledLast && now >= nextDialAt && dials.Count < MaxDials) Dial(now, lateMs);
            return null;
        }

        public void Stop()
        {
            foreach ((ISocket socket, _, _) in dials) socket.Abandon();
            dials.Clear();
        }

        /// <summary>Even a client that was suspended for the whole window dials once, since the gateway may have noticed late.</summary>
        private void Dial(double now, double lateMs)
        {
            nextDialAt = now + Math.Min(PauseMs + lateMs / 2, LongestPauseMs) * (1.1 - random.NextDouble() / 5);
            hasDialledLast = nextDialAt >= beganAt + windowMs;
            bool mayTryOther = lateMs > 0 && !hasDialledLast && gateways.Length > 1 && double.IsInfinity(otherReachedAt);
            int index = mayTryOther && random.Next(2) == 0 ? random.Next(1, gateways.Length) : 0;
            dials.Add((dial(gateways[index]), now, index == 0));
        }
    }
}
