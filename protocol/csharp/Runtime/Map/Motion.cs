#nullable enable
using System;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>Where a creature is and how it moves. x points east, y north and z up. Angles are radians from the x axis.</summary>
    public struct Motion
    {
        /// <summary>The position, in metres.</summary>
        public Vector3 Position { get; set; }
        /// <summary>The direction of travel.</summary>
        public float Heading { get; set; }
        /// <summary>The speed, in metres a second.</summary>
        public float Speed { get; set; }
        /// <summary>The direction in which the creature looks.</summary>
        public float Facing { get; set; }

        internal static Motion Read(ref FieldReader fields)
        {
            const float StepOfTurn = 2 * MathF.PI / 256;
            long place = fields.Fixed(7);
            return new Motion
            {
                Position = new Vector3(place & 0xfffff, (place >> 20) & 0xfffff, place >> 40) / 64,
                Heading = fields.Fixed(1) * StepOfTurn,
                Speed = fields.Fixed(1) / 4f,
                Facing = fields.Fixed(1) * StepOfTurn,
            };
        }

        /// <summary>Extrapolates the motion by this many ticks.</summary>
        internal readonly Motion Extrapolated(double ticks)
        {
            Motion later = this;
            later.Position += Speed * (float)ticks / 60 * new Vector3(MathF.Cos(Heading), MathF.Sin(Heading), 0);
            return later;
        }

        /// <summary>The shorter way round from one angle to another.</summary>
        internal static float Turn(float from, float to) => to - from - 2 * MathF.PI * MathF.Round((to - from) / (2 * MathF.PI));
    }
}
