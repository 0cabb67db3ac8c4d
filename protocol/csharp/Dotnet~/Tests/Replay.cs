#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using Fangate.Map;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>Plays what <c>fangate bench battle --record</c> wrote, checks it, and says how long the client took.</summary>
    internal static class Replay
    {
        public static void Run(string file)
        {
            static int Number(string text) => int.Parse(text, CultureInfo.InvariantCulture);
            ILookup<int, (uint Kind, byte[] Payload)> byTick = File.ReadLines(file).Select(line => line.Split(' '))
                .ToLookup(words => Number(words[0]), words => ((uint)Number(words[1]), Bytes(words[2])));
            (int first, int last) = (byTick.Min(tick => tick.Key), byTick.Max(tick => tick.Key));
            var map = new MapClient((_, _) => SendResult.Ok);
            var seconds = new List<(double Receiving, double Placing)>();
            for (int start = first; start + 60 <= last; start += 60)
            {
                var (receiving, placing) = (new Stopwatch(), new Stopwatch());
                for (int tick = start; tick < start + 60; tick++)
                {
                    receiving.Start();
                    foreach ((uint kind, byte[] payload) in byTick[tick]) Check(map.Receive(kind, payload, tick / 60.0) || kind >= 64, "each message is read");
                    receiving.Stop();
                    placing.Start();
                    map.Update(tick / 60.0);
                    placing.Stop();
                }
                Check(map.Everybody.Select(it => it.Id).Distinct().Count() == map.Everybody.Count(), "nobody is shown twice");
                seconds.Add((receiving.Elapsed.TotalMilliseconds, placing.Elapsed.TotalMilliseconds));
            }
            Check(map.Background.Count > 0, "the recording has a background");
            // The players arrive in the first half.
            var fight = seconds.Skip(seconds.Count / 2).ToList();
            double[] decoding = fight.Select(it => it.Receiving).OrderBy(it => it).ToArray();
            Console.WriteLine($"{map.Ghosts.Count} ghosts and {map.Background.Count} figures. A second is decoded in {decoding[decoding.Length / 2]:F1} ms " +
                $"(at most {decoding.Last():F1}), and a frame placed in {fight.Average(it => it.Placing) / 60:F2} ms");
        }
    }
}
