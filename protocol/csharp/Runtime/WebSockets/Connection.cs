#nullable enable
using System;

namespace Fangate.WebSockets
{
    /// <summary>One WebSocket: its frames, its heartbeats and its deadlines.</summary>
    internal sealed class Connection
    {
        /// <summary>How long the gateway's answer may take, beyond the round trip.</summary>
        public const double AnswerMs = 2000;
        /// <summary>A client that falls quiet probes after this long, while its radio is awake, and then ever more rarely.</summary>
        private const double FirstProbeMs = 1000;
        /// <summary>For the name look-up, the connection, TLS and the WebSocket's own handshake together.</summary>
        private const double DialTimeoutMs = 15_000;
        private const int MaxFrameBytes = 16 << 20;
        private const int MaxNumberBytes = 10;

        private readonly ByteQueue input = new();
        private int maxMessageBytes = int.MaxValue;
        private readonly double welcomeMs;
        private Phase phase;
        private bool hasEnded;
        private double heartbeatMs = double.PositiveInfinity;
        /// <summary>How long the phase may last, or once it is welcomed how long the gateway may be silent.</summary>
        private double silenceLimitMs = DialTimeoutMs;
        private double sentAt;
        /// <summary>When the phase began, or once it is welcomed when bytes last came.</summary>
        private double heardAt;
        /// <summary>Since when the gateway owes an answer.</summary>
        private double awaitedAt = double.PositiveInfinity;
        private double answerMs = AnswerMs;

        public Connection(ISocket socket, double welcomeMs, double now)
        {
            Socket = socket;
            this.welcomeMs = welcomeMs;
            sentAt = now;
            heardAt = now;
        }

        private enum Phase
        {
            Dialling,
            Greeting,
            Welcomed,
        }

        public ISocket Socket { get; }
        /// <summary>Frames for the next flush.</summary>
        public ByteQueue Output { get; } = new();
        /// <summary>
        /// The session's streams, once the connection carries them. It then probes in place of sending heartbeats.
        /// </summary>
        public Streams? Streams { get; set; }

        public void SetTerms(long heartbeat, long idle, int maxFrameBytes, double now)
        {
            phase = Phase.Welcomed;
            heartbeatMs = heartbeat;
            silenceLimitMs = idle;
            maxMessageBytes = Math.Max(maxFrameBytes, 1);
            heardAt = now;
        }

        /// <summary>Leaves a silent gateway to the idle timeout, since no other connection could replace this one.</summary>
        public void WaitForLateAnswers() => answerMs = double.PositiveInfinity;

        /// <summary>
        /// Moves the deadlines by a time in which the client did not read, since that is not the gateway's silence.
        /// </summary>
        public void PostponeDeadlines(double ms)
        {
            heardAt += ms;
            awaitedAt += ms;
        }

        public void Receive(double now)
        {
            // The state comes first, so that no bytes can arrive between the last read and the end.
            hasEnded = Socket.State == SocketState.Closed;
            if (phase == Phase.Dialling && Socket.State == SocketState.Open)
            {
                phase = Phase.Greeting;
                silenceLimitMs = welcomeMs;
                heardAt = now;
            }
            if (!Socket.Receive(input)) return;
            if (phase == Phase.Welcomed) heardAt = now;
            awaitedAt = double.PositiveInfinity;
        }

        /// <summary>Takes the next whole frame, which stays valid until the next receive.</summary>
        public bool TakeFrame(out ReadOnlySpan<byte> frame)
        {
            var fields = new FieldReader(input.Span);
            frame = fields.Bytes();
            if (fields.HasFailed) return false;
            input.Drop(input.Length - fields.Rest.Length);
            return true;
        }

        /// <summary>
        /// Returns why the connection has failed, or null if it still works. Call this once every whole frame has been
        /// taken.
        /// </summary>
        public ClientEvent? Failure(double now)
        {
            var next = new FieldReader(input.Span);
            long length = next.Varint();
            if (next.HasFailed && input.Length >= MaxNumberBytes) return ClientEvent.End(Reason.ProtocolError, "a frame's length has no end");
            if (!next.HasFailed && length > MaxFrameBytes) return ClientEvent.End(Reason.FrameTooLarge, $"a frame of {length} bytes");
            if (hasEnded) return ClientEvent.End(Reason.ConnectionLost, Socket.Problem);
            if (now >= awaitedAt + answerMs + (Streams?.RoundTripMs ?? 0))
            {
                return ClientEvent.End(Reason.ConnectionLost, "the gateway did not answer in time");
            }
            if (now < heardAt + silenceLimitMs) return null;
            return phase switch
            {
                Phase.Dialling => ClientEvent.End(Reason.ConnectionLost, "connecting timed out"),
                Phase.Greeting => ClientEvent.End(Reason.HandshakeTimeout, ""),
                _ => ClientEvent.End(Reason.IdleTimeout, ""),
            };
        }

        /// <summary>Sends what is due: frames, an acknowledgement, a probe or a heartbeat.</summary>
        /// <param name="now">The time.</param>
        /// <param name="probe">Whether to ask the gateway to acknowledge at once.</param>
        public void Flush(double now, bool probe = false)
        {
            if (Socket.State != SocketState.Open) return;
            bool isProbeDue = probe || now >= NextProbeAt();
            if (Streams != null)
            {
                Streams.TakeSendable(Output, now);
                if (isProbeDue || now >= Streams.AckDueAt) Streams.WriteAck(Output, isProbeDue, now);
                if (isProbeDue || Streams.AwaitsAck) awaitedAt = Math.Min(awaitedAt, now);
            }
            else if (isProbeDue)
            {
                Frame.Write(Output, Frame.Heartbeat, default);
            }
            if (Output.Length == 0) return;
            Socket.Send(Output.Span, maxMessageBytes);
            Output.Clear();
            sentAt = now;
        }

        private double NextProbeAt()
        {
            double heartbeatAt = sentAt + heartbeatMs / 2;
            if (Streams == null || !double.IsInfinity(awaitedAt)) return heartbeatAt;
            return Math.Min(heartbeatAt, heardAt + Math.Max(heardAt - Streams.ActiveAt, FirstProbeMs));
        }
    }
}
