#nullable enable
using System;
using System.Numerics;

namespace Fangate.Map
{
    /// <summary>Sends a message on the map's route.</summary>
    public delegate SendResult MapSender(uint kind, ReadOnlySpan<byte> payload);

    /// <summary>What a player starts or stops using.</summary>
    public enum Usage
    {
        /// <summary>Leaves its vehicle or camera.</summary>
        Leave = 0,
        /// <summary>Enters the nearest free vehicle.</summary>
        Vehicle = 1,
        /// <summary>Looks through the nearest free camera.</summary>
        Camera = 2,
    }

    /// <summary>Writes the client's messages to the map server.</summary>
    internal sealed class MapRequests
    {
        public const uint CastKind = 2;

        private readonly MapSender sender;
        private readonly ByteQueue payload = new();

        public MapRequests(MapSender sender)
        {
            this.sender = sender;
        }

        public SendResult Move(byte epoch, Motion motion, double? newestTick)
        {
            payload.AddByte(epoch);
            AddVector(motion.Position);
            payload.AddFloat(motion.Heading);
            payload.AddFloat(motion.Speed);
            payload.AddFloat(motion.Facing);
            if (newestTick is double tick) AddMoment(tick);
            return Send(1);
        }

        public SendResult Cast(int skill, Vector3 aim, (double Newest, double Drawn)? ticks)
        {
            payload.AddNumber((uint)skill);
            AddVector(aim);
            if (ticks is var (newest, drawn))
            {
                AddMoment(newest);
                AddMoment(drawn);
            }
            return Send(CastKind);
        }

        public SendResult Say(string text)
        {
            payload.AddText(text);
            return Send(3);
        }

        public SendResult Use(Usage usage)
        {
            payload.AddByte((byte)usage);
            return Send(4);
        }

        public SendResult Ping(uint nonce)
        {
            payload.AddUInt32(nonce);
            return Send(5);
        }

        public SendResult GetCatalog() => Send(6);

        public SendResult AcceptBackground() => Send(14);

        public SendResult SwitchCharacter() => Send(8);

        public SendResult ChooseCharacter(string id)
        {
            payload.AddText(id);
            return Send(9);
        }

        public SendResult CreateCharacter(string name, string className, ReadOnlySpan<byte> options)
        {
            payload.AddText(name);
            payload.AddText(className);
            payload.AddNumber(options.Length);
            payload.Add(options);
            return Send(10);
        }

        public SendResult RenameCharacter(string id, string name)
        {
            payload.AddText(id);
            payload.AddText(name);
            return Send(11);
        }

        public SendResult DeleteCharacter(string id)
        {
            payload.AddText(id);
            return Send(12);
        }

        public SendResult Echo(uint pongTick)
        {
            payload.AddUInt32(pongTick);
            return Send(13);
        }

        public SendResult WatchDoors() => Send(15);

        /// <summary>Asks for the catalog again whenever a reload changes it. Only for a map whose catalog has <c>reloads</c>.</summary>
        public SendResult WatchCatalog() => Send(60);

        private void AddMoment(double tick)
        {
            long steps = (long)Math.Floor(tick * 256);
            payload.AddByte((byte)(steps >> 8));
            payload.AddByte((byte)(steps >> 16));
            payload.AddByte((byte)steps);
        }

        private void AddVector(Vector3 vector)
        {
            payload.AddFloat(vector.X);
            payload.AddFloat(vector.Y);
            payload.AddFloat(vector.Z);
        }

        private SendResult Send(uint kind)
        {
            ReadOnlySpan<byte> bytes = payload.Span;
            payload.Clear();
            return sender(kind, bytes);
        }
    }
}
