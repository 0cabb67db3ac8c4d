#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>The map server's messages, and the properties that each sets. Every event sets Id, Sequence and Tick.</summary>
    public enum MapMessageKind
    {
        /// <summary>No message.</summary>
        None = 0,
        /// <summary>The player has entered a map. Sets Id, Tick, Epoch, Position, and the map's name as Text.</summary>
        Welcome = 16,
        /// <summary>A part of the catalog. Sets IsLast, and the part as Data.</summary>
        Catalog = 17,
        /// <summary>
        /// A creature has become a ghost. Sets Id, Tick, Sequence, Archetype, Motion, Health, Condition, MaxHealth, its
        /// name as Text, and its public Data.
        /// </summary>
        Spawn = 18,
        /// <summary>A ghost has left the view. Sets Id.</summary>
        Despawn = 19,
        /// <summary>A ghost has moved. Sets Id, Tick and Motion.</summary>
        Moved = 20,
        /// <summary>The map has corrected the player's position. Sets Epoch and Position.</summary>
        Corrected = 21,
        /// <summary>The player's own values. Sets SpeedLimit, Ammo and Cooldowns.</summary>
        Vitals = 22,
        /// <summary>The map has refused a request. Sets RefusedKind and Refusal.</summary>
        Refused = 23,
        /// <summary>The answer to a ping. Sets Nonce and Tick.</summary>
        Pong = 24,
        /// <summary>The list for the selection screen. Sets Selection.</summary>
        Characters = 26,
        /// <summary>
        /// A request on the selection screen was refused. Sets RefusedKind, a <see cref="SelectionRefusal"/> as
        /// Refusal, and the reason as Text.
        /// </summary>
        SelectionRefused = 27,
        /// <summary>A snapshot of the background. Sets Tick, Keep and Entries.</summary>
        Snapshot = 28,
        /// <summary>
        /// A ghost passes to the background. Sets Id and Keep. A MapClient reports this as a Despawn.
        /// </summary>
        Demoted = 29,
        /// <summary>A creature's skill has ended early. Sets Id and Tick.</summary>
        CastCancelled = 30,
        /// <summary>The state of the doors. Sets Tick, and a bit for each open door as Data.</summary>
        Doors = 31,
        /// <summary>An event: a creature has started a skill. Sets Skill, and the aim as Direction.</summary>
        Casting = 32,
        /// <summary>An event: a creature was hurt. Sets Amount, Health and Source.</summary>
        Hurt = 33,
        /// <summary>An event: a creature was healed. Sets Amount and Health.</summary>
        Healed = 34,
        /// <summary>An event: a creature's state has changed. Sets Condition and MaxHealth.</summary>
        Changed = 35,
        /// <summary>An event: a creature has spoken. Sets Text.</summary>
        Said = 36,
        /// <summary>
        /// An event: a creature has fired a shot. Sets Skill, Position, the velocity as Direction, and Range.
        /// </summary>
        Shot = 37,
        /// <summary>An event: a creature was renamed. Sets the name as Text.</summary>
        Named = 38,
        /// <summary>An event: a creature's public data has changed. Sets Data.</summary>
        Public = 39,
    }

    /// <summary>A message from the map server. One object is filled again for each, so copy what you keep.</summary>
    public sealed class MapMessage
    {
        private readonly ByteQueue data = new();
        private readonly List<(int Skill, uint Ticks)> cooldowns = new();
        private readonly SnapshotReader snapshot = new();

        /// <summary>Which other properties are set.</summary>
        public MapMessageKind Kind { get; internal set; }
        /// <summary>The id of the creature that the message is about.</summary>
        public uint Id { get; internal set; }
        /// <summary>The server's tick: all of it in a welcome and a pong, and otherwise its low 16 bits.</summary>
        public uint Tick { get; internal set; }
        /// <summary>One more than that of the creature's last event.</summary>
        public byte Sequence { get; internal set; }
        /// <summary>The number that the player's later moves must carry.</summary>
        public byte Epoch { get; internal set; }
        /// <summary>An index into the catalog's creatures.</summary>
        public int Archetype { get; internal set; }
        /// <summary>An index into the catalog's skills.</summary>
        public int Skill { get; internal set; }
        /// <summary>How the creature moves.</summary>
        public Motion Motion { get; internal set; }
        /// <summary>Where the player is, or a shot starts.</summary>
        public Vector3 Position { get; internal set; }
        /// <summary>An aim, or a velocity.</summary>
        public Vector3 Direction { get; internal set; }
        /// <summary>How far a shot flies.</summary>
        public float Range { get; internal set; }
        /// <summary>The creature's current health.</summary>
        public uint Health { get; internal set; }
        /// <summary>
        /// The maximum health that the game's rules have set for the creature, or 0 for that of its archetype.
        /// </summary>
        public uint MaxHealth { get; internal set; }
        /// <summary>The health that the creature lost or gained.</summary>
        public uint Amount { get; internal set; }
        /// <summary>The id of the attacker, or 0 if there is none.</summary>
        public uint Source { get; internal set; }
        /// <summary>How fast the player may move.</summary>
        public float SpeedLimit { get; internal set; }
        /// <summary>The player's ammunition.</summary>
        public uint Ammo { get; internal set; }
        /// <summary>The kind of the client's message that was refused.</summary>
        public uint RefusedKind { get; internal set; }
        /// <summary>Why it was refused, as the page on game messages lists.</summary>
        public int Refusal { get; internal set; }
        /// <summary>The nonce of the ping that this pong answers.</summary>
        public uint Nonce { get; internal set; }
        /// <summary>Whether the catalog is whole with this part.</summary>
        public bool IsLast { get; internal set; }
        /// <summary>A name or speech. Show it as text, never as markup.</summary>
        public string Text { get; private set; } = "";
        /// <summary>The user's characters.</summary>
        public CharacterList? Selection { get; private set; }
        /// <summary>The creature's faction, statuses and partner, and whether it is dead.</summary>
        public Condition Condition { get; } = new();
        /// <summary>Public data, a part of the catalog, or the doors' bits.</summary>
        public ReadOnlySpan<byte> Data => data.Span;
        /// <summary>The skills that are cooling down, with the ticks left.</summary>
        public IReadOnlyList<(int Skill, uint Ticks)> Cooldowns => cooldowns;
        /// <summary>Creatures of the background, as they were at the snapshot's tick.</summary>
        public IReadOnlyList<Figure> Entries => snapshot.Entries;
        /// <summary>For how many ticks a creature stays in the background if no snapshot names it.</summary>
        public int Keep { get; private set; }

        /// <summary>
        /// Decodes a message into this object. Returns false for a kind that is not the map server's or is newer than
        /// this code, for a short form, which only a MapClient can expand, and for a payload that is cut off.
        /// </summary>
        public bool Read(uint kind, ReadOnlySpan<byte> payload)
        {
            var fields = new FieldReader(payload);
            Kind = (MapMessageKind)kind;
            bool isEvent = kind is >= 32 and <= 60;
            bool isKnown = isEvent ? ReadEvent(ref fields) : ReadOther(ref fields);
            return isKnown && !fields.HasFailed;
        }

        private static Vector3 ReadVector(ref FieldReader fields) => new(fields.F32(), fields.F32(), fields.F32());

        private static uint ReadMaxHealth(ref FieldReader fields) => fields.Rest.IsEmpty ? 0 : (uint)fields.Varint();

        private void SetData(ReadOnlySpan<byte> bytes)
        {
            data.Clear();
            data.Add(bytes);
        }

        private bool ReadOther(ref FieldReader fields)
        {
            switch (Kind)
            {
                case MapMessageKind.Welcome:
                    Id = (uint)fields.Varint();
                    Tick = (uint)fields.Fixed(4);
                    Epoch = (byte)fields.Fixed(1);
                    Position = ReadVector(ref fields);
                    Text = fields.Text();
                    return true;
                case MapMessageKind.Catalog:
                    IsLast = fields.Fixed(1) == 1;
                    SetData(fields.Bytes());
                    return true;
                case MapMessageKind.Spawn:
                    Id = (uint)fields.Varint();
                    Tick = (uint)fields.Fixed(2);
                    Sequence = (byte)fields.Fixed(1);
                    Archetype = (int)fields.Varint();
                    Motion = Motion.Read(ref fields);
                    Health = (uint)fields.Varint();
                    Condition.Read(ref fields);
                    Text = fields.Text();
                    SetData(fields.Rest.IsEmpty ? default : fields.Bytes());
                    MaxHealth = ReadMaxHealth(ref fields);
                    return true;
                case MapMessageKind.Despawn:
                    Id = (uint)fields.Varint();
                    return true;
                case MapMessageKind.Moved:
                    Id = (uint)fields.Varint();
                    Tick = (uint)fields.Fixed(2);
                    Motion = Motion.Read(ref fields);
                    return true;
                case MapMessageKind.Corrected:
                    Epoch = (byte)fields.Fixed(1);
                    Position = ReadVector(ref fields);
                    return true;
                case MapMessageKind.Vitals:
                    SpeedLimit = fields.F32();
                    Ammo = (uint)fields.Varint();
                    cooldowns.Clear();
                    for (long left = fields.Varint(); left > 0 && !fields.HasFailed; left--)
                    {
                        cooldowns.Add(((int)fields.Varint(), (uint)fields.Varint()));
                    }
                    return true;
                case MapMessageKind.Refused:
                    RefusedKind = (uint)fields.Varint();
                    Refusal = (int)fields.Fixed(1);
                    return true;
                case MapMessageKind.Characters:
                    Selection = new CharacterList(ref fields);
                    return true;
                case MapMessageKind.SelectionRefused:
                    RefusedKind = (uint)fields.Varint();
                    Refusal = (int)fields.Fixed(1);
                    Text = fields.Text();
                    return true;
                case MapMessageKind.Snapshot:
                    Tick = (uint)fields.Fixed(2);
                    Keep = (int)fields.Fixed(1);
                    return snapshot.Read(ref fields);
                case MapMessageKind.Demoted:
                    Id = (uint)fields.Varint();
                    Keep = (int)fields.Fixed(1);
                    return true;
                case MapMessageKind.CastCancelled:
                    Id = (uint)fields.Varint();
                    Tick = (uint)fields.Fixed(2);
                    return true;
                case MapMessageKind.Doors:
                    Tick = (uint)fields.Fixed(2);
                    SetData(fields.Bytes());
                    return true;
                case MapMessageKind.Pong:
                    Nonce = (uint)fields.Fixed(4);
                    Tick = (uint)fields.Fixed(4);
                    return true;
                default:
                    return false;
            }
        }

        private bool ReadEvent(ref FieldReader fields)
        {
            Id = (uint)fields.Varint();
            Sequence = (byte)fields.Fixed(1);
            Tick = (uint)fields.Fixed(2);
            switch (Kind)
            {
                case MapMessageKind.Casting:
                    Skill = (int)fields.Varint();
                    Direction = ReadVector(ref fields);
                    return true;
                case MapMessageKind.Hurt:
                    Amount = (uint)fields.Varint();
                    Health = (uint)fields.Varint();
                    Source = (uint)fields.Varint();
                    return true;
                case MapMessageKind.Healed:
                    Amount = (uint)fields.Varint();
                    Health = (uint)fields.Varint();
                    return true;
                case MapMessageKind.Changed:
                    Condition.Read(ref fields);
                    MaxHealth = ReadMaxHealth(ref fields);
                    return true;
                case MapMessageKind.Said:
                case MapMessageKind.Named:
                    Text = fields.Text();
                    return true;
                case MapMessageKind.Shot:
                    Skill = (int)fields.Varint();
                    Position = ReadVector(ref fields);
                    Direction = ReadVector(ref fields);
                    Range = fields.F32();
                    return true;
                case MapMessageKind.Public:
                    SetData(fields.Bytes());
                    return true;
                default:
                    return false;
            }
        }
    }
}
