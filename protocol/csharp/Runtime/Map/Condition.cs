#nullable enable
using System.Collections.Generic;

namespace Fangate.Map
{
    /// <summary>A creature's state, apart from its health and motion.</summary>
    public sealed class Condition
    {
        private readonly List<uint> statuses = new();

        internal Condition() { }

        /// <summary>Whether the creature is dead.</summary>
        public bool IsDead { get; private set; }
        /// <summary>Whether the creature is an object that nobody is using.</summary>
        public bool IsIdle { get; private set; }
        /// <summary>An index into the catalog's factions.</summary>
        public int Faction { get; private set; }
        /// <summary>The id of the creature's vehicle, camera, user or owner, or 0 if it has none.</summary>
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
