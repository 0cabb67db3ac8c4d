#nullable enable
using System;

namespace Fangate.WebSockets
{
    /// <summary>The client's end of a session's two streams. A position counts the bytes of a stream's frames.</summary>
    internal sealed class Streams
    {
        /// <summary>How much the gateway may send ahead of the acknowledgements.</summary>
        public const int WindowBytes = 512 << 10;
        private const double AckDelayMs = 250;
        /// <summary>Stamps count tenths of a millisecond, and start again at this number.</summary>
        private const long StampPeriod = 1 << 21;

        /// <summary>Where the connection's next stream frame starts.</summary>
        private long cursor;
        private long receivedAtLastAck;
        /// <summary>The gateway's last stamp, or 0 once it has been echoed.</summary>
        private long heldStamp;
        private double heldAt;
        private long acknowledged;
        private long sent;
        /// <summary>No frame may start here or later.</summary>
        private long limit;
        private bool needsSeek;

        /// <summary>The frames that the gateway has not acknowledged. New ones go at the end.</summary>
        public ByteQueue Outgoing { get; } = new();
        /// <summary>Every byte of the gateway's stream before this has been taken.</summary>
        public long Received { get; private set; }
        public double RoundTripMs { get; private set; }
        /// <summary>When stream frames last came or left.</summary>
        public double ActiveAt { get; private set; }
        public double AckDueAt { get; private set; } = double.PositiveInfinity;
        public long UnsentBytes => acknowledged + Outgoing.Length - sent;
        public bool AwaitsAck => sent > acknowledged;

        /// <summary>
        /// Starts on a new connection, where all that the gateway lacks is sent again. Returns false if the position is
        /// invalid.
        /// </summary>
        public bool Connect(long position, long window)
        {
            if (!Acknowledge(position, window)) return false;
            sent = acknowledged;
            needsSeek = sent > 0;
            cursor = 0;
            // Until the gateway hears an acknowledgement, the last ticket stays good.
            AckDueAt = 0;
            return true;
        }

        /// <summary>Adds the frames that may leave now.</summary>
        public void TakeSendable(ByteQueue into, double now)
        {
            if (needsSeek) Frame.Write(into, Frame.Seek, stackalloc[] { sent });
            needsSeek = false;
            while (UnsentBytes > 0 && sent < limit)
            {
                ReadOnlySpan<byte> unsent = Outgoing.Span.Slice((int)(sent - acknowledged));
                var fields = new FieldReader(unsent);
                fields.Bytes();
                int length = unsent.Length - fields.Rest.Length;
                into.Add(unsent.Slice(0, length));
                sent += length;
                ActiveAt = now;
            }
        }

        /// <summary>Counts a stream frame from the connection. Returns false if the frame is a duplicate.</summary>
        public bool TakeFrame(int length, double now)
        {
            bool isNew = cursor >= Received;
            cursor += ByteQueue.NumberLength(length) + length;
            Received = Math.Max(Received, cursor);
            ActiveAt = now;
            bool isWindowLow = Received - receivedAtLastAck >= WindowBytes / 4;
            AckDueAt = isWindowLow ? 0 : Math.Min(AckDueAt, now + AckDelayMs);
            return isNew;
        }

        /// <summary>
        /// Sets where the connection's next stream frame starts. Returns false if that would leave a gap.
        /// </summary>
        public bool Seek(long position)
        {
            cursor = position;
            return position <= Received;
        }

        /// <summary>Applies an acknowledgement. Returns false if its position is invalid.</summary>
        public bool TakeAck(ref FieldReader fields, double now)
        {
            if (!Acknowledge(fields.Varint(), fields.Varint())) return false;
            bool isProbe = (fields.Varint() & 1) != 0;
            long stamp = fields.Varint();
            long echo = fields.Varint();
            if (isProbe) AckDueAt = 0;
            if (stamp != 0)
            {
                heldStamp = stamp;
                heldAt = now;
            }
            double sampleMs = ((ToStamp(now) - echo) & (StampPeriod - 1)) / 10.0;
            if (echo != 0 && sampleMs < 60_000) RoundTripMs = RoundTripMs == 0 ? sampleMs : (7 * RoundTripMs + sampleMs) / 8;
            return true;
        }

        public void WriteAck(ByteQueue into, bool isProbe, double now)
        {
            long echo = heldStamp == 0 ? 0 : (heldStamp + ToStamp(now - heldAt)) % StampPeriod;
            heldStamp = 0;
            AckDueAt = double.PositiveInfinity;
            receivedAtLastAck = Received;
            Frame.Write(into, Frame.Ack, stackalloc[] { Received, WindowBytes, isProbe ? 1 : 0, ToStamp(now), echo });
        }

        private static long ToStamp(double ms) => (long)(ms * 10) % StampPeriod;

        private bool Acknowledge(long position, long window)
        {
            if (position > acknowledged + Outgoing.Length) return false;
            limit = Math.Max(limit, position + window);
            if (position <= acknowledged) return true;
            // The position must be the end of a frame, or the next one could not be found.
            var frames = new FieldReader(Outgoing.Span.Slice(0, (int)(position - acknowledged)));
            while (!frames.HasFailed && !frames.Rest.IsEmpty) frames.Bytes();
            if (frames.HasFailed) return false;
            Outgoing.Drop((int)(position - acknowledged));
            acknowledged = position;
            sent = Math.Max(sent, position);
            return true;
        }
    }
}
