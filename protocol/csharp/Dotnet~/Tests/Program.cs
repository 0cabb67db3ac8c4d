#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Fangate.Tests
{
    internal static class Program
    {
        /// <summary>
        /// Takes the file of vectors, the binary, the gateway's folder, and its native and WebSocket ports. With
        /// <c>play</c> and a transport it serves the session scenarios instead, and with <c>replay</c> and a file
        /// it plays a recorded battle.
        /// </summary>
        private static void Main(string[] arguments)
        {
            if (arguments[0] == "play")
            {
                Player.Serve(arguments[1]);
                return;
            }
            if (arguments[0] == "replay")
            {
                Replay.Run(arguments[1]);
                return;
            }
            MapTests.Run(arguments[0]);
            MapOutageTests.Run();
            MapCombatTests.Run();
            MapBackgroundTests.Run();
            SocketTests.Run();
            SessionTests.Run();
            new Story(arguments[1], arguments[2], arguments[3], isNative: true).Run();
            new Story(arguments[1], arguments[2], arguments[4], isNative: false).Run();
        }

        public static void Check(bool holds, string claim)
        {
            if (!holds) throw new InvalidOperationException($"false: {claim}");
        }

        public static void Same<T>(IEnumerable<T> actual, params T[] expected) =>
            Check(actual.SequenceEqual(expected), $"[{string.Join(" ", actual)}] is [{string.Join(" ", expected)}]");

        public static byte[] Bytes(string hex) =>
            Enumerable.Range(0, hex.Length / 2).Select(index => Convert.ToByte(hex.Substring(2 * index, 2), 16)).ToArray();
    }
}
