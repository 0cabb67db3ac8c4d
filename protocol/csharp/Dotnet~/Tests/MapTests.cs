#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Numerics;
using Fangate.Map;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>The map's client side, without a server.</summary>
    internal static class MapTests
    {
        public static void Run(string vectorFile)
        {
            string[][] vectors = File.ReadLines(vectorFile).Where(line => line[0] != '#').Select(line => line.Split(' ')).ToArray();
            Check(vectors.Length > 20, "the vectors are there");
            byte[] Payload(string kind) => Bytes(vectors.First(vector => vector[0] == kind)[1]);
            foreach (string[] vector in vectors)
            {
                uint kind = uint.Parse(vector[0], CultureInfo.InvariantCulture);
                if (ShortForms.IsShort(kind)) CheckShortForm(kind, Bytes(vector[1]), vector.Skip(2).ToArray(), Payload("18"));
                else CheckVector(kind, Bytes(vector[1]), vector.Skip(2).ToArray());
            }
            AGhostStaysSmoothAsItsRateChanges();
            MovesAreReportedTenTimesASecond(Payload("16"), Payload("21"));
            TheSelectionLastsUntilAWelcome(Payload("26"), Payload("16"));
            JsonIsReadOrRefused();
            Console.WriteLine("ok: the map's client side");
        }

        private static void CheckVector(uint kind, byte[] payload, string[] values)
        {
            if (kind < 16)
            {
                Same(Encode(kind, values), payload);
                return;
            }
            var message = new MapMessage();
            Check(message.Read(kind, payload), $"kind {kind} is read");
            Same(Flatten(Fields(message)), values);
            Check(!message.Read(kind, payload.AsSpan(0, payload.Length - 1)), $"kind {kind} is refused when cut off");
        }

        private static void CheckShortForm(uint kind, byte[] payload, string[] values, byte[] spawn)
        {
            var map = new MapClient((_, _) => SendResult.Ok);
            map.Receive(18, spawn, 0);
            var heard = new List<string>();
            map.Heard += message => heard.AddRange(Flatten(Fields(message)));
            Check(!map.Receive(kind, payload.AsSpan(0, 5), 0), $"kind {kind} is refused when cut off");
            map.Receive(kind, payload, 0);
            Same(heard, values);
        }

        private static byte[] Encode(uint kind, string[] values)
        {
            byte[] sent = { 0xff };
            var requests = new MapRequests((sentKind, payload) =>
            {
                if (sentKind == kind) sent = payload.ToArray();
                return SendResult.Ok;
            });
            float At(int index) => float.Parse(values[index], CultureInfo.InvariantCulture);
            Vector3 Vector() => new(At(1), At(2), At(3));
            _ = kind switch
            {
                1 => requests.Move((byte)At(0), new Motion { Position = Vector(), Heading = At(4), Speed = At(5), Facing = At(6) }, values.Length > 7 ? At(7) : null),
                2 => requests.Cast((int)At(0), Vector(), values.Length > 4 ? (At(4), At(5)) : null),
                3 => requests.Say(values[0]),
                4 => requests.Use((Usage)At(0)),
                5 => requests.Ping((uint)At(0)),
                6 => requests.GetCatalog(),
                8 => requests.SwitchCharacter(),
                9 => requests.ChooseCharacter(values[0]),
                10 => requests.CreateCharacter(values[0], values[1], new[] { (byte)At(2), (byte)At(3) }),
                11 => requests.RenameCharacter(values[0], values[1]),
                12 => requests.DeleteCharacter(values[0]),
                13 => requests.Echo((uint)At(0)),
                14 => requests.AcceptBackground(),
                _ => requests.WatchDoors(),
            };
            return sent;
        }

        private static object[] Fields(MapMessage m)
        {
            object[] start = { m.Id, m.Sequence, m.Tick };
            return m.Kind switch
            {
                MapMessageKind.Welcome => new object[] { m.Id, m.Tick, m.Epoch, m.Position, m.Text },
                MapMessageKind.Catalog => new object[] { m.IsLast, m.Data.ToArray() },
                MapMessageKind.Spawn => new object[] { m.Id, m.Tick, m.Sequence, m.Archetype, m.Motion, m.Health, m.Condition, m.Text, m.Data.ToArray(), m.MaxHealth },
                MapMessageKind.Despawn => new object[] { m.Id },
                MapMessageKind.Moved => new object[] { m.Id, m.Tick, m.Motion },
                MapMessageKind.Corrected => new object[] { m.Epoch, m.Position },
                MapMessageKind.Vitals => new object[] { m.SpeedLimit, m.Ammo, m.Cooldowns.Select(it => new object[] { it.Skill, it.Ticks }) },
                MapMessageKind.Refused => new object[] { m.RefusedKind, m.Refusal },
                MapMessageKind.Pong => new object[] { m.Nonce, m.Tick },
                MapMessageKind.Snapshot => new object[] { m.Tick, m.Keep, m.Entries },
                MapMessageKind.Demoted => new object[] { m.Id, m.Keep },
                MapMessageKind.CastCancelled => new object[] { m.Id, m.Tick },
                MapMessageKind.Characters => new object[] { m.Selection!.Limit, m.Selection.Classes, m.Selection.Characters },
                MapMessageKind.SelectionRefused => new object[] { m.RefusedKind, m.Refusal, m.Text },
                MapMessageKind.Doors => new object[] { m.Tick, m.Data.ToArray() },
                MapMessageKind.Casting => new object[] { start, m.Skill, m.Direction },
                MapMessageKind.Hurt => new object[] { start, m.Amount, m.Health, m.Source },
                MapMessageKind.Healed => new object[] { start, m.Amount, m.Health },
                MapMessageKind.Changed => new object[] { start, m.Condition, m.MaxHealth },
                MapMessageKind.Shot => new object[] { start, m.Skill, m.Position, m.Direction, m.Range },
                MapMessageKind.Public => new object[] { start, m.Data.ToArray() },
                _ => new object[] { start, m.Text },
            };
        }

        private static IEnumerable<string> Flatten(object value) => value switch
        {
            string text => new[] { text },
            Vector3 v => Flatten(new[] { v.X, v.Y, v.Z }),
            Motion m => Flatten(new object[] { m.Position, m.Heading, m.Speed, m.Facing }),
            Condition c => Flatten(new object[] { c.IsDead, c.IsIdle, c.Faction, c.Partner, c.Statuses }),
            Figure f => Flatten(new object[] { f.Id, f.Motion.Position, f.Motion.Heading, f.Motion.Speed, f.HealthShare, f.Look }),
            Look l => Flatten(new object[] { l.Archetype, l.Faction, l.IsDead, l.IsIdle }),
            CharacterSummary c => Flatten(new object[] { c.Id, c.Name, c.Class, c.Map, c.Preview.ToArray() }),
            IEnumerable items => items.Cast<object>().SelectMany(Flatten),
            _ => new[] { (Math.Round(Convert.ToDouble(value, CultureInfo.InvariantCulture), 3) + 0.0).ToString("0.###", CultureInfo.InvariantCulture) },
        };

        private static void TheSelectionLastsUntilAWelcome(byte[] characters, byte[] welcome)
        {
            var map = new MapClient((_, _) => SendResult.Ok);
            map.Receive(26, characters, 0);
            Check(map.Selection?.Characters[1].Name == "Rex", "the client has the list");
            map.Receive(16, welcome, 0);
            Check(map.Selection == null, "a welcome ends the selection");
        }

        private static void AGhostStaysSmoothAsItsRateChanges()
        {
            static Motion Runner(int tick)
            {
                float angle = tick / 60f * 6 / 5;
                return new Motion { Position = 5 * new Vector3(MathF.Cos(angle), MathF.Sin(angle), 0), Heading = angle + MathF.PI / 2, Speed = 6 };
            }
            var ghost = new Ghost(new MapMessage { Motion = Runner(0) }, 0);
            for (int tick = 1; tick <= 600; tick++)
            {
                if (tick % (tick is > 120 and < 480 ? 12 : 6) == 0) ghost.Report(tick, Runner(tick));
                Vector3 before = ghost.Motion.Position;
                ghost.Place(tick - 9, 15);
                if (tick <= 9) continue;
                Check(60 * Vector3.Distance(before, ghost.Motion.Position) is > 3 and < 9, $"it neither stalls nor jumps in tick {tick}");
                Check(Vector3.Distance(ghost.Motion.Position, Runner(tick - 9).Position) < 1, $"it is near in tick {tick}");
            }
        }

        private static void MovesAreReportedTenTimesASecond(byte[] welcome, byte[] corrected)
        {
            var epochs = new List<int>();
            var map = new MapClient((kind, payload) =>
            {
                if (kind == 1) epochs.Add(payload.ToArray()[0]);
                return SendResult.Ok;
            });
            map.Receive(16, welcome, 1);
            for (int frame = 0; frame < 1200; frame++)
            {
                if (frame < 600) map.Motion = new Motion { Position = new Vector3(frame, 0, 0), Speed = 5 };
                map.Update(1 + frame / 60.0);
            }
            Check(epochs.Count is >= 100 and <= 102 && epochs.All(it => it == 3), "10 s of running and 10 of rest are 100 reports");
            map.Receive(21, corrected, 21);
            map.Update(21);
            Check(epochs[^1] == 4 && map.Motion.Position.X == 100, "a correction moves the player and changes the epoch");
        }

        private static void JsonIsReadOrRefused()
        {
            JsonValue parsed = JsonValue.Parse(@"{""a"": [1e2, -0.5, null, true, [], {}], ""b"": ""\""\u00e9\n\\""}")!;
            Check(parsed["a"][0].Number == 100 && parsed["a"][1].Number == -0.5 && parsed["a"][3].IsTrue, "an array is read");
            Check(parsed["b"].Text == "\"é\n\\" && parsed["c"]["d"][7].IsNull, "escapes are read, and what is absent is null");
            foreach (string text in new[] { "", "[1", "[1 2]", "{1:2}", "\"", "{}{}", "nope", new string('[', 100_000) })
            {
                Check(JsonValue.Parse(text) == null, "rubbish is refused");
            }
        }
    }
}
