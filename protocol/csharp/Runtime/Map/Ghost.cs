#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>A creature that the client knows.</summary>
    public sealed class Ghost
    {
        private const float JumpMetres = 12;
        /// <summary>A ghost that was extrapolated wrongly makes up about two thirds of the error in this time.</summary>
        private const double CorrectionTicks = 15;
        private const int ReportTicks = 6;
        private const int MaxReports = 8;

        private readonly List<(long Tick, Motion Motion)> reports = new(MaxReports + 2);
        /// <summary>How far it is drawn from where its reports put it.</summary>
        private Vector3 positionError;
        private float facingError;
        private double placedTick = double.NegativeInfinity;
        private double placedReach;

        internal Ghost(MapMessage spawn, long tick)
        {
            Id = spawn.Id;
            Archetype = spawn.Archetype;
            Name = spawn.Text;
            Data = spawn.Data.ToArray();
            Health = spawn.Health;
            Sequence = spawn.Sequence;
            Condition.CopyFrom(spawn.Condition);
            Motion = spawn.Motion;
            Report(tick, spawn.Motion);
        }

        /// <summary>Its number in messages. After its despawn, that may name another.</summary>
        public uint Id { get; }
        /// <summary>An index into the catalog's creatures.</summary>
        public int Archetype { get; }
        /// <summary>Show it as text, never as markup.</summary>
        public string Name { get; internal set; }
        /// <summary>What the game's rules show of it.</summary>
        public ReadOnlyMemory<byte> Data { get; internal set; }
        /// <summary>What it has now.</summary>
        public uint Health { get; internal set; }
        /// <summary>What it is in.</summary>
        public Condition Condition { get; } = new();
        /// <summary>Where to draw it, as of the last <see cref="MapClient.Update"/>.</summary>
        public Motion Motion { get; internal set; }

        internal byte Sequence { get; set; }

        internal void Report(long tick, Motion motion)
        {
            (long lastTick, Motion last) = reports.Count > 0 ? reports[reports.Count - 1] : default;
            bool hasJumped = reports.Count == 0 || Vector3.Distance(last.Position, motion.Position) > JumpMetres;
            if (hasJumped || lastTick > tick)
            {
                reports.Clear();
            }
            else if (last.Speed == 0 && tick - lastTick > ReportTicks)
            {
                // One that stood still set off a moment ago, not when it was last heard of.
                reports.Add((tick - ReportTicks, last));
            }
            reports.Add((tick, motion));
            reports.RemoveRange(0, Math.Max(reports.Count - MaxReports, 0));

            // A report changes where the ghost goes next, and never where it is drawn now.
            Motion reported = ReportedAt(placedTick, placedReach);
            Motion drawn = hasJumped ? reported : Motion;
            positionError = drawn.Position - reported.Position;
            facingError = Motion.Turn(reported.Facing, drawn.Facing);
        }

        /// <summary>It extrapolates for at most <paramref name="reach"/> ticks.</summary>
        internal void Place(double tick, double reach)
        {
            float left = (float)Math.Exp(Math.Min(placedTick - tick, 0) / CorrectionTicks);
            positionError *= left;
            facingError *= left;
            placedTick = tick;
            placedReach = reach;
            Motion motion = ReportedAt(tick, reach);
            motion.Position += positionError;
            motion.Facing += facingError;
            Motion = motion;
        }

        private Motion ReportedAt(double tick, double reach)
        {
            int next = 0;
            while (next < reports.Count && reports[next].Tick <= tick) next++;
            if (next == 0) return reports[0].Motion;
            (long fromTick, Motion from) = reports[next - 1];
            if (next == reports.Count)
            {
                float way = from.Speed * (float)Math.Min(tick - fromTick, reach) / 60;
                from.Position += way * new Vector3(MathF.Cos(from.Heading), MathF.Sin(from.Heading), 0);
                return from;
            }
            (long toTick, Motion to) = reports[next];
            float share = (float)((tick - fromTick) / (toTick - fromTick));
            to.Position = Vector3.Lerp(from.Position, to.Position, share);
            to.Facing = from.Facing + Motion.Turn(from.Facing, to.Facing) * share;
            return to;
        }
    }
}
