#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using Fangate.Map;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>The map's client side through stalls and outages, against a map of the test's on virtual time.</summary>
    internal static class MapOutageTests
    {
        private const uint Move = 1, Ping = 5, GetCatalog = 6, Welcome = 16, Spawn = 18, Moved = 20, Pong = 24;
        private const byte RunnerId = 7;

        public static void Run()
        {
            for (int start = 230; start <= 290; start += 15) AStallOf900MsIsSmoothedOver(start);
            ARunnerThatIsNotHeardOfStands();
            MovesThatADeployedMapHasMissedAreSentAgain();
            AfterAFreshLoginThePlayerIsWhereTheMapSays();
            TheCatalogIsAskedForOnceThatCanBeSent();
            Console.WriteLine("ok: the map's client side through outages");
        }

        private static void AStallOf900MsIsSmoothedOver(int start)
        {
            List<(Motion Drawn, double Clock)> frames = Watch(tick => tick >= start && tick < start + 54);
            for (int tick = 1; tick < frames.Count; tick++)
            {
                Vector3 at = frames[tick].Drawn.Position;
                Vector3 step = at - frames[tick - 1].Drawn.Position;
                Check(frames[tick].Clock > frames[tick - 1].Clock, $"the clock goes on in tick {tick}");
                Check(step.X + step.Y > -0.01, $"the ghost does not go back in tick {tick}");
                Check(Math.Min(Math.Abs(at.Y - 10), Math.Abs(at.X - 40)) < 0.3, $"{at} is on the ghost's path");
            }
            Check(Vector3.Distance(frames[480].Drawn.Position, Runner(480 - 9).Position) < 0.3, "the ghost catches up");
        }

        private static void ARunnerThatIsNotHeardOfStands()
        {
            Motion last = Watch(tick => tick > 120)[^1].Drawn;
            Check(last.Speed == 0 && Vector3.Distance(last.Position, Runner(120).Position) < 0.7, "it stands near its last report");
        }

        private static void MovesThatADeployedMapHasMissedAreSentAgain() =>
            Same(Redeploy(ClientEventType.Resumed, ClientEventType.RouteDown), 15.5f, 16f, 16.5f);

        private static void AfterAFreshLoginThePlayerIsWhereTheMapSays() =>
            Same(Redeploy(ClientEventType.Resumed, ClientEventType.Reconnecting), 15f);

        private static void TheCatalogIsAskedForOnceThatCanBeSent()
        {
            var result = SendResult.Full;
            var kinds = new List<uint>();
            var map = new MapClient((kind, _) =>
            {
                if (result == SendResult.Ok) kinds.Add(kind);
                return result;
            });
            map.Receive(Welcome, WelcomeAt(10), 0);
            result = SendResult.Ok;
            map.Update(1);
            map.Update(2);
            Check(kinds.Count(kind => kind == GetCatalog) == 1, "it asks once");
        }

        /// <summary>The player runs from x = 10 to 16.5. Gives its moves once the map has welcomed it again, at x = 15.</summary>
        private static List<float> Redeploy(params ClientEventType[] events)
        {
            var moves = new List<float>();
            var map = new MapClient((kind, payload) =>
            {
                if (kind == Move) moves.Add(BitConverter.ToSingle(payload.ToArray(), 1));
                return SendResult.Ok;
            });
            map.Receive(Welcome, WelcomeAt(10), 0);
            for (int report = 1; report <= 13; report++)
            {
                map.Motion = new Motion { Position = new Vector3(10 + report * 0.5f, 10, 0), Speed = 5 };
                map.Update(report * 0.11);
            }
            foreach (ClientEventType type in events) map.Handle(new ClientEvent { Type = type, Route = "world" }, 2);
            moves.Clear();
            map.Receive(Welcome, WelcomeAt(15), 2);
            map.Update(2);
            return moves;
        }

        /// <summary>Gives each frame's drawn runner and clock. Nothing arrives in the ticks that are stalled.</summary>
        private static List<(Motion Drawn, double Clock)> Watch(Func<int, bool> isStalled)
        {
            int tick = 0;
            var onTheWay = new Queue<(uint Kind, byte[] Payload)>();
            var map = new MapClient((kind, payload) =>
            {
                if (kind == Ping) onTheWay.Enqueue((Pong, Join(payload.ToArray(), BitConverter.GetBytes(tick))));
                return SendResult.Ok;
            });
            map.Receive(Welcome, WelcomeAt(0), 0);
            map.Receive(Spawn, Join(new byte[] { RunnerId, 0, 0, 0, 0 }, Pack(Runner(0)), Bytes("010000000000")), 0);
            var frames = new List<(Motion, double)>();
            for (; tick < 720; tick++)
            {
                double now = tick / 60.0;
                if (tick % 6 == 0) onTheWay.Enqueue((Moved, Join(new[] { RunnerId }, BitConverter.GetBytes((ushort)tick), Pack(Runner(tick)))));
                while (!isStalled(tick) && onTheWay.TryDequeue(out var message)) map.Receive(message.Kind, message.Payload, now);
                map.Update(now);
                frames.Add((map.Find(RunnerId)!.Motion, map.TickAt(now)));
            }
            return frames;
        }

        /// <summary>It runs east at 6 m/s, turns north at (40, 10) in tick 300, and stops at (40, 34).</summary>
        private static Motion Runner(int tick) => tick < 300
            ? new Motion { Position = new Vector3(10 + tick / 10f, 10, 0), Speed = 6 }
            : new Motion { Position = new Vector3(40, 10 + Math.Min(tick - 300, 240) / 10f, 0), Heading = MathF.PI / 2, Speed = tick < 540 ? 6 : 0 };

        private static byte[] Pack(Motion motion)
        {
            long place = (long)Math.Round(motion.Position.X * 64) | (long)Math.Round(motion.Position.Y * 64) << 20;
            byte[] way = { (byte)Math.Round(motion.Heading / MathF.PI * 128), (byte)(motion.Speed * 4), 0 };
            return Join(BitConverter.GetBytes(place).Take(7).ToArray(), way);
        }

        /// <summary>Creature 1 is welcomed to the map <c>m</c> in tick 0, at y = 10.</summary>
        private static byte[] WelcomeAt(float x) => Join(Bytes("010000000000"), BitConverter.GetBytes(x), BitConverter.GetBytes(10f), Bytes("00000000016d"));

        private static byte[] Join(params byte[][] parts) => parts.SelectMany(part => part).ToArray();
    }
}
