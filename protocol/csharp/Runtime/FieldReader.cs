#nullable enable
using System;
using System.Buffers.Binary;
using System.Text;

namespace Fangate
{
    /// <summary>
    /// Reads the fields of a message from left to right, so it serves a game's own messages too. It never throws: a field
    /// that is not all there reads as zero or empty, and sets <see cref="HasFailed"/>.
    /// </summary>
    public ref struct FieldReader
    {
        /// <summary>Starts at the first byte.</summary>
        public FieldReader(ReadOnlySpan<byte> bytes)
        {
            Rest = bytes;
            HasFailed = false;
        }

        /// <summary>What has not been read.</summary>
        public ReadOnlySpan<byte> Rest { get; private set; }

        /// <summary>Whether any field was cut off.</summary>
        public bool HasFailed { get; private set; }

        /// <summary>Takes the next <paramref name="count"/> bytes.</summary>
        public ReadOnlySpan<byte> Take(long count)
        {
            HasFailed |= count < 0 || count > Rest.Length;
            if (HasFailed) return default;
            ReadOnlySpan<byte> taken = Rest.Slice(0, (int)count);
            Rest = Rest.Slice((int)count);
            return taken;
        }

        /// <summary>A little-endian number of up to 7 bytes.</summary>
        public long Fixed(int size)
        {
            // Debian's Mono can neither index nor pin a ReadOnlySpan, so this package does neither.
            Span<byte> word = stackalloc byte[8];
            Take(size).CopyTo(word);
            return BinaryPrimitives.ReadInt64LittleEndian(word);
        }

        /// <summary>A <c>varint</c> of up to 63 bits.</summary>
        public long Varint()
        {
            long value = 0;
            for (int shift = 0; shift < 63; shift += 7)
            {
                long next = Fixed(1);
                value |= (next & 0x7f) << shift;
                if (next < 0x80) return HasFailed ? 0 : value;
            }
            HasFailed = true;
            return 0;
        }

        /// <summary>An <c>f32</c>.</summary>
        public float F32() => BitConverter.Int32BitsToSingle((int)Fixed(4));

        /// <summary>A length, and that many bytes.</summary>
        public ReadOnlySpan<byte> Bytes() => Take(Varint());

        /// <summary>A length, and that many bytes of UTF-8.</summary>
        public string Text() => Encoding.UTF8.GetString(Bytes());
    }
}
