#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>What a creature of the background is, and its condition.</summary>
    public readonly struct Look
    {
        internal Look(int archetype, int faction, bool isDead, bool isIdle)
        {
            Archetype = archetype;
            Faction = faction;
            IsDead = isDead;
            IsIdle = isIdle;
        }

        /// <summary>An index into the catalog's creatures.</summary>
        public int Archetype { get; }
        /// <summary>An index into the catalog's factions.</summary>
        public int Faction { get; }
        /// <summary>Whether the creature is dead.</summary>
        public bool IsDead { get; }
        /// <summary>Whether the creature is an object that nobody is using.</summary>
        public bool IsIdle { get; }
    }

    /// <summary>What it takes to draw a creature, whether it is a ghost or in the background.</summary>
    public readonly struct Figure
    {
        internal Figure(uint id, Look look, Motion motion, float healthShare)
        {
            Id = id;
            Look = look;
            Motion = motion;
            HealthShare = healthShare;
        }

        /// <summary>The creature's id in messages, which is the same as a ghost and in the background.</summary>
        public uint Id { get; }
        /// <summary>The creature's archetype, faction and condition.</summary>
        public Look Look { get; }
        /// <summary>Where the creature is, and how it moves.</summary>
        public Motion Motion { get; }
        /// <summary>The creature's health as a share of its maximum, from 0 to 1.</summary>
        public float HealthShare { get; }
    }

    /// <summary>Unpacks the entries of snapshots. It allocates nothing once its lists have grown.</summary>
    internal sealed class SnapshotReader
    {
        private const float StepOfTurn = 2 * MathF.PI / 64;
        private const float FullHealth = 15;
        private const int MaxGapBits = 24;
        private const int MaxColumnBits = 16;
        private const int Columns = 7;

        private readonly List<Look> looks = new();
        private readonly (long Least, int Bits)[] columns = new (long, int)[Columns];
        /// <summary>A copy, since Debian's Mono cannot index a ReadOnlySpan.</summary>
        private byte[] packed = Array.Empty<byte>();
        private int packedLength;
        private int nextByte;
        private uint held;
        private int heldCount;

        public List<Figure> Entries { get; } = new();

        private bool IsPastEnd => nextByte > packedLength;

        /// <summary>
        /// Reads what follows the tick and the time to keep. Returns false if those bytes are damaged.
        /// </summary>
        public bool Read(ref FieldReader fields)
        {
            looks.Clear();
            Entries.Clear();
            for (long left = fields.Varint(); left > 0 && !fields.HasFailed; left--)
            {
                (int archetype, int faction, long flags) = ((int)fields.Varint(), (int)fields.Fixed(1), fields.Fixed(1));
                looks.Add(new Look(archetype, faction, (flags & 1) != 0, (flags & 2) != 0));
            }
            (long count, uint leastId, int gapBits) = (fields.Varint(), (uint)fields.Varint(), (int)fields.Fixed(1));
            for (int column = 0; column < Columns; column++)
            {
                columns[column] = (fields.Varint(), (int)fields.Fixed(1));
                if (columns[column].Bits > MaxColumnBits) return false;
            }
            StartOn(fields.Bytes());
            return gapBits <= MaxGapBits && Unpack(count, leastId, gapBits);
        }

        private void StartOn(ReadOnlySpan<byte> bytes)
        {
            if (packed.Length < bytes.Length) packed = new byte[2 * bytes.Length];
            bytes.CopyTo(packed);
            (packedLength, nextByte, held, heldCount) = (bytes.Length, 0, 0, 0);
        }

        private bool Unpack(long count, uint leastId, int gapBits)
        {
            while (Entries.Count < count)
            {
                while (TakeBits(1) == 0 && !IsPastEnd) leastId += 1u << gapBits;
                uint id = leastId + TakeBits(gapBits);
                var position = new Vector3((TakeColumn(0) + 0.5f) / 4, (TakeColumn(1) + 0.5f) / 4, TakeColumn(2) / 4f);
                float heading = TakeColumn(3) * StepOfTurn;
                var motion = new Motion { Position = position, Heading = heading, Speed = TakeColumn(4) / 2f, Facing = heading };
                float healthShare = TakeColumn(5) / FullHealth;
                long look = TakeColumn(6);
                if (IsPastEnd || look < 0 || look >= looks.Count) return false;
                Entries.Add(new Figure(id, looks[(int)look], motion, healthShare));
                leastId = id + 1;
            }
            return true;
        }

        private long TakeColumn(int column) => columns[column].Least + TakeBits(columns[column].Bits);

        /// <summary>Takes bits from the low end of each byte. Those past the end are zeros.</summary>
        private uint TakeBits(int count)
        {
            for (; heldCount < count; heldCount += 8, nextByte++)
            {
                if (nextByte < packedLength) held |= (uint)packed[nextByte] << heldCount;
            }
            uint value = held & ((1u << count) - 1);
            held >>= count;
            heldCount -= count;
            return value;
        }
    }
}
