#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>The player's reports of its own moves. Times are seconds.</summary>
    internal sealed class MoveReports
    {
        private const double ReportSeconds = 0.1;
        /// <summary>A minute of reports, which outlasts the default <c>resume_window</c>.</summary>
        private const int MaxUnconfirmed = 600;
        /// <summary>The map kicks a client for more than 256 messages at once.</summary>
        private const int MaxRepeated = 200;
        /// <summary>A position that the map gives back differs from the reported one only by rounding.</summary>
        private const float SamePlaceMetres = 0.05f;
        /// <summary>Smaller changes of course than these put the player only centimetres from where the map expects it.</summary>
        private const float SharpTurnRadians = 0.3f;
        private const float SharpSpeedChange = 1;

        private readonly MapRequests requests;
        /// <summary>The tick to put in a report at a time, if the map takes one.</summary>
        private readonly Func<double, double?> tickAt;
        /// <summary>The last motion that the map is known to have, and those since.</summary>
        private readonly List<(Motion Motion, double SentAt)> unconfirmed = new(MaxUnconfirmed + 1);
        private byte epoch;
        private Motion? reported;
        private double nextAt;

        public MoveReports(MapRequests requests, Func<double, double?> tickAt)
        {
            this.requests = requests;
            this.tickAt = tickAt;
        }

        /// <summary>The tick in the last report that had one.</summary>
        public double ReportedTick { get; private set; } = double.NegativeInfinity;

        /// <summary>Reports the motion if it has changed and a report is due.</summary>
        public void Update(Motion motion, double now)
        {
            if (now >= nextAt && ReportChange(motion, now)) nextAt = Math.Max(nextAt, now - ReportSeconds / 2) + ReportSeconds;
        }

        /// <summary>Whether the player has turned, set off or stopped since the last report.</summary>
        public bool HasChangedCourse(Motion motion)
        {
            Motion last = unconfirmed[unconfirmed.Count - 1].Motion;
            bool hasTurned = motion.Speed > 0 && Math.Abs(Motion.Turn(last.Heading, motion.Heading)) > SharpTurnRadians;
            return hasTurned || Math.Abs(motion.Speed - last.Speed) > SharpSpeedChange;
        }

        /// <summary>Starts again from where the map has put the player.</summary>
        public void Restart(byte newEpoch, Motion motion)
        {
            epoch = newEpoch;
            reported = null;
            ReportedTick = double.NegativeInfinity;
            unconfirmed.Clear();
            unconfirmed.Add((motion, double.NegativeInfinity));
        }

        /// <summary>Notes that the map has answered a ping, and so has every report that was sent before it.</summary>
        public void Confirm(double pingedAt)
        {
            int count = 0;
            while (count + 1 < unconfirmed.Count && unconfirmed[count + 1].SentAt <= pingedAt) count++;
            unconfirmed.RemoveRange(0, count);
        }

        /// <summary>
        /// Returns the reports that followed the one at a position. A map that has the player there never received
        /// them.
        /// </summary>
        public List<Motion> MissedAfter(Vector3 position)
        {
            var place = new Vector2(position.X, position.Y);
            int last = unconfirmed.FindLastIndex(it =>
                Vector2.Distance(new Vector2(it.Motion.Position.X, it.Motion.Position.Y), place) < SamePlaceMetres);
            if (last < 0) return new List<Motion>();
            return unconfirmed.GetRange(last + 1, unconfirmed.Count - last - 1).ConvertAll(it => it.Motion);
        }

        /// <summary>Sends one or more reports again. Of a long run it sends evenly spaced ones, up to the last.</summary>
        public void Repeat(List<Motion> motions, double now)
        {
            int stride = (motions.Count + MaxRepeated - 1) / MaxRepeated;
            for (int index = (motions.Count - 1) % stride; index < motions.Count; index += stride) ReportChange(motions[index], now);
        }

        /// <summary>Reports the motion at once if it has changed. Returns false if no report was sent.</summary>
        public bool ReportChange(Motion motion, double now)
        {
            bool isReported = reported is Motion last && last.Position == motion.Position && last.Heading == motion.Heading
                && last.Speed == motion.Speed && last.Facing == motion.Facing;
            return !isReported && Report(motion, now);
        }

        /// <summary>
        /// Reports the motion at once, even if only the tick is new. Returns false if no report was sent.
        /// </summary>
        public bool Report(Motion motion, double now)
        {
            double? tick = tickAt(now);
            if (requests.Move(epoch, motion, tick) != SendResult.Ok) return false;
            reported = motion;
            ReportedTick = tick ?? double.NegativeInfinity;
            unconfirmed.Add((motion, now));
            if (unconfirmed.Count > MaxUnconfirmed) unconfirmed.RemoveAt(0);
            return true;
        }
    }
}
