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
    /// <summary>The map client's part in fair combat, against a map of the test's on virtual time.</summary>
    internal static class MapCombatTests
    {
        private const byte Move = 1, Cast = 2, Ping = 5, GetCatalog = 6, Echo = 13, WatchDoors = 15, WatchCatalog = 60;
        private const byte Swing = 0, Roll = 1, Arrow = 2, LeapBack = 3;
        private const byte Own = 1, Ogre = 2, FarOgre = 3, Ally = 4;
        private const string NewKeys = "'max_rewind': 24, 'terrain': { 'doors': [{ 'open': false }, { 'open': true }] },";
        private const string Content = @"
            'factions': [{ 'enemies': [1] }, { 'enemies': [0] }],
            'creatures': [{ 'kind': 'player', 'health': 100 }],
            'skills': [
                { 'cooldown': 60, 'reach': 3, 'times': [{ 'at': 30 }] },
                { 'cooldown': 60, 'times': [{ 'at': 24 }], 'dash': { 'distance': 5, 'ticks': 24 }, 'interrupts': true },
                { 'ammo': 1, 'times': [{ 'at': 1 }] },
                { 'cooldown': 60, 'times': [{ 'at': 24 }], 'dash': { 'distance': -2, 'ticks': 24 } }]";

        public static void Run()
        {
            Action<Scene>[] tests =
            {
                ACastCarriesItsTicks, APongIsEchoed, ALongPathShortensTheDrawingDelay, TheTickOfABlowIsReported,
                AlliesAndThoseFarOffCauseNoReport, AShotIsReportedWhileItIsNear, TheOwnSkillStartsOnceAndAtOnce,
                ACooldownIsNoLongerForALongRoundTrip, OnlyAnInterruptStartsDuringAnotherSkill, AmmunitionIsSpentAtOnce,
                ARefusalTakesTheSkillBack, TwoRefusalsLeaveNoSkill, ADashCoversItsDistance, ADashCanGoBackwards,
                ADashIsReportedAtBothEnds, ACorrectionStopsADash, ADeathEndsTheSkill, DoorsAreAskedFor, DoorsFollowTheMap,
                TheRulesGreatestHealthCounts, ACancelledSkillEnds, ACancellingLeavesALaterSkill,
            };
            foreach (Action<Scene> test in tests) test(new Scene(NewKeys));
            AReloadedCatalogReplacesTheFirst(new Scene("'reloads': true," + NewKeys));
            AnOlderMapIsSentNothingNew(new Scene(""));
            Console.WriteLine("ok: the map client's part in fair combat");
        }

        private static void ACastCarriesItsTicks(Scene scene)
        {
            scene.Use(Swing);
            Same(scene.Payloads(Cast).Single().Skip(13), Bytes("6600005b0000"));
        }

        private static void ACancelledSkillEnds(Scene scene)
        {
            scene.Use(Roll);
            foreach (byte id in new[] { Own, Ogre })
            {
                scene.HearCasting(id, Roll);
                scene.Hear(MapMessageKind.CastCancelled, new byte[] { id, 102, 0 });
                Check(scene.Map.Find(id)!.Cast == null, "the skill is over");
            }
            Check(scene.Map.TakeDashStep(scene.Now) == null, "the dash is over");
        }

        private static void ACancellingLeavesALaterSkill(Scene scene)
        {
            scene.Use(Swing);
            scene.HearCasting(Own, Swing);
            scene.Use(Roll);
            scene.Hear(MapMessageKind.CastCancelled, new byte[] { Own, 102, 0 });
            Check(scene.Map.Own!.Cast?.Skill == Roll, "the later skill goes on");
            scene.Hear(MapMessageKind.Refused, new byte[] { Cast, 4 });
            Check(scene.Map.Own.Cast == null, "its refusal does not bring back the cancelled one");
        }

        private static void APongIsEchoed(Scene scene)
        {
            scene.HearPong(0.05);
            Same(scene.Payloads(Echo).Single(), Bytes("64000000"));
        }

        private static void AnOlderMapIsSentNothingNew(Scene scene)
        {
            scene.HearPong(0.05);
            scene.Use(Swing);
            Same(scene.Sent.Select(it => ((int)it.Kind, it.Payload.Length)), (GetCatalog, 0), (Move, 25), (Ping, 4), (Cast, 13));
        }

        private static void ALongPathShortensTheDrawingDelay(Scene scene)
        {
            scene.HearPong(0.225);
            scene.Run(120);
            Check(Math.Abs(scene.Map.NewestTickAt(scene.Now) - scene.Map.DrawnTickAt(scene.Now) - 8.5) < 0.05, "the limit covers the delay");
        }

        private static void TheTickOfABlowIsReported(Scene scene)
        {
            scene.HearCasting(Ogre, Swing);
            Same(scene.Run(90), 132);
        }

        private static void AlliesAndThoseFarOffCauseNoReport(Scene scene)
        {
            scene.HearCasting(FarOgre, Swing);
            scene.HearCasting(Ally, Swing);
            Same(scene.Run(90));
        }

        private static void AShotIsReportedWhileItIsNear(Scene scene)
        {
            scene.Hear(MapMessageKind.Shot, new byte[] { FarOgre, 1, 102, 0, Arrow }, Floats(39.5f, 10, 1, -60, 0, 0, 45));
            Same(scene.Run(90), 127, 128, 129, 130, 131, 132, 133, 134, 135, 136);
        }

        private static void TheOwnSkillStartsOnceAndAtOnce(Scene scene)
        {
            scene.Use(Swing);
            scene.Run(12);
            scene.HearCasting(Own, Swing);
            Check(Math.Round(scene.Map.Own!.Cast!.Value.Tick) == 102, "it counts from the key press");
        }

        private static void ACooldownIsNoLongerForALongRoundTrip(Scene scene)
        {
            scene.HearPong(0.2);
            scene.Use(Swing);
            scene.Run(12);
            scene.HearCasting(Own, Swing);
            scene.Hear(MapMessageKind.Vitals, Floats(6), new byte[] { 1, 1, Swing, 60 });
            Check(Math.Round(scene.Map.ReadyAt(Swing) * 60) == 164, "the cooldown counts from the key press");
        }

        private static void OnlyAnInterruptStartsDuringAnotherSkill(Scene scene)
        {
            scene.Use(Swing);
            Check(!scene.Map.CanCast(Arrow, scene.Now) && scene.Map.CanCast(Roll, scene.Now), "only the roll can start");
        }

        private static void AmmunitionIsSpentAtOnce(Scene scene)
        {
            scene.Use(Arrow);
            scene.Run(10);
            Check(!scene.Map.CanCast(Arrow, scene.Now), "the one arrow is gone");
        }

        private static void ARefusalTakesTheSkillBack(Scene scene)
        {
            scene.Use(Swing);
            scene.Use(Roll);
            scene.HearCasting(Own, Swing);
            scene.Hear(MapMessageKind.Refused, Bytes("0203"));
            MapClient map = scene.Map;
            Check(map.Own!.Cast?.Skill == Swing && map.CanCast(Roll, scene.Now) && map.TakeDashStep(scene.Now) == null, "the roll never was");
        }

        private static void TwoRefusalsLeaveNoSkill(Scene scene)
        {
            scene.Use(Swing);
            scene.Use(Roll);
            scene.Hear(MapMessageKind.Refused, Bytes("0204"));
            scene.Hear(MapMessageKind.Refused, Bytes("0204"));
            Check(scene.Map.Own!.Cast == null, "neither skill runs");
        }

        private static void ADashCoversItsDistance(Scene scene)
        {
            scene.Use(Roll);
            scene.Run(30);
            Check(Math.Abs(scene.Map.Motion.Position.X - 15) < 0.01, "it has rolled 5 m");
        }

        private static void ADashCanGoBackwards(Scene scene)
        {
            scene.Use(LeapBack);
            scene.Run(30);
            Check(Math.Abs(scene.Map.Motion.Position.X - 8) < 0.01, "it has leapt back 2 m");
        }

        private static void ADashIsReportedAtBothEnds(Scene scene)
        {
            scene.Use(Roll);
            int[] ticks = scene.Run(40);
            Same(new[] { ticks[0], ticks[^1] }, 103, 126);
        }

        private static void ACorrectionStopsADash(Scene scene)
        {
            scene.Use(Roll);
            scene.Hear(MapMessageKind.Corrected, Bytes("01"), Floats(9, 10, 0));
            scene.Run(30);
            Check(scene.Map.Motion.Position.X == 9, "it stays where the map put it");
        }

        private static void ADeathEndsTheSkill(Scene scene)
        {
            scene.Use(Roll);
            scene.Hear(MapMessageKind.Changed, Bytes("0101000001000000"));
            Check(scene.Map.Own!.Cast == null && scene.Map.TakeDashStep(scene.Now) == null, "a corpse does not roll");
        }

        private static void DoorsAreAskedFor(Scene scene) => Check(scene.Payloads(WatchDoors).Count() == 1, "it asks once");

        private static void DoorsFollowTheMap(Scene scene)
        {
            Same(Enumerable.Range(0, 2).Select(scene.Map.IsDoorOpen), false, true);
            scene.Hear(MapMessageKind.Doors, Bytes("00000101"));
            Same(Enumerable.Range(0, 2).Select(scene.Map.IsDoorOpen), true, false);
        }

        private static void AReloadedCatalogReplacesTheFirst(Scene scene)
        {
            scene.Hear(MapMessageKind.Doors, Bytes("00000101"));
            scene.HearCatalog("'reloads': true," + NewKeys + Content.Replace("'health': 100", "'health': 150"));
            Check(scene.Map.MaxHealthOf(scene.Map.Own!) == 150, "the new number counts");
            Check(scene.Map.IsDoorOpen(0), "the door stays open");
            Check(scene.Payloads(WatchCatalog).Count() == 1, "it asks once");
        }

        private static void TheRulesGreatestHealthCounts(Scene scene)
        {
            scene.Hear(MapMessageKind.Changed, Bytes("020100000001000078"));
            Same(new uint[] { Own, Ogre }.Select(id => scene.Map.MaxHealthOf(scene.Map.Find(id)!)), 100u, 120u);
        }

        private static byte[] Floats(params float[] values) => values.SelectMany(BitConverter.GetBytes).ToArray();

        /// <summary>A player at (10, 10) with one arrow. It draws a frame in each tick.</summary>
        private sealed class Scene
        {
            private int newestTick = 102;

            public Scene(string furtherKeys)
            {
                Map = new MapClient((kind, payload) =>
                {
                    Sent.Add((kind, payload.ToArray()));
                    return SendResult.Ok;
                });
                Hear(MapMessageKind.Welcome, Bytes("016400000000"), Floats(10, 10, 0), Bytes("00"));
                Spawn(Own, x: 10, faction: 0);
                Spawn(Ogre, x: 12, faction: 1);
                Spawn(FarOgre, x: 40, faction: 1);
                Spawn(Ally, x: 11, faction: 0);
                Hear(MapMessageKind.Vitals, Floats(6), Bytes("0100"));
                HearCatalog(furtherKeys + Content);
                Map.Update(Now);
            }

            public MapClient Map { get; }
            public List<(uint Kind, byte[] Payload)> Sent { get; } = new();
            /// <summary>The small addition keeps rounding from putting a frame just before its tick.</summary>
            public double Now => newestTick * (1 + 1e-9) / 60;

            public IEnumerable<byte[]> Payloads(uint kind) => Sent.Where(it => it.Kind == kind).Select(it => it.Payload);

            public void Hear(MapMessageKind kind, params byte[][] fields) =>
                Check(Map.Receive((uint)kind, fields.SelectMany(field => field).ToArray(), Now), $"{kind} is read");

            public void HearCatalog(string keys)
            {
                byte[] text = Encoding.UTF8.GetBytes(("{" + keys + "}").Replace('\'', '"'));
                Hear(MapMessageKind.Catalog, new byte[] { 1, (byte)(text.Length | 0x80), (byte)(text.Length >> 7) }, text);
            }

            public void HearCasting(byte id, byte skill) =>
                Hear(MapMessageKind.Casting, new byte[] { id, 1, (byte)newestTick, 0, skill }, Floats(1, 0, 0));

            public void HearPong(double roundTrip) =>
                Hear(MapMessageKind.Pong, BitConverter.GetBytes((int)((Now - roundTrip) * 10_000)), BitConverter.GetBytes(newestTick - 2));

            public void Use(byte skill) => Map.Cast(skill, Vector3.UnitX, Now);

            /// <summary>Gives the ticks of the moves that were sent meanwhile.</summary>
            public int[] Run(int ticks)
            {
                Sent.Clear();
                for (int left = ticks; left > 0; left--)
                {
                    newestTick += 1;
                    if (Map.TakeDashStep(Now) is DashStep step)
                    {
                        Vector3 way = step.Metres * MathF.Cos(step.Heading) * Vector3.UnitX;
                        Map.Motion = new Motion { Position = Map.Motion.Position + way, Speed = step.Speed };
                    }
                    Map.Update(Now);
                }
                return Payloads(Move).Select(payload => (int)BitConverter.ToUInt16(payload, 25)).ToArray();
            }

            private void Spawn(byte id, long x, byte faction)
            {
                byte[] place = BitConverter.GetBytes(x * 64 + (640 << 20));
                Hear(MapMessageKind.Spawn, new byte[] { id, 100, 0, 0, 0 }, place, new byte[] { 0, 0, 100, 0, faction, 0, 0, 0 });
            }
        }
    }
}
