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
        private const int MaxFrameBytes = 16 << 20;

        private readonly ByteQueue input = new();
        private int maxMessageBytes = int.MaxValue;
        private bool isWelcome;
        private bool hasEnded;
        private double heartbeatMs = double.PositiveInfinity;
        private double idleMs;
        private double sentAt;
        /// <summary>When it began, and after its welcome when bytes last came.</summary>
        private double heardAt;
        /// <summary>Since when the gateway owes an answer.</summary>
        private double awaitedAt = double.PositiveInfinity;

        public Connection(ISocket socket, double welcomeMs, double now)
        {
            Socket = socket;
            idleMs = welcomeMs;
            sentAt = now;
            heardAt = now;
        }

        public ISocket Socket { get; }
        /// <summary>Frames for the next flush.</summary>
        public ByteQueue Output { get; } = new();
        /// <summary>Present once it carries a session's streams. It then probes in place of sending heartbeats.</summary>
        public Streams? Streams { get; set; }

        public void SetTerms(long heartbeat, long idle, int maxFrameBytes, double now)
        {
            isWelcome = true;
            heartbeatMs = heartbeat;
            idleMs = idle;
            maxMessageBytes = Math.Max(maxFrameBytes, 1);
            heardAt = now;
        }

        /// <summary>Time in which the client did not read is not the gateway's silence.</summary>
        public void Forgive(double ms)
        {
            heardAt += ms;
            awaitedAt += ms;
        }

        public void Receive(double now)
        {
            // The state comes first, so that no bytes can arrive between the last read and the end.
            hasEnded = Socket.State == SocketState.Closed;
            if (!Socket.Receive(input)) return;
            if (isWelcome) heardAt = now;
            awaitedAt = double.PositiveInfinity;
        }

        /// <summary>Takes the next whole frame, which holds until the next receive.</summary>
        public bool TakeFrame(out ReadOnlySpan<byte> frame)
        {
            var fields = new FieldReader(input.Span);
            frame = fields.Bytes();
            if (fields.HasFailed) return false;
            input.Drop(input.Length - fields.Rest.Length);
            return true;
        }

        /// <summary>Why it is of no more use, if it is not. Ask once every whole frame has been taken.</summary>
        public ClientEvent? Failure(double now)
        {
            if (input.Length > MaxFrameBytes + 10) return ClientEvent.End(Reason.ProtocolError, "a frame of over 16 MiB");
            if (hasEnded) return ClientEvent.End(Reason.ConnectionLost, Socket.Problem);
            if (now < Math.Min(heardAt + idleMs, awaitedAt + AnswerMs + (Streams?.RoundTripMs ?? 0))) return null;
            if (Streams != null) return ClientEvent.End(Reason.ConnectionLost, "the gateway did not answer in time");
            return ClientEvent.End(isWelcome ? Reason.IdleTimeout : Reason.HandshakeTimeout, "");
        }

        /// <summary>Sends what is due: frames, an acknowledgement, a probe or a heartbeat.</summary>
        public void Flush(double now)
        {
            if (Socket.State != SocketState.Open) return;
            bool isProbeDue = now >= NextProbeAt();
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
