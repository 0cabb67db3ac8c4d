#nullable enable
using System.Collections.Generic;

namespace Fangate.Map
{
    /// <summary>What a creature is in, beside its health.</summary>
    public sealed class Condition
    {
        private readonly List<uint> statuses = new();

        internal Condition() { }

        /// <summary>Whether it is a corpse.</summary>
        public bool IsDead { get; private set; }
        /// <summary>Whether it is an object that nobody uses.</summary>
        public bool IsIdle { get; private set; }
        /// <summary>An index into the catalog's factions.</summary>
        public int Faction { get; private set; }
        /// <summary>Its vehicle, camera, user or owner, or 0.</summary>
        public uint Partner { get; private set; }
        /// <summary>Indexes into the catalog's statuses.</summary>
        public IReadOnlyList<uint> Statuses => statuses;

        internal void Read(ref FieldReader fields)
        {
            long flags = fields.Fixed(1);
            IsDead = (flags & 1) != 0;
            IsIdle = (flags & 2) != 0;
            Faction = (int)fields.Fixed(1);
            Partner = (uint)fields.Varint();
            statuses.Clear();
            for (long left = fields.Fixed(1); left > 0; left--) statuses.Add((uint)fields.Varint());
        }

        internal void CopyFrom(Condition other)
        {
            IsDead = other.IsDead;
            IsIdle = other.IsIdle;
            Faction = other.Faction;
            Partner = other.Partner;
            statuses.Clear();
            foreach (uint status in other.statuses) statuses.Add(status);
        }
    }
}
