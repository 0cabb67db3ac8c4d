#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Fangate.Map;
using Fangate.WebSockets;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>The managed session, on a socket in memory and a clock of the test's.</summary>
    internal static class SessionTests
    {
        /// <summary>A welcome for ann with resumes and the route world, and a session with a window of 16,384 bytes.</summary>
        private static readonly byte[] Login = Welcome();

        public static void Run()
        {
            AReplayGivesNoMessageTwice();
            MessagesLeaveNoGarbage();
            NoBytesThrow();
            Console.WriteLine("ok: the session");
        }

        private static byte[] Welcome()
        {
            var frames = new ByteQueue();
            Frame.Write(frames, Frame.Greeting, new long[] { 2, 5000, 30_000, 65_536 }, Bytes("03616e6e0105776f726c6401"));
            Frame.Write(frames, Frame.Session, new long[] { 0, 16_384, 1, 7, 30_000, 0 });
            return frames.Span.ToArray();
        }

        private static Session Start(List<MemorySocket> sockets)
        {
            ISocket Dial(string url)
            {
                sockets.Add(new MemorySocket());
                sockets[^1].Input.Add(Login);
                return sockets[^1];
            }
            string[] gateways = { "ws://one" };
            return new Session(gateways, "a.b.c", new ClientOptions(), Dial, new Random(1), 0);
        }

        private static void AReplayGivesNoMessageTwice()
        {
            var sockets = new List<MemorySocket>();
            Session session = Start(sockets);
            // The connection falls silent in the middle of the second message.
            sockets[0].Input.Add(Bytes("0204010204"));
            for (double now = 0; sockets.Count < 2; now += 100)
            {
                Check(now < 5000, "the silence is noticed");
                session.Advance(now);
            }
            sockets[1].Input.Add(Bytes("020401020402"));
            session.Advance(5000);
            var heard = new List<string>();
            while (session.Events.Take(out ClientEvent next)) heard.Add($"{next.Type}{next.Kind}");
            Same(heard, "Connected0", "Message1", "Interrupted0", "Resumed0", "Message2");
        }

        private static void MessagesLeaveNoGarbage()
        {
            var sockets = new List<MemorySocket>();
            Session session = Start(sockets);
            var map = new MapClient((kind, payload) => session.Send("world", kind, payload, 0));
            map.Receive(16, Bytes("0170110100030000c842008048430000803f046f6d616e"), 0);
            map.Receive(18, Bytes("ac02090005820100190022034000401480a0060302040201c80103616461"), 0);
            byte[] moved = Bytes("100414ac02090000190022034000401480");
            long before = 0;
            int count = 0;
            for (int round = 0; round < 10_100; round++)
            {
                if (round == 100) before = GC.GetAllocatedBytesForCurrentThread();
                sockets[0].Input.Add(moved);
                session.Advance(round);
                while (session.Events.Take(out ClientEvent next)) count += map.Receive(next.Kind, next.Payload.Span, round / 1000.0) ? 1 : 0;
                map.Update(round / 1000.0);
            }
            long bytes = GC.GetAllocatedBytesForCurrentThread() - before;
            Check(count == 10_100 && bytes < 1000, $"{count} messages leave no garbage, not {bytes} bytes");
        }

        private static void NoBytesThrow()
        {
            var random = new Random(2);
            int ended = 0;
            for (int round = 0; round < 20_000; round++)
            {
                var sockets = new List<MemorySocket>();
                Session session = Start(sockets);
                session.Advance(0);
                session.Send("world", 1, new byte[20], 0);
                byte[] rubbish = Enumerable.Range(0, random.Next(30)).Select(_ => (byte)(random.Next(256) >> random.Next(8))).ToArray();
                Frame.Write(sockets[0].Input, (byte)(random.Next(8) + 0x20 * random.Next(2)), default, rubbish);
                session.Advance(1);
                session.Advance(2);
                ended += session.HasEnded ? 1 : 0;
                new MapClient((_, _) => SendResult.Ok).Receive((uint)random.Next(16, 40), rubbish, 0);
            }
            Check(ended > 1000, "malformed frames end the session");
        }

        private sealed class MemorySocket : ISocket
        {
            public ByteQueue Input { get; } = new();
            public SocketState State { get; private set; } = SocketState.Open;
            public string Problem => "";
            public int UnsentBytes => 0;

            public bool Receive(ByteQueue into)
            {
                bool hasAny = Input.Length > 0;
                into.Add(Input.Span);
                Input.Clear();
                return hasAny;
            }

            public void Send(ReadOnlySpan<byte> bytes, int maxMessageBytes) { }
            public void Leave() => State = SocketState.Closed;
            public void Abandon() => State = SocketState.Closed;
        }
    }
}
