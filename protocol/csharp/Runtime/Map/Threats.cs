#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>
    /// The attacks and shots that the map does not resolve until the client has reported their ticks.
    /// </summary>
    internal sealed class Threats
    {
        /// <summary>The map may have the player this far from where the client has it.</summary>
        private const float MarginMetres = 5;
        /// <summary>
        /// Beyond this many shots the oldest is forgotten, so its hit waits for the next report or for the map's limit.
        /// </summary>
        private const int MaxShots = 256;

        private readonly JsonValue catalog;
        private readonly SkillDefinition[] skills;
        /// <summary>Without any skill to dodge with, the map never waits for a report.</summary>
        private readonly bool hasDodges;
        private readonly List<(Vector3 Origin, Vector3 Velocity, double Tick, double LastTick)> shots = new();

        /// <summary>The shots of <paramref name="earlier"/>, from before a reload, fly on.</summary>
        public Threats(JsonValue catalog, SkillDefinition[] skills, Threats? earlier)
        {
            if (earlier != null) shots.AddRange(earlier.shots);
            this.catalog = catalog;
            this.skills = skills;
            hasDodges = catalog["max_rewind"].Number > 0 && Array.Exists(skills, skill => skill.IsDodge);
        }

        /// <summary>Whether the last skill of <paramref name="caster"/> can reach the player.</summary>
        public bool IsInReach(Ghost caster, Ghost own)
        {
            float reach = caster.Cast is SkillCast cast && (uint)cast.Skill < skills.Length ? skills[cast.Skill].Reach : 0;
            return reach > 0 && Distance(caster.Reported.Position, own.Motion.Position) < reach + MarginMetres && IsHostile(caster, own);
        }

        public void NoteShot(MapMessage shot, long tick, Ghost shooter, Ghost own)
        {
            if (!hasDodges || !IsHostile(shooter, own)) return;
            double flightTicks = MapClock.TicksPerSecond * shot.Range / shot.Direction.Length();
            shots.Add((shot.Position, shot.Direction, tick, tick + Math.Ceiling(flightTicks)));
            if (shots.Count > MaxShots) shots.RemoveAt(0);
        }

        /// <summary>Whether the map may be waiting for a tick that has been shown and not reported.</summary>
        public bool NeedsReport(Dictionary<uint, Ghost>.ValueCollection ghosts, Ghost own, double reportedTick, double newestTick)
        {
            if (!hasDodges || own.Condition.IsDead) return false;
            foreach (Ghost ghost in ghosts)
            {
                if (ghost.Cast is not SkillCast cast || !IsInReach(ghost, own)) continue;
                foreach (double at in skills[cast.Skill].Times)
                {
                    if (reportedTick < cast.Tick + at && cast.Tick + at <= newestTick) return true;
                }
            }
            return IsShotNear(own.Motion.Position, reportedTick, newestTick);
        }

        private static float Distance(Vector3 a, Vector3 b) => new Vector2(a.X - b.X, a.Y - b.Y).Length();

        private bool IsShotNear(Vector3 position, double reportedTick, double newestTick)
        {
            // The map flies a shot tick by tick, so one report in each is enough.
            if (Math.Floor(newestTick) <= reportedTick) return false;
            bool isNear = false;
            for (int index = shots.Count - 1; index >= 0; index--)
            {
                (Vector3 origin, Vector3 velocity, double tick, double lastTick) = shots[index];
                float seconds = (float)((Math.Min(newestTick, lastTick) - tick) / MapClock.TicksPerSecond);
                isNear |= Distance(origin + velocity * seconds, position) < MarginMetres;
                if (lastTick <= newestTick) shots.RemoveAt(index);
            }
            return isNear;
        }

        /// <summary>An NPC also fights whoever has hurt it, whatever their factions.</summary>
        private bool IsHostile(Ghost other, Ghost own)
        {
            if (other == own) return false;
            IReadOnlyList<JsonValue> enemies = catalog["factions"][other.Condition.Faction]["enemies"].Items;
            for (int index = 0; index < enemies.Count; index++)
            {
                if (enemies[index].Number == own.Condition.Faction) return true;
            }
            return catalog["creatures"][other.Archetype]["kind"].Text == "npc";
        }
    }
}
