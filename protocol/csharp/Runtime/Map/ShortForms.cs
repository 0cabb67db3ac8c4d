#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>The short forms of a move, a cast and a wound, which leave out what the client's ghost has.</summary>
    internal static class ShortForms
    {
        private const uint ShortMove = 61;
        private const uint ShortCasting = 62;
        private const uint ShortHurt = 63;
        private const float StepOfTurn = 2 * MathF.PI / 256;
        private const float StepOfAim = 2 * MathF.PI / 65_536;

        public static bool IsShort(uint kind) => kind is >= ShortMove and <= ShortHurt;

        /// <summary>
        /// Fills <paramref name="message"/> with the ordinary form. Returns false if the payload is cut off, or there
        /// is no ghost of its creature.
        /// </summary>
        public static bool Expand(uint kind, ReadOnlySpan<byte> payload, Dictionary<uint, Ghost> ghosts, MapMessage message)
        {
            var fields = new FieldReader(payload);
            message.Id = (uint)fields.Varint();
            if (!ghosts.TryGetValue(message.Id, out Ghost? ghost)) return false;
            if (kind == ShortMove)
            {
                ExpandMove(ref fields, ghost, message);
                return !fields.HasFailed;
            }
            message.Sequence = (byte)fields.Fixed(1);
            message.Tick = TickFrom(fields.Fixed(1), ghost.EventTick);
            if (kind == ShortCasting) ExpandCasting(ref fields, message);
            else ExpandHurt(ref fields, ghost, message);
            return !fields.HasFailed;
        }

        private static void ExpandMove(ref FieldReader fields, Ghost ghost, MapMessage message)
        {
            message.Kind = MapMessageKind.Moved;
            message.Tick = TickFrom(fields.Fixed(1), ghost.ReportedTick);
            int place = (int)fields.Fixed(3);
            float heading = fields.Fixed(1) * StepOfTurn;
            float speed = fields.Fixed(1) / 4f;
            float facing = fields.Rest.Length >= 1 ? fields.Fixed(1) * StepOfTurn : heading;
            float z = fields.Rest.Length >= 2 ? fields.Fixed(2) / 64f : 0;
            Vector3 known = ghost.Reported.Position;
            var position = new Vector3(Nearest(place & 0xfff, known.X), Nearest(place >> 12, known.Y), z);
            message.Motion = new Motion { Position = position, Heading = heading, Speed = speed, Facing = facing };
        }

        private static void ExpandCasting(ref FieldReader fields, MapMessage message)
        {
            message.Kind = MapMessageKind.Casting;
            message.Skill = (int)fields.Varint();
            float yaw = fields.Fixed(2) * StepOfAim;
            float pitch = fields.Rest.Length >= 2 ? (short)fields.Fixed(2) * StepOfAim : 0;
            message.Direction = new Vector3(MathF.Cos(yaw) * MathF.Cos(pitch), MathF.Sin(yaw) * MathF.Cos(pitch), MathF.Sin(pitch));
        }

        private static void ExpandHurt(ref FieldReader fields, Ghost ghost, MapMessage message)
        {
            message.Kind = MapMessageKind.Hurt;
            message.Amount = (uint)fields.Varint();
            message.Health = ghost.Health - message.Amount;
            message.Source = (uint)fields.Varint();
        }

        /// <summary>The first tick from <paramref name="last"/> on that ends in this byte.</summary>
        private static ushort TickFrom(long low, long last) => (ushort)(last + (byte)(low - last));

        /// <summary>The coordinate nearest to <paramref name="metres"/> whose steps of 1/64 m end in these 12 bits.</summary>
        private static float Nearest(int low, float metres) => metres + (((low - (int)(metres * 64)) << 20) >> 20) / 64f;
    }
}
