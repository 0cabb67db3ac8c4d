#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>Everybody in view who is not a ghost, and where each is between two snapshots.</summary>
    internal sealed class Background
    {
        /// <summary>A figure that was extrapolated wrongly makes up about two thirds of the error in this time.</summary>
        private const double CorrectionTicks = 25;
        /// <summary>A snapshot that is at most this much newer than a despawn may have been taken before it.</summary>
        private const int DespawnTicks = 6;

        /// <summary>These two lists are in the same order, which <see cref="indexes"/> gives by id.</summary>
        private readonly List<Figure> figures = new();
        private readonly List<Course> courses = new();
        private readonly Dictionary<uint, int> indexes = new();
        /// <summary>The newest tick at the time of each despawn. It is emptied once all are old.</summary>
        private readonly Dictionary<uint, long> despawnTicks = new();
        private long lastDespawnTick;
        /// <summary>
        /// Figures are forgotten by the map's messages and not by the clock, so they stay through an outage.
        /// </summary>
        private long newestTick = long.MinValue;

        public IReadOnlyList<Figure> Figures => figures;
        /// <summary>The tick for which the figures were last placed.</summary>
        public double? PlacedTick { get; private set; }

        public void Clear()
        {
            figures.Clear();
            courses.Clear();
            indexes.Clear();
            despawnTicks.Clear();
            newestTick = long.MinValue;
            PlacedTick = null;
        }

        /// <summary>Takes the tick of any message.</summary>
        public void NoteTick(long tick) => newestTick = Math.Max(newestTick, tick);

        public void TakeSnapshot(IReadOnlyList<Figure> entries, long tick, int keep, Dictionary<uint, Ghost> ghosts)
        {
            NoteTick(tick);
            for (int next = 0; next < entries.Count; next++)
            {
                Figure entry = entries[next];
                var course = new Course(entry.Motion, tick, tick + keep);
                if (!indexes.TryGetValue(entry.Id, out int index))
                {
                    bool isGone = despawnTicks.TryGetValue(entry.Id, out long goneAt) && tick <= goneAt + DespawnTicks;
                    if (!isGone && !ghosts.ContainsKey(entry.Id)) Add(entry, course);
                }
                else if (tick >= courses[index].Tick)
                {
                    Figure drawn = figures[index];
                    if (drawn.Look.Archetype == entry.Look.Archetype) course.GlideFrom(drawn.Motion, PlacedTick);
                    courses[index] = course;
                    figures[index] = Placed(entry, course);
                }
            }
        }

        /// <summary>Turns a ghost into a figure at its drawn position.</summary>
        public void TakeGhost(Ghost ghost, Figure drawn, int keep)
        {
            Motion reported = ghost.Reported;
            if (reported.Speed == 0) reported.Heading = reported.Facing;
            var course = new Course(reported, ghost.ReportedTick, newestTick + keep);
            course.GlideFrom(drawn.Motion, PlacedTick);
            Add(drawn, course);
        }

        /// <summary>Removes a creature, and returns it as it was last placed.</summary>
        public Figure? Remove(uint id)
        {
            if (!indexes.Remove(id, out int index)) return null;
            Figure removed = figures[index];
            int last = figures.Count - 1;
            if (index != last)
            {
                (figures[index], courses[index]) = (figures[last], courses[last]);
                indexes[figures[index].Id] = index;
            }
            figures.RemoveAt(last);
            courses.RemoveAt(last);
            return removed;
        }

        public void NoteDespawn(uint id) => despawnTicks[id] = lastDespawnTick = newestTick;

        /// <summary>
        /// Updates the drawn positions. Nothing is extrapolated beyond the tick <paramref name="horizon"/>, so that
        /// figures stop when the map falls silent.
        /// </summary>
        public void Place(double wantedTick, double horizon)
        {
            double tick = Math.Min(wantedTick, horizon);
            float errorLeft = (float)Math.Exp(-Math.Max(tick - (PlacedTick ?? tick), 0) / CorrectionTicks);
            PlacedTick = tick;
            for (int index = figures.Count - 1; index >= 0; index--)
            {
                Course course = courses[index];
                if (course.LastTick < newestTick)
                {
                    Remove(figures[index].Id);
                    continue;
                }
                course.Fade(errorLeft);
                courses[index] = course;
                figures[index] = Placed(figures[index], course, isHeld: tick < wantedTick);
            }
            if (lastDespawnTick + 2 * DespawnTicks < newestTick) despawnTicks.Clear();
        }

        private void Add(in Figure figure, in Course course)
        {
            indexes[figure.Id] = figures.Count;
            figures.Add(Placed(figure, course));
            courses.Add(course);
        }

        private Figure Placed(in Figure figure, in Course course, bool isHeld = false) =>
            new(figure.Id, figure.Look, course.At(PlacedTick ?? course.Tick, isHeld), figure.HealthShare);

        /// <summary>A straight line from where a creature was last said to be, and how far it is drawn from that line.</summary>
        private struct Course
        {
            /// <summary>The tick that the line starts at, and the last for which the creature is kept.</summary>
            public readonly long Tick, LastTick;
            // Mono's Vector3 is slow, and ten thousand of these are followed in each frame.
            private readonly float x, y, z, heading, speed, eastPerTick, northPerTick;
            private float errorX, errorY, errorZ, errorFacing;

            public Course(Motion motion, long tick, long lastTick)
            {
                Vector3 position = motion.Position;
                (Tick, LastTick) = (tick, lastTick);
                (x, y, z, heading, speed) = (position.X, position.Y, position.Z, motion.Heading, motion.Speed);
                eastPerTick = speed * MathF.Cos(heading) / 60;
                northPerTick = speed * MathF.Sin(heading) / 60;
                errorX = errorY = errorZ = errorFacing = 0;
            }

            /// <summary>A new course changes where the creature goes next, and not where it is drawn now, unless it has jumped.</summary>
            public void GlideFrom(Motion drawn, double? drawnTick)
            {
                if (drawnTick is not double tick) return;
                (Vector3 from, Vector3 to) = (drawn.Position, At(tick, isHeld: false).Position);
                (float east, float north) = (from.X - to.X, from.Y - to.Y);
                if (east * east + north * north > Ghost.JumpMetres * Ghost.JumpMetres) return;
                (errorX, errorY, errorZ, errorFacing) = (east, north, from.Z - to.Z, Motion.Turn(heading, drawn.Facing));
            }

            public void Fade(float share)
            {
                errorX *= share;
                errorY *= share;
                errorZ *= share;
                errorFacing *= share;
            }

            public readonly Motion At(double tick, bool isHeld)
            {
                float ticks = (float)((tick < LastTick ? tick : LastTick) - Tick);
                var position = new Vector3(x + eastPerTick * ticks + errorX, y + northPerTick * ticks + errorY, z + errorZ);
                return new Motion { Position = position, Heading = heading, Speed = isHeld ? 0 : speed, Facing = heading + errorFacing };
            }
        }
    }
}
