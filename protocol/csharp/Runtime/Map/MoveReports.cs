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

        private readonly MapRequests requests;
        /// <summary>The last motion that the map is known to have, and those since.</summary>
        private readonly List<(Motion Motion, double SentAt)> unconfirmed = new(MaxUnconfirmed + 1);
        private byte epoch;
        private Motion? reported;
        private double nextAt;

        public MoveReports(MapRequests requests) => this.requests = requests;

        /// <summary>Reports the motion if it has changed and a report is due.</summary>
        public void Update(Motion motion, double now)
        {
            if (now >= nextAt && Report(motion, now)) nextAt = Math.Max(nextAt, now - ReportSeconds / 2) + ReportSeconds;
        }

        /// <summary>Starts again from where the map has put the player.</summary>
        public void Restart(byte newEpoch, Motion motion)
        {
            epoch = newEpoch;
            reported = null;
            unconfirmed.Clear();
            unconfirmed.Add((motion, double.NegativeInfinity));
        }

        /// <summary>The map has answered a ping, so it has every report that was sent before.</summary>
        public void Confirm(double pingedAt)
        {
            int count = 0;
            while (count + 1 < unconfirmed.Count && unconfirmed[count + 1].SentAt <= pingedAt) count++;
            unconfirmed.RemoveRange(0, count);
        }

        /// <summary>The reports that followed the one at a position, which a map that has the player there never got.</summary>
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
            for (int index = (motions.Count - 1) % stride; index < motions.Count; index += stride) Report(motions[index], now);
        }

        /// <summary>False if no report was sent.</summary>
        private bool Report(Motion motion, double now)
        {
            bool isReported = reported is Motion last && last.Position == motion.Position && last.Heading == motion.Heading
                && last.Speed == motion.Speed && last.Facing == motion.Facing;
            if (isReported || requests.Move(epoch, motion) != SendResult.Ok) return false;
            reported = motion;
            unconfirmed.Add((motion, now));
            if (unconfirmed.Count > MaxUnconfirmed) unconfirmed.RemoveAt(0);
            return true;
        }
    }
}
