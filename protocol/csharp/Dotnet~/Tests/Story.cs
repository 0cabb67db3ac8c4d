#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Numerics;
using System.Threading;
using System.Threading.Tasks;
using Fangate.Map;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>One player's day, through a real gateway and the maps in this folder.</summary>
    internal sealed class Story
    {
        private readonly Stopwatch clock = Stopwatch.StartNew();
        private readonly string user = Guid.NewGuid().ToString("N");
        private readonly List<ClientEvent> events = new();
        private readonly string binary;
        private readonly string folder;
        private readonly int port;
        private readonly bool isNative;

        public Story(string binary, string folder, string port, bool isNative)
        {
            this.binary = binary;
            this.folder = folder;
            this.port = int.Parse(port, CultureInfo.InvariantCulture);
            this.isNative = isNative;
        }

        private double Now => clock.Elapsed.TotalSeconds;

        public void Run()
        {
            var relay = new Relay(port);
            int asked = 0;
            Task<string> GetToken() => (asked += 1) switch
            {
                1 => throw new IOException("the login service is down"),
                2 => Task.FromResult("<html>502</html>"),
                _ => Task.FromResult(Token()),
            };
            using (var client = new Client(Options(relay.Port, GetToken)))
            {
                var map = new MapClient(client);
                Await(client, map, "it enters", () => map.Catalog != null && map.Own != null);
                Expect(ClientEventType.Reconnecting, ClientEventType.Reconnecting, ClientEventType.Connected);
                Check(map.Own!.Name == user && map.Catalog!["map"].Text == "yard", "it is itself, in the yard");
                Check(client.Send("nowhere", 1, default) == SendResult.UnknownRoute, "an unknown route is refused");
                Check(client.Send("world", 1, new byte[1 << 20]) == SendResult.TooLarge, "a long payload is refused");
                Fight(client, map);
                Resume(client, map, relay);
                Walk(client, map, new Vector3(20, 10, 0), () => map.Catalog?["map"].Text == "cellar" && map.Own != null);
                Expect(ClientEventType.Transferred);
                Command("ctl", $"kick {user} --detail enough");
                Await(client, map, "it is kicked", () => events.Count > 0);
                Check(events[0].Reason == Reason.Kicked && events[0].Detail == "enough" && map.Ghosts.Count == 0, "it knows why");
                Expect(ClientEventType.Closed);
            }
            Leave();
            Console.WriteLine($"ok: the story over {(isNative ? "Noise" : "WebSocket and TLS")}");
        }

        private void Fight(Client client, MapClient map)
        {
            int archetype = map.Catalog!["creatures"].IndexOf("post");
            Await(client, map, "it sees the post", () => map.Ghosts.Any(it => it.Archetype == archetype));
            Ghost post = map.Ghosts.First(it => it.Archetype == archetype);
            Walk(client, map, new Vector3(12, 10, 0), () => map.Motion.Position.X > 11.9);
            bool hasHit = false;
            map.Heard += it => hasHit |= it.Kind == MapMessageKind.Hurt && it.Id == post.Id && it.Source == map.Own!.Id;
            int spin = map.Catalog["skills"].IndexOf("spin");
            Await(client, map, "it hits the post", () =>
            {
                if (Now >= map.ReadyAt(spin)) map.Cast(spin, Vector3.UnitX);
                return hasHit;
            });
        }

        /// <summary>Each padded ping must bring one pong, in order. Together they are more than one window.</summary>
        private void Resume(Client client, MapClient map, Relay relay)
        {
            const uint First = 0xf000_0000;
            var nonces = new List<uint>();
            map.Heard += it =>
            {
                if (it.Kind == MapMessageKind.Pong && it.Nonce >= First) nonces.Add(it.Nonce);
            };
            uint[] sent = Enumerable.Range(0, 200).Select(index => First + (uint)index).ToArray();
            foreach (uint nonce in sent)
            {
                if (nonce == First + 10) relay.Cut();
                Check(client.Send("world", 5, BitConverter.GetBytes(nonce).Concat(new byte[1000]).ToArray()) == SendResult.Ok, "it sends");
            }
            Await(client, map, "every pong comes", () => nonces.Count >= sent.Length);
            Same(nonces, sent);
            Expect(ClientEventType.Interrupted, ClientEventType.Resumed);
        }

        /// <summary>Without the relay a native client gets the lane. A close ends the session at once.</summary>
        private void Leave()
        {
            using var client = new Client(Options(port, () => Task.FromResult(Token())));
            var map = new MapClient(client);
            string carrier = isNative ? "udp" : "tcp";
            Await(client, map, $"it is carried by {carrier}", () => map.Own != null && Listing()[0]["carrier"].Text == carrier);
            Check(client.Close(TimeSpan.FromSeconds(30)), "all is sent");
            Await(client, map, "the gateway lets it go", () => Listing().Items.Count == 0);
        }

        private void Walk(Client client, MapClient map, Vector3 goal, Func<bool> isDone)
        {
            double steppedAt = Now;
            Await(client, map, $"it walks to {goal}", () =>
            {
                Vector3 way = goal - map.Motion.Position;
                float step = Math.Min(0.9f * map.SpeedLimit * (float)(Now - steppedAt), way.Length());
                steppedAt = Now;
                if (isDone()) return true;
                if (step > 0) map.Motion = new Motion { Position = map.Motion.Position + step * Vector3.Normalize(way), Speed = 5 };
                return false;
            });
        }

        private void Await(Client client, MapClient map, string claim, Func<bool> holds)
        {
            for (double deadline = Now + 25; !holds(); Thread.Sleep(16))
            {
                Check(Now < deadline, $"{claim}; it heard {string.Join(", ", events.Select(it => $"{it.Type} {it.Reason} {it.Detail}"))}");
                while (client.Poll(out ClientEvent next))
                {
                    if (next.Type != ClientEventType.Message) events.Add(next);
                    map.Handle(next, Now);
                }
                map.Update(Now);
            }
        }

        private void Expect(params ClientEventType[] types)
        {
            Same(events.Select(it => it.Type).Where(it => it != ClientEventType.RouteUp), types);
            events.Clear();
        }

        private ClientOptions Options(int through, Func<Task<string>> getToken) => new()
        {
            Gateways = new[] { isNative ? $"127.0.0.1:{through}" : $"wss://localhost:{through}" },
            PublicKey = isNative ? File.ReadAllText($"{folder}/gateway.pub") : null,
            GetToken = getToken,
            MinBackoff = TimeSpan.FromMilliseconds(10),
        };

        private string Token() => Command("token", $"--user {user} --route world=yard");

        private JsonValue Listing() => JsonValue.Parse(Command("ctl", $"--json clients {user}"))!;

        private string Command(string command, string flags)
        {
            var start = new ProcessStartInfo(binary, $"{command} --config {folder}/gateway.toml {flags}") { RedirectStandardOutput = true, UseShellExecute = false };
            using Process process = Process.Start(start);
            return process.StandardOutput.ReadToEnd();
        }
    }
}
