#nullable enable
using System;
using System.Buffers.Binary;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;
using Market;

namespace Fangate.Typed
{
    /// <summary>The time that a game's thread spends on a search and its answer, typed and packed by hand.</summary>
    internal static class Measure
    {
        private const uint RawKind = 100;
        private const int PerBatch = 200;
        private const int Batches = 100;
        /// <summary>Long enough for a batch's answers to arrive, so that no waiting is timed.</summary>
        private const int PauseMs = 40;

        public static void Run(Client client)
        {
            foreach (uint lots in new uint[] { 1, 20 })
            {
                var raw = new List<double>();
                var typed = new List<double>();
                for (int batch = 0; batch < Batches; batch++)
                {
                    raw.Add(Nanoseconds(client, lots, isTyped: false));
                    typed.Add(Nanoseconds(client, lots, isTyped: true));
                }
                Console.WriteLine($"C#, {lots} lots: raw {Median(raw):F0} ns, typed {Median(typed):F0} ns, ratio {Median(typed) / Median(raw):F2}");
            }
        }

        private static double Median(List<double> values)
        {
            values.Sort();
            return values[values.Count / 2];
        }

        private static double Nanoseconds(Client client, uint lots, bool isTyped)
        {
            var clock = Stopwatch.StartNew();
            for (int sent = 0; sent < PerBatch; sent++)
            {
                SendResult result = isTyped
                    ? client.Send(new Request.Search { Item = "potion", Lots = lots, Price = 1200 })
                    : SendByHand(client, "potion", lots, 1200);
                Program.Check(result == SendResult.Ok, "it sends");
            }
            for (int left = PerBatch; left > 0;)
            {
                clock.Stop();
                Thread.Sleep(PauseMs);
                clock.Start();
                while (client.Poll(out ClientEvent next))
                {
                    Program.Check(next.Type != ClientEventType.Closed, "it stays connected");
                    List<Lot>? found = next.TryRead(out Notice notice) ? ((Notice.Lots)notice).Value
                        : next.Kind == RawKind ? ReadByHand(next.Payload) : null;
                    if (found == null) continue;
                    Program.Check(found.Count == lots && found[0] is { Item: "potion", Price: 1200 }, "the lots are right");
                    left--;
                }
            }
            return clock.Elapsed.TotalMilliseconds * 1e6 / PerBatch;
        }

        private static SendResult SendByHand(Client client, string item, uint lots, ulong price)
        {
            Span<byte> payload = stackalloc byte[64];
            int length = Encoding.UTF8.GetBytes(item, payload[1..]);
            payload[0] = (byte)length;
            BinaryPrimitives.WriteUInt32LittleEndian(payload[(1 + length)..], lots);
            BinaryPrimitives.WriteUInt64LittleEndian(payload[(5 + length)..], price);
            return client.Send("world", RawKind, payload[..(13 + length)]);
        }

        /// <summary>Reads the client's own array, which is the fastest way on Mono.</summary>
        private static List<Lot> ReadByHand(ReadOnlyMemory<byte> payload)
        {
            Program.Check(MemoryMarshal.TryGetArray(payload, out ArraySegment<byte> segment), "a payload is part of an array");
            byte[] bytes = segment.Array;
            var lots = new List<Lot>();
            for (int at = segment.Offset; at < segment.Offset + segment.Count;)
            {
                int end = at + 9 + bytes[at + 8];
                lots.Add(new Lot
                {
                    Number = BitConverter.ToUInt64(bytes, at),
                    Item = Encoding.UTF8.GetString(bytes, at + 9, bytes[at + 8]),
                    Count = BitConverter.ToUInt32(bytes, end),
                    Price = BitConverter.ToUInt64(bytes, end + 4),
                });
                at = end + 12;
            }
            return lots;
        }
    }
}
