#nullable enable
using System;
using System.Diagnostics;
using System.Threading;

namespace Fangate.WebSockets
{
    /// <summary>Gives a <see cref="Session"/> its clock and sockets, and keeps it going through a long frame or a loading screen.</summary>
    internal sealed class PumpedSession : ISession, IDisposable
    {
        private const int PumpMs = 50;

        private readonly Stopwatch clock = Stopwatch.StartNew();
        private readonly object gate = new();
        private readonly Session session;
        /// <summary>WebGL has no other thread, so there it has no timer and cannot wait.</summary>
        private readonly Timer? timer;

        public PumpedSession(string[] gateways, string token, ClientOptions options)
        {
#if UNITY_WEBGL && !UNITY_EDITOR
            session = new Session(gateways, token, options, url => new BrowserSocket(url), new Random(), Now);
            timer = null;
#else
            session = new Session(gateways, token, options, url => new ManagedSocket(url), new Random(), Now);
            timer = new Timer(_ => Advance(), null, PumpMs, PumpMs);
#endif
        }

        private double Now => clock.Elapsed.TotalMilliseconds;

        public bool Poll(out ClientEvent next)
        {
            lock (gate)
            {
                if (session.Events.Bytes == 0) session.Advance(Now);
                return session.Events.Take(out next);
            }
        }

        public SendResult Send(string route, uint kind, ReadOnlySpan<byte> payload)
        {
            lock (gate) return session.Send(route, kind, payload, Now);
        }

        public bool Close(TimeSpan wait)
        {
            timer?.Dispose();
            double deadline = timer == null ? 0 : Now + wait.TotalMilliseconds;
            lock (gate)
            {
                session.HastenAcknowledgement(Now);
                while (!session.IsDelivered && !session.HasEnded && Now < deadline)
                {
                    Thread.Sleep(1);
                    // Nobody will read the events, and they must not hold up the acknowledgements.
                    while (session.Events.Take(out _)) { }
                    session.Advance(Now);
                }
                bool isDelivered = session.IsDelivered;
                ISocket? socket = session.Leave(Now);
                while (socket?.State == SocketState.Open && Now < deadline) Thread.Sleep(1);
                socket?.Abandon();
                return isDelivered;
            }
        }

        public void Dispose() => Close(TimeSpan.Zero);

        private void Advance()
        {
            lock (gate) session.Advance(Now);
        }
    }
}
