#nullable enable
using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Threading;
using Fangate.Map;
using Old;
using Shapes;

namespace Fangate.Typed
{
    /// <summary>Generated C# against Rust's bytes, and against newer rules through a real gateway.</summary>
    internal static class Program
    {
        private static readonly string Fixtures = Environment.GetEnvironmentVariable("TYPED_FIXTURES");
        private static readonly byte[] EverythingBytes = File.ReadAllBytes($"{Fixtures}/everything.bin");

        private static void Main(string[] arguments)
        {
            using Client client = LogIn();
            if (arguments.Contains("measure"))
            {
                Measure.Run(client);
                return;
            }
            EveryShapeHasTheSameBytesAsInRust();
            AWrongValueIsRefusedWithItsPlace();
            MalformedBytesAreRefusedWithTheirCause();
            DamagedBytesAreRefusedWithinBoundedMemory();
            ANewerClientFindsZeroInFieldsThatTheRulesLack();
            AClientGeneratedBeforeFieldsWereAddedStillPlays(client);
            Console.WriteLine("ok: typed messages");
        }

        public static void Check(bool holds, string claim)
        {
            if (!holds) throw new InvalidOperationException($"false: {claim}");
        }

        private static Everything Sample() => Shapes.Messages.Decode(EverythingBytes);

        private static void EveryShapeHasTheSameBytesAsInRust()
        {
            Everything all = Sample();
            Check(all.Unsigned == (byte.MaxValue, ushort.MaxValue, uint.MaxValue, ulong.MaxValue), "unsigned numbers");
            Check(all.Signed == (sbyte.MinValue, short.MinValue, int.MinValue, long.MinValue), "signed numbers");
            Check(all.Floats == (1.5f, -0.1) && all.Texts[1] == "\ufeffü🐺" && all.Bytes[2] == 255, "floats, text and bytes");
            Check(all.Options[0] == null && all.Options[1] is { Item1: null } && all.Options[2] is { Item1: 0 }, "options");
            Check(all.ByName["__proto__"] == 1 && all.ByNumber[(65535, true)][0] == null, "maps");
            Check(all.Forms[3] is Forms.Struct { Type: 7, Value: true, Struct_: Forms.Unit }, "a variant with fields");
            Check(all.Forms[5] is Forms.Unknown && all.Plain[0] == Messages_.Default, "variants with names that are taken");
            Check(all.Names is { Class: 1, Names_: 2, ToString_: 3, ToString__: 4, Constructor: null }, "fields with such names");
            Check(Shapes.Messages.Encode(all).SequenceEqual(EverythingBytes), "it encodes to the same bytes");
        }

        private static void AWrongValueIsRefusedWithItsPlace()
        {
            static void Refused(Action<Everything> change, string words)
            {
                Everything all = Sample();
                change(all);
                Throws<ArgumentException>(() => Shapes.Messages.Encode(all), words);
            }
            Refused(all => all.Letter = null!, "Everything.Letter");
            Refused(all => all.Position.Clear(), "Everything.Position");
            Refused(all => all.Floats = (float.NaN, 0), "Everything.Floats");
            Refused(all => all.Plain.Add(Messages_.Unknown), "Everything.Plain");
            Refused(all => ((Tree.Branch)all.Tree).Value = all.Tree, "64 levels");
            Check(Shapes.Messages.Encode(Sample()).SequenceEqual(EverythingBytes), "a later message is whole");
        }

        private static void MalformedBytesAreRefusedWithTheirCause()
        {
            foreach (string[] parts in File.ReadAllLines($"{Fixtures}/malformed.txt").Select(line => line.Split(':')))
            {
                byte[] payload = Enumerable.Range(0, parts[1].Length / 2).Select(at => Convert.ToByte(parts[1].Substring(2 * at, 2), 16)).ToArray();
                Throws<FormatException>(() => Shapes.Messages.Decode(payload), parts[0]);
            }
        }

        private static void DamagedBytesAreRefusedWithinBoundedMemory()
        {
            const int Rounds = 20_000;
            Everything all = Sample();
            all.Texts.RemoveRange(2, 2);
            byte[] whole = Shapes.Messages.Encode(all);
            var random = new Random(1);
            int refused = 0;
            for (int round = 0; round < Rounds; round++)
            {
                byte[] damaged = whole.ToArray();
                for (int changes = random.Next(3); changes >= 0; changes--) damaged[random.Next(whole.Length)] = (byte)random.Next(256);
                long before = GC.GetAllocatedBytesForCurrentThread();
                try
                {
                    Shapes.Messages.Decode(damaged);
                }
                catch (FormatException)
                {
                    refused++;
                }
                Check(GC.GetAllocatedBytesForCurrentThread() - before < 1 << 20, "a small payload takes little memory");
            }
            Check(refused is > 0 and < Rounds, "some damage is refused, and some only changes a value");
        }

        private static void ANewerClientFindsZeroInFieldsThatTheRulesLack()
        {
            New.Notice notice = New.Messages.Decode(File.ReadAllBytes($"{Fixtures}/old-notice.bin"));
            Check(notice is New.Notice.Bought { Item: "axe", Count: 2, Mood: New.Mood.Sad, Weight: 0, Extras: { Count: 0 } }, "it reads");
        }

        private static void AClientGeneratedBeforeFieldsWereAddedStillPlays(Client client)
        {
            Notice Next()
            {
                Notice? notice = null;
                Await(client, next => next.TryRead(out notice));
                return notice!;
            }
            client.Send(new Request.Buy { Item = "axe", Count = 1 });
            client.Send(new Request.Buy { Item = "axe", Count = 2 });
            client.Send(new Request.Ranks());
            Check(Next() is Notice.Bought { Item: "axe", Count: 1, Mood: Mood.Glad, Tax: 0 }, "new fields are skipped");
            Check(Next() is Notice.Bought { Count: 2, Mood: Mood.Unknown }, "a new variant in a field is unknown");
            Check(Next() is Notice.Unknown, "a new message is unknown");
            Check(Next() is Notice.Page { Value: 1 }, "the rules took the default of a new field");
        }

        private static Client LogIn()
        {
            string[] gateways = { Environment.GetEnvironmentVariable("TYPED_URL") };
            var client = new Client(new ClientOptions { Gateways = gateways, Token = Environment.GetEnvironmentVariable("TYPED_TOKEN") });
            Await(client, next => next.Type == ClientEventType.Message && next.Kind == (uint)MapMessageKind.Welcome);
            return client;
        }

        private static void Await(Client client, Func<ClientEvent, bool> isAwaited)
        {
            for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < 60; Thread.Sleep(1))
            {
                while (client.Poll(out ClientEvent next))
                {
                    Check(next.Type != ClientEventType.Closed, $"the client stays connected: {next.Detail}");
                    if (isAwaited(next)) return;
                }
            }
            throw new TimeoutException("the awaited event did not come");
        }

        private static void Throws<T>(Action action, string words) where T : Exception
        {
            try
            {
                action();
            }
            catch (T error) when (error.Message.Contains(words))
            {
                return;
            }
            Check(false, $"it is refused: {words}");
        }
    }
}
