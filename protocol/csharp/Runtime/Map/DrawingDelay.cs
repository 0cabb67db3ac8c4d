#nullable enable
using System;

namespace Fangate.Map
{
    /// <summary>How far behind the newest tick other creatures are drawn.</summary>
    internal sealed class DrawingDelay
    {
        /// <summary>Reports come every 6 ticks, and may wait. Drawing this far back nearly always leaves one on either side.</summary>
        private const double UsualTicks = 9 + MapClock.WaitTicks;
        /// <summary>With a shorter delay, ghosts would be extrapolated for most of the time.</summary>
        private const double LeastTicks = 7;
        /// <summary>The part of the map's limit that is kept for jitter.</summary>
        private const double SpareTicks = 2;
        /// <summary>While the delay changes, ghosts move faster or slower by this share.</summary>
        private const double ChangeShare = 0.05;

        private double? updatedAt;

        public double Ticks { get; private set; } = UsualTicks;

        /// <summary>
        /// The map looks back by at most <paramref name="maxRewind"/> ticks, for the round trip and this delay together. On a
        /// long path the delay therefore shrinks, so that the player aims at what the map will judge.
        /// </summary>
        public void Update(double maxRewind, double roundTrip, double now)
        {
            double room = maxRewind > 0 ? maxRewind - roundTrip * MapClock.TicksPerSecond - SpareTicks : double.PositiveInfinity;
            double wanted = Math.Clamp(room, LeastTicks, UsualTicks);
            double most = Math.Max(now - (updatedAt ?? now), 0) * MapClock.TicksPerSecond * ChangeShare;
            Ticks += Math.Clamp(wanted - Ticks, -most, most);
            updatedAt = now;
        }
    }
}
