#nullable enable
using System;

namespace Fangate.WebSockets
{
    /// <summary>The types of frames, and how one is written.</summary>
    internal static class Frame
    {
        public const byte Heartbeat = 0;
        public const byte Greeting = 1;
        public const byte Close = 2;
        public const byte GoAway = 3;
        public const byte Message = 4;
        public const byte RouteUp = 5;
        public const byte RouteDown = 6;
        public const byte Transferred = 7;
        public const byte Ack = 0x20;
        public const byte Seek = 0x21;
        public const byte Session = 0x22;

        /// <summary>Whether frames of this type belong to the session's stream, and not to one connection.</summary>
        public static bool IsInStream(long type) => type is > Close and (< 0x20 or > 0x3f);

        public static void Write(ByteQueue into, byte type, Span<long> numbers, ReadOnlySpan<byte> rest = default)
        {
            int length = 1 + rest.Length;
            foreach (long number in numbers) length += ByteQueue.NumberLength(number);
            into.AddNumber(length);
            into.AddByte(type);
            foreach (long number in numbers) into.AddNumber(number);
            into.Add(rest);
        }
    }
}
