#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>A creature that the client knows.</summary>
    public sealed class Ghost
    {
        /// <summary>
        /// A creature that is reported further than this from its last position has teleported, and is not
        /// interpolated.
        /// </summary>
        internal const float JumpMetres = 12;
        /// <summary>A ghost that was extrapolated wrongly makes up about two thirds of the error in this time.</summary>
        private const double CorrectionTicks = 15;
        /// <summary>The usual time between the reports of a creature that moves.</summary>
        private const int ReportTicks = 6;
        /// <summary>A ghost whose reports were held up follows them at this many times its speed, until it has caught up.</summary>
        private const double CatchUpRate = 2;
        /// <summary>A ghost that is more ticks behind than this skips the excess.</summary>
        private const double MaxLagTicks = 120;
        /// <summary>Enough reports to cover the longest lag at the highest rate of reports.</summary>
        private const int MaxReports = 64;

        private readonly List<(long Tick, Motion Motion)> reports = new();
        /// <summary>The offset of the drawn position from the one that the reports give.</summary>
        private Vector3 positionError;
        private float facingError;
        private double placedTick = double.NegativeInfinity;
        /// <summary>
        /// The tick on its own path at which the ghost is drawn. This falls behind while its reports are delayed.
        /// </summary>
        private double pathTick = double.NegativeInfinity;

        internal Ghost(MapMessage spawn, long tick)
        {
            Id = spawn.Id;
            Archetype = spawn.Archetype;
            Name = spawn.Text;
            Data = spawn.Data.ToArray();
            Health = spawn.Health;
            MaxHealth = spawn.MaxHealth;
            Sequence = spawn.Sequence;
            EventTick = spawn.Tick;
            Condition.CopyFrom(spawn.Condition);
            Motion = spawn.Motion;
            Report(tick, spawn.Motion);
        }

        /// <summary>The creature's id in messages. After a despawn, another creature may get the same id.</summary>
        public uint Id { get; }
        /// <summary>An index into the catalog's creatures.</summary>
        public int Archetype { get; }
        /// <summary>The creature's name. Show it as text, never as markup.</summary>
        public string Name { get; internal set; }
        /// <summary>The public data that the game's rules have set for this creature.</summary>
        public ReadOnlyMemory<byte> Data { get; internal set; }
        /// <summary>The creature's current health.</summary>
        public uint Health { get; internal set; }
        /// <summary>The creature's faction, statuses and partner, and whether it is dead.</summary>
        public Condition Condition { get; } = new();
        /// <summary>Where to draw the ghost, as of the last <see cref="MapClient.Update"/>.</summary>
        public Motion Motion { get; internal set; }
        /// <summary>The ghost's newest report, which is ahead of where it is drawn.</summary>
        public Motion Reported => reports[reports.Count - 1].Motion;
        /// <summary>The ghost's last skill, unless that was refused or ended early.</summary>
        public SkillCast? Cast { get; internal set; }

        /// <summary>The greatest health that the game's rules have given it, or 0 for that of its archetype.</summary>
        internal uint MaxHealth { get; set; }
        internal byte Sequence { get; set; }
        /// <summary>The low 16 bits of the tick of its last event, or of its spawn.</summary>
        internal uint EventTick { get; set; }
        internal long ReportedTick => reports[reports.Count - 1].Tick;

        /// <summary>
        /// Continues from where the same creature was drawn in the background. Call this before any further report.
        /// </summary>
        internal void ContinueFrom(Motion drawn, double drawnTick)
        {
            (long spawnTick, Motion spawned) = reports[0];
            if (Vector3.Distance(spawned.Position, drawn.Position) > JumpMetres) return;
            long earlierTick = (long)Math.Floor(drawnTick);
            if (earlierTick < spawnTick) reports.Insert(0, (earlierTick, spawned.Extrapolated(earlierTick - spawnTick)));
            placedTick = pathTick = drawnTick;
            Motion = drawn;
            NoteError(drawn, ReportedAt(drawnTick));
        }

        internal void Report(long tick, Motion motion)
        {
            (long lastTick, Motion last) = reports.Count > 0 ? reports[reports.Count - 1] : default;
            bool hasJumped = reports.Count == 0 || Vector3.Distance(last.Position, motion.Position) > JumpMetres;
            if (hasJumped || lastTick > tick)
            {
                reports.Clear();
                pathTick = Math.Min(placedTick, tick);
            }
            else if (last.Speed == 0)
            {
                // A creature that stood still started to move shortly before this report, not at its previous one.
                long setOffTick = Math.Max(tick - ReportTicks, lastTick);
                if (setOffTick > lastTick) reports.Add((setOffTick, last));
                pathTick = Math.Min(pathTick, setOffTick);
            }
            reports.Add((tick, motion));
            reports.RemoveRange(0, Math.Max(reports.Count - MaxReports, 0));

            // A report changes where the ghost goes next, and never where it is drawn now.
            Motion reported = ReportedAt(pathTick);
            NoteError(hasJumped ? reported : Motion, reported);
        }

        /// <summary>
        /// Updates the drawn position. It extrapolates for at most <paramref name="reach"/> ticks, and not beyond the
        /// tick <paramref name="horizon"/>, so that ghosts stop when the map falls silent.
        /// </summary>
        internal void Place(double tick, double reach, double horizon = double.PositiveInfinity)
        {
            double elapsed = Math.Max(tick - placedTick, 0);
            placedTick = tick;
            float left = (float)Math.Exp(-elapsed / CorrectionTicks);
            positionError *= left;
            facingError *= left;

            (long reportTick, Motion last) = reports[reports.Count - 1];
            double lastTick = last.Speed == 0 ? double.PositiveInfinity : Math.Min(reportTick + reach, Math.Max(horizon, reportTick));
            double reachable = double.IsInfinity(elapsed) ? tick : pathTick + CatchUpRate * elapsed;
            pathTick = Math.Min(Math.Max(reachable, tick - MaxLagTicks), Math.Min(tick, lastTick));
            while (reports.Count > 1 && reports[1].Tick <= pathTick) reports.RemoveAt(0);

            Motion motion = ReportedAt(pathTick);
            if (pathTick == lastTick) motion.Speed = 0;
            motion.Position += positionError;
            motion.Facing += facingError;
            Motion = motion;
        }

        private void NoteError(Motion drawn, Motion reported)
        {
            positionError = drawn.Position - reported.Position;
            facingError = Motion.Turn(reported.Facing, drawn.Facing);
        }

        private Motion ReportedAt(double tick)
        {
            int next = 0;
            while (next < reports.Count && reports[next].Tick <= tick) next++;
            if (next == 0) return reports[0].Motion;
            (long fromTick, Motion from) = reports[next - 1];
            if (next == reports.Count) return from.Extrapolated(tick - fromTick);
            (long toTick, Motion to) = reports[next];
            float share = (float)((tick - fromTick) / (toTick - fromTick));
            to.Position = Vector3.Lerp(from.Position, to.Position, share);
            to.Facing = from.Facing + Motion.Turn(from.Facing, to.Facing) * share;
            return to;
        }
    }
}
