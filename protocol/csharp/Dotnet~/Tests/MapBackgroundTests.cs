#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using System.Text;
using Fangate.Map;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>The background, and the way between it and the ghosts, against a map of the test's on virtual time.</summary>
    internal static class MapBackgroundTests
    {
        private const uint AcceptBackground = 14;
        private const byte Runner = 7, Keep = 135, Speed = 5;

        public static void Run()
        {
            Action<Scene>[] tests =
            {
                ACreaturePassesBetweenTheLevels, AFigureGoesWhenItsTimeIsUp, AnOutageLeavesTheBackgroundStanding,
                AnOlderSnapshotIsSkipped, AReusedIdDoesNotGlide, ADespawnIsNotUndone, AShortSnapshotIsRefused,
            };
            foreach (Action<Scene> test in tests) test(new Scene());
            Check(Asks("'background': true", new Scene()), "the background is asked for");
            Check(!Asks("'slowest_interval': 30", new Scene()), "an older map is not asked");
            Check(!Asks("'background': true", new Scene { Map = { WantsBackground = false } }), "a game can do without it");
            Console.WriteLine("ok: the background");
        }

        private static bool Asks(string view, Scene scene)
        {
            byte[] text = Encoding.UTF8.GetBytes($"{{'view': {{{view}}}}}".Replace('\'', '"'));
            scene.Hear(MapMessageKind.Catalog, new byte[] { 1, (byte)text.Length }, text);
            return scene.Sent.Contains(AcceptBackground);
        }

        private static void ACreaturePassesBetweenTheLevels(Scene scene)
        {
            int ghosts = 0;
            scene.Map.Spawned += _ => ghosts += 1;
            scene.Map.Despawned += _ => ghosts -= 1;
            scene.HearSnapshot();
            scene.Run(1);
            while (scene.Tick < 1500)
            {
                Vector3 before = scene.Shown.Motion.Position;
                int phase = scene.Tick % 250;
                if (scene.Tick % 60 == 0) scene.HearSnapshot();
                if (phase == 100) scene.HearSpawn();
                if (phase is > 100 and < 200 && phase % 6 == 4) scene.Hear(MapMessageKind.Moved, new[] { Runner }, Fixed(scene.Tick, 2), scene.Motion);
                if (phase == 200) scene.Hear(MapMessageKind.Demoted, new[] { Runner, Keep });
                scene.Run(1);
                Vector3 after = scene.Shown.Motion.Position;
                Check(ghosts == (phase is >= 100 and < 200 ? 1 : 0), $"the game knows its level in tick {scene.Tick}");
                Check(60 * Vector3.Distance(before, after) is > Speed / 2f and < Speed * 1.5f, $"it neither stalls nor jumps in tick {scene.Tick}");
                Check(Vector3.Distance(after, PlaceAt(scene.Tick - 11)) < 2, $"it is near in tick {scene.Tick}");
            }
        }

        private static void AFigureGoesWhenItsTimeIsUp(Scene scene)
        {
            scene.HearSnapshot();
            scene.Run(Keep);
            Check(scene.Shown.HealthShare == 0.4f, "it is kept");
            scene.Run(3);
            Check(!scene.Map.Everybody.Any(), "it is forgotten");
        }

        private static void AnOutageLeavesTheBackgroundStanding(Scene scene)
        {
            scene.HearSnapshot();
            scene.Run(600, isSilent: true);
            Check(scene.Shown.Motion.Speed == 0 && Vector3.Distance(scene.Shown.Motion.Position, PlaceAt(0)) < 1.5, "it stands");
        }

        private static void AnOlderSnapshotIsSkipped(Scene scene)
        {
            scene.HearSnapshot();
            scene.HearSnapshot(scene.Tick - 1, new Vector3(5, 5, 0));
            scene.Run(1);
            Check(scene.Shown.Motion.Position.X > 60, "the newer one holds");
        }

        private static void AReusedIdDoesNotGlide(Scene scene)
        {
            scene.HearSnapshot();
            scene.Run(60);
            scene.HearSnapshot(scene.Tick, new Vector3(60, 50, 0), archetype: 3);
            scene.Run(1);
            Check(scene.Shown.Look.Archetype == 3 && scene.Shown.Motion.Position.Y < 51, "the newcomer is where it was said to be");
        }

        private static void ADespawnIsNotUndone(Scene scene)
        {
            scene.HearSpawn();
            scene.Hear(MapMessageKind.Despawn, new[] { Runner });
            scene.Run(1);
            scene.HearSnapshot();
            Check(scene.Map.Background.Count == 0, "a snapshot from the time of the despawn is skipped");
            scene.Run(60);
            scene.HearSnapshot();
            Check(scene.Map.Background.Count == 1, "a later one is not");
        }

        private static void AShortSnapshotIsRefused(Scene scene) =>
            Check(!scene.Map.Receive(28, Bytes("00008701000000ffffff7f0700" + new string('0', 28) + "0101"), 0), "it lacks entries");

        /// <summary>The runner goes round a circle of 15 m, so that every extrapolation is wrong.</summary>
        private static float AngleAt(int tick) => tick / 60f * Speed / 15;

        private static Vector3 PlaceAt(int tick) => new(50 + 15 * MathF.Cos(AngleAt(tick)), 50 + 15 * MathF.Sin(AngleAt(tick)), 0);

        private static byte HeadingAt(int tick, int steps) => (byte)(Math.Round((AngleAt(tick) / (2 * Math.PI) + 0.25) * steps) % steps);

        private static byte[] Fixed(long value, int size) => BitConverter.GetBytes(value).Take(size).ToArray();

        private sealed class Scene
        {
            public Scene()
            {
                Map = new MapClient((kind, _) =>
                {
                    Sent.Add(kind);
                    return SendResult.Ok;
                });
                Hear(MapMessageKind.Welcome, new byte[] { 1 }, new byte[18]);
                Run(1);
            }

            public MapClient Map { get; }
            public List<uint> Sent { get; } = new();
            public int Tick { get; private set; } = 2;
            /// <summary>It throws unless exactly one creature is shown.</summary>
            public Figure Shown => Map.Everybody.Single();

            public byte[] Motion
            {
                get
                {
                    Vector3 steps = PlaceAt(Tick) * 64;
                    byte[] rest = { HeadingAt(Tick, 256), Speed * 4, HeadingAt(Tick, 256) };
                    return Fixed((long)steps.X | (long)steps.Y << 20, 7).Concat(rest).ToArray();
                }
            }

            private double Now => Tick / 60.0;

            public void Hear(MapMessageKind kind, params byte[][] fields) =>
                Check(Map.Receive((uint)kind, fields.SelectMany(field => field).ToArray(), Now), $"{kind} is read");

            public void HearSnapshot() => HearSnapshot(Tick, PlaceAt(Tick));

            /// <summary>With one entry, every column is its least value.</summary>
            public void HearSnapshot(int tick, Vector3 at, byte archetype = 0)
            {
                int[] steps = { (int)(at.X * 4), (int)(at.Y * 4), 0, HeadingAt(tick, 64), Speed * 2, 6, 0 };
                byte[] columns = steps.SelectMany(least => new byte[] { (byte)(least | 0x80), (byte)(least >> 7), 0 }).ToArray();
                Hear(MapMessageKind.Snapshot, Fixed(tick, 2), new byte[] { Keep, 1, archetype, 0, 0, 1, Runner, 0 }, columns, new byte[] { 1, 1 });
            }

            public void HearSpawn() => Hear(MapMessageKind.Spawn, new[] { Runner }, Fixed(Tick, 4), Motion, new byte[] { 100, 0, 0, 0, 0, 0 });

            public void Run(int ticks, bool isSilent = false)
            {
                for (int left = ticks; left > 0; left--)
                {
                    Tick += 1;
                    if (!isSilent) Hear(MapMessageKind.Pong, Fixed((long)(Now * 10_000), 4), Fixed(Tick - 2, 4));
                    Map.Update(Now);
                }
            }
        }
    }
}
