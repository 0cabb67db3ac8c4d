#nullable enable
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Fangate.Tests
{
    /// <summary>The C# client, behind the commands that protocol/client/tests/scenarios/player.rs describes.</summary>
    internal static class Player
    {
        private const string Token = "a.b.c";
        private const int FrameMs = 10;

        public static void Serve(string transport)
        {
            using var lines = new BlockingCollection<string>();
            InBackground(() =>
            {
                while (Console.ReadLine() is string line) lines.Add(line);
                lines.CompleteAdding();
            });
            Console.WriteLine(transport);
            var clients = new Dictionary<string, Client>();
            while (!lines.IsCompleted)
            {
                if (lines.TryTake(out string line, FrameMs)) Obey(line.Split(' '), clients, isNative: transport == "noise");
                foreach ((string number, Client client) in clients)
                {
                    while (client.Poll(out ClientEvent next)) Console.WriteLine($"{number} {Describe(next)}");
                }
            }
        }

        private static void Obey(string[] words, Dictionary<string, Client> clients, bool isNative)
        {
            string number = words[0];
            if (words[1] == "start")
            {
                int attempts = Number(words[5]);
                clients[number] = new Client(new ClientOptions
                {
                    Gateways = words[2].Split(','),
                    PublicKey = isNative ? words[3] : null,
                    Token = words[4] == "fixed" ? Token : null,
                    GetToken = words[4] == "fixed" ? null : TokenFunction(words[4]),
                    TokenTimeout = TimeSpan.FromMilliseconds(words[4] == "slow" ? 200 : 15_000),
                    MinBackoff = TimeSpan.FromMilliseconds(50),
                    MaxAttempts = attempts == 0 ? int.MaxValue : attempts,
                });
            }
            else if (words[1] == "send")
            {
                SendResult result = clients[number].Send(words[2], (uint)Number(words[3]), new byte[Number(words[4])]);
                Console.WriteLine($"{number} send {SnakeCase(result)}");
            }
            else if (clients.Remove(number, out Client? leaving))
            {
                InBackground(() => leaving.Close(TimeSpan.FromSeconds(10)));
            }
        }

        private static Func<Task<string>> TokenFunction(string kind)
        {
            int calls = 0;
            return async () =>
            {
                calls += 1;
                if (kind == "failing" && calls == 1) throw new IOException("the login service is down");
                if (kind == "slow") await Task.Delay(600);
                return kind == "garbled" && calls == 1 ? "<h1>502</h1>" : Token;
            };
        }

        private static string Describe(ClientEvent next)
        {
            if (next.Type == ClientEventType.Message) return $"message {next.Kind}";
            return next.Reason == Reason.None ? SnakeCase(next.Type) : $"{SnakeCase(next.Type)} {(int)next.Reason}";
        }

        private static string SnakeCase(Enum value) => Regex.Replace(value.ToString(), "(?<=.)[A-Z]", "_$0").ToLowerInvariant();

        private static int Number(string word) => int.Parse(word, CultureInfo.InvariantCulture);

        private static void InBackground(Action work) => new Thread(() => work()) { IsBackground = true }.Start();
    }
}
