#nullable enable
using System;
using System.Collections.Generic;

namespace Fangate.Map
{
    /// <summary>The player's own skills, which start at once and are taken back if the map refuses them. Times are seconds.</summary>
    internal sealed class OwnSkills
    {
        private const double TicksPerSecond = MapClock.TicksPerSecond;
        /// <summary>The map counts from a cast's arrival. A later cast that travels faster by this much is still accepted.</summary>
        private const double JitterSeconds = 2 / TicksPerSecond;
        /// <summary>Casts are answered within a round trip, so only an outage or a flood leaves this many unanswered.</summary>
        private const int MaxUnanswered = 256;

        private readonly Dictionary<int, double> readyAt = new();
        /// <summary>The casts that the map has not answered, oldest first.</summary>
        private readonly List<Request> unanswered = new();
        private Running? running;
        private long lastSerial;
        private (float Heading, float Speed, double SteppedAt, double EndsAt)? dash;

        /// <summary>The last skill that was started, unless it was taken back or ended early.</summary>
        public SkillCast? Cast => running?.Cast;

        /// <summary>The ammunition that the map will take for casts that it has not answered.</summary>
        public long AmmoOwed
        {
            get
            {
                long owed = 0;
                foreach (Request request in unanswered) owed += request.Ammo;
                return owed;
            }
        }

        public double ReadyAt(int skill) => readyAt.TryGetValue(skill, out double at) ? at : 0;

        public bool IsBusy(double now) => now < running?.EndsAt;

        /// <summary>Whether neither a cooldown nor another skill is in the way.</summary>
        public bool IsReady(int index, SkillDefinition skill, double now) => now >= ReadyAt(index) && (skill.Interrupts || !IsBusy(now));

        /// <summary>Starts a skill that has just been asked for.</summary>
        public void Predict(SkillCast cast, SkillDefinition skill, double now)
        {
            var request = new Request { Skill = cast.Skill, Ammo = skill.Ammo, Replaced = running, ReadyAt = ReadyAt(cast.Skill) };
            Start(cast, skill, now);
            request.StartedSerial = lastSerial;
            NoteSent(request);
        }

        /// <summary>Notes a cast that the map will probably refuse. It starts only if the map says so.</summary>
        public void AwaitAnswer(int skill) => NoteSent(new Request { Skill = skill });

        /// <summary>Takes the player's own <c>Casting</c>. One that answers no request is a cast by the game's rules.</summary>
        public void Confirm(SkillCast cast, SkillDefinition? skill, double now)
        {
            bool isAnswer = unanswered.Count > 0 && unanswered[0].Skill == cast.Skill;
            bool wasStarted = isAnswer && TakeOldest().StartedSerial != null;
            if (!wasStarted && skill != null) Start(cast, skill, now);
        }

        /// <summary>Takes back the oldest cast that has no answer.</summary>
        public void Refuse()
        {
            if (unanswered.Count == 0) return;
            Request refused = TakeOldest();
            if (refused.StartedSerial is not long serial) return;
            readyAt[refused.Skill] = refused.ReadyAt;
            for (int index = 0; index < unanswered.Count; index++)
            {
                Request later = unanswered[index];
                if (later.Replaced?.Serial == serial) later.Replaced = refused.Replaced;
                unanswered[index] = later;
            }
            if (running?.Serial != serial) return;
            running = refused.Replaced;
            StopDash();
        }

        /// <summary>
        /// Takes a cooldown from the map, unless a cast that is on its way has started a later one. A cast that leaves at
        /// <paramref name="endsAt"/> arrives at the cooldown's end.
        /// </summary>
        public void SetCooldown(int skill, double endsAt)
        {
            foreach (Request request in unanswered)
            {
                if (request.Skill == skill && request.StartedSerial != null) return;
            }
            readyAt[skill] = endsAt + JitterSeconds;
        }

        public DashStep? TakeDashStep(double now)
        {
            if (dash is not var (heading, speed, steppedAt, endsAt)) return null;
            double until = Math.Min(Math.Max(now, steppedAt), endsAt);
            bool isLast = until == endsAt;
            dash = isLast ? null : (heading, speed, until, endsAt);
            return new DashStep(speed * (float)(until - steppedAt), heading, isLast ? 0 : speed);
        }

        public void StopDash() => dash = null;

        /// <summary>Ends the skill early, as a death does. Its cooldown stays.</summary>
        public void End()
        {
            running = null;
            StopDash();
        }

        /// <summary>
        /// Applies the map's notice that a skill has ended early. A cast that the map has not answered yet is a later
        /// one, and keeps running.
        /// </summary>
        public void Cancel()
        {
            int index = unanswered.FindIndex(request => request.StartedSerial != null);
            if (index < 0)
            {
                End();
                return;
            }
            Request later = unanswered[index];
            later.Replaced = null;
            unanswered[index] = later;
        }

        public void Clear()
        {
            End();
            readyAt.Clear();
            unanswered.Clear();
        }

        private void NoteSent(Request request)
        {
            unanswered.Add(request);
            if (unanswered.Count > MaxUnanswered) TakeOldest();
        }

        private Request TakeOldest()
        {
            Request oldest = unanswered[0];
            unanswered.RemoveAt(0);
            return oldest;
        }

        private void Start(SkillCast cast, SkillDefinition skill, double now)
        {
            lastSerial += 1;
            running = new Running { Serial = lastSerial, Cast = cast, EndsAt = now + skill.Length / TicksPerSecond + JitterSeconds };
            readyAt[cast.Skill] = now + skill.Cooldown / TicksPerSecond + JitterSeconds;
            StopDash();
            if (!skill.HasDash) return;
            int sign = Math.Sign(skill.DashMetres);
            double seconds = skill.DashTicks / TicksPerSecond;
            dash = (MathF.Atan2(sign * cast.Aim.Y, sign * cast.Aim.X), Math.Abs(skill.DashMetres) / (float)seconds, now, now + seconds);
        }

        private struct Running
        {
            public long Serial;
            public SkillCast Cast;
            public double EndsAt;
        }

        /// <summary>A cast that was sent. If it was started at once, it has what is needed to take it back.</summary>
        private struct Request
        {
            public int Skill;
            public uint Ammo;
            public long? StartedSerial;
            public Running? Replaced;
            public double ReadyAt;
        }
    }
}
