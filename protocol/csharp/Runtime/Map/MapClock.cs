#nullable enable
using System;

namespace Fangate.Map
{
    /// <summary>The map server's clock, as its messages reach this client. Times are seconds.</summary>
    internal sealed class MapClock
    {
        public const double TicksPerSecond = 60;
        /// <summary>The tick in a welcome or a pong is this far behind the map's own, since the news of ghosts may wait so long.</summary>
        public const double WaitTicks = 2;
        /// <summary>An error above this many ticks is corrected in full, and a smaller one only in part.</summary>
        private const double StepTicks = 30;
        private const double EasedShare = 0.25;
        /// <summary>A clock that is ahead runs slower by this share until it is right, so that it never goes back.</summary>
        private const double Slowing = 0.5;
        /// <summary>A round trip that has really grown is accepted after this many pongs.</summary>
        private const int RecentPongs = 8;
        /// <summary>A pong was held up if it took this much longer than the quickest recent one.</summary>
        private const double HeldUpSeconds = 0.1;

        private readonly double[] roundTrips = new double[RecentPongs];
        private readonly double[] sortedRoundTrips = new double[RecentPongs];
        private int nextRoundTrip;
        private int knownRoundTrips;
        /// <summary>The server's tick at this client's time 0.</summary>
        private double offset;
        /// <summary>How many ticks the clock must lose by running slower, counted from <see cref="setAt"/>.</summary>
        private double ticksAhead;
        private double setAt;

        public MapClock() => Array.Fill(roundTrips, double.PositiveInfinity);

        /// <summary>The median of the recent round trips, or 0 before the first.</summary>
        public double UsualRoundTrip => knownRoundTrips > 0 ? sortedRoundTrips[(knownRoundTrips - 1) / 2] : 0;

        public double TickAt(double now) => now * TicksPerSecond + offset - TicksLost(now);

        /// <summary>The tick of the newest news that can have arrived.</summary>
        public double NewestTickAt(double now) => TickAt(now) + WaitTicks;

        /// <summary>The whole tick nearest to now that ends in the low 16 bits of <paramref name="low"/>.</summary>
        public long Widen(uint low, double now)
        {
            long tick = (long)Math.Round(TickAt(now));
            return tick + (short)(low - tick);
        }

        /// <summary>Resets the clock, when the client enters a map.</summary>
        public void Set(uint tick, double now)
        {
            offset = tick - now * TicksPerSecond;
            ticksAhead = 0;
        }

        /// <summary>
        /// Corrects the clock by the tick in a pong, unless the pong was delayed and so shows an old time.
        /// </summary>
        public void Adjust(uint tick, double roundTrip, double now)
        {
            roundTrips[nextRoundTrip] = roundTrip;
            nextRoundTrip = (nextRoundTrip + 1) % RecentPongs;
            knownRoundTrips = Math.Min(knownRoundTrips + 1, RecentPongs);
            roundTrips.CopyTo(sortedRoundTrips, 0);
            Array.Sort(sortedRoundTrips);
            double quickest = sortedRoundTrips[0];

            double shown = TickAt(now);
            double error = tick - shown;
            // A delay can only make the server's clock seem behind.
            if (error < 0 && roundTrip > quickest + HeldUpSeconds) return;
            double change = Math.Abs(error) > StepTicks ? error : error * EasedShare;
            offset = shown + Math.Max(change, 0) - now * TicksPerSecond;
            // A correction that is under way goes on, as far as this pong bears it out.
            double unfinished = Math.Min(ticksAhead - TicksLost(now), -error);
            ticksAhead = Math.Max(Math.Max(-change, unfinished), 0);
            setAt = now;
        }

        private double TicksLost(double now) => Math.Min(Math.Max(now - setAt, 0) * TicksPerSecond * Slowing, ticksAhead);
    }
}
