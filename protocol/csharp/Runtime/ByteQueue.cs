#nullable enable
using System;
using System.Buffers.Binary;
using System.Text;

namespace Fangate
{
    /// <summary>Bytes that are added at the end and taken from the front. It allocates only to grow.</summary>
    internal sealed class ByteQueue
    {
        private byte[] bytes = new byte[256];
        private int start;

        public int Length { get; private set; }

        /// <summary>The queued bytes. They stay valid until the queue next changes.</summary>
        public ReadOnlyMemory<byte> Memory => bytes.AsMemory(start, Length);

        public ReadOnlySpan<byte> Span => bytes.AsSpan(start, Length);

        public static int NumberLength(long value) => value < 0x80 ? 1 : 1 + NumberLength(value >> 7);

        /// <summary>Adds bytes for the caller to fill.</summary>
        public Span<byte> Extend(int count)
        {
            if (start + Length + count > bytes.Length)
            {
                // Moving is cheap only while it frees at least half of the array.
                byte[] target = 2 * (Length + count) <= bytes.Length ? bytes : new byte[2 * (Length + count)];
                Span.CopyTo(target);
                bytes = target;
                start = 0;
            }
            Length += count;
            return bytes.AsSpan(start + Length - count, count);
        }

        public void Add(ReadOnlySpan<byte> more) => more.CopyTo(Extend(more.Length));

        public void AddByte(byte value) => Extend(1)[0] = value;

        public void AddUInt32(uint value) => BinaryPrimitives.WriteUInt32LittleEndian(Extend(4), value);

        public void AddFloat(float value) => AddUInt32((uint)BitConverter.SingleToInt32Bits(value));

        public void AddNumber(long value)
        {
            for (; value >= 0x80; value >>= 7) AddByte((byte)(value | 0x80));
            AddByte((byte)value);
        }

        public void AddText(string text)
        {
            int count = Encoding.UTF8.GetByteCount(text);
            AddNumber(count);
            Encoding.UTF8.GetBytes(text, Extend(count));
        }

        public void Drop(int count)
        {
            start += count;
            Length -= count;
        }

        public void Clear()
        {
            start = 0;
            Length = 0;
        }
    }
}
