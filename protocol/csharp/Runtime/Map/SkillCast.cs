#nullable enable
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>A skill that a creature has started.</summary>
    public readonly struct SkillCast
    {
        internal SkillCast(int skill, Vector3 aim, double tick)
        {
            Skill = skill;
            Aim = aim;
            Tick = tick;
        }

        /// <summary>An index into the catalog's skills.</summary>
        public int Skill { get; }
        /// <summary>The direction in which the skill is aimed.</summary>
        public Vector3 Aim { get; }
        /// <summary>
        /// The tick from which the skill's targeting times count, on the scale of <see cref="MapClient.NewestTickAt"/>.
        /// </summary>
        public double Tick { get; }
    }

    /// <summary>A part of a dash.</summary>
    public readonly struct DashStep
    {
        internal DashStep(float metres, float heading, float speed)
        {
            Metres = metres;
            Heading = heading;
            Speed = speed;
        }

        /// <summary>How far to move in this frame.</summary>
        public float Metres { get; }
        /// <summary>The direction of travel.</summary>
        public float Heading { get; }
        /// <summary>The speed to put in the player's motion. It is 0 in the last step.</summary>
        public float Speed { get; }
    }
}
