using System.Buffers.Binary;
using System.Globalization;
using System.Runtime.InteropServices;
using Fangate.Backends;

namespace Fangate.Programs;

/// <summary>The outside backend of <c>fangate bench</c>, as docs/operations/bench.md describes it.</summary>
internal sealed class BenchBackend(Backend backend, LazyChannel[] channels, int clients, int channelsPerClient)
{
    private const int PayloadBytes = 32;
    private const uint Receipt = 2;

    private readonly Dictionary<Handle, uint> counts = [];

    public static async Task RunAsync(string[] args)
    {
        await using var backend = new Backend(new() { Name = "bench", Gateways = [args[0]], Key = File.ReadAllText(args[1]) });
        await backend.WaitForLinksAsync(1, TimeSpan.FromSeconds(10));
        Console.WriteLine("linked");
        LazyChannel[] channels = [.. Enumerable.Range(0, Number(args[3])).Select(number => new LazyChannel((ulong)number))];
        var bench = new BenchBackend(backend, channels, Number(args[2]), Number(args[4]));
        await await Task.WhenAny(Task.Run(bench.ServeAsync), Task.Factory.StartNew(bench.PublishInput, TaskCreationOptions.LongRunning));
    }

    private static int Number(string text) => int.Parse(text, CultureInfo.InvariantCulture);

    private void PublishInput()
    {
        using var batch = new Batch();
        using var input = new StreamReader(Console.OpenStandardInput(), bufferSize: 1 << 16);
        while (input.ReadLine() is { } line)
        {
            for (Span<byte> rest = Convert.FromHexString(line); !rest.IsEmpty; rest = rest[PayloadBytes..])
            {
                channels[BinaryPrimitives.ReadUInt32LittleEndian(rest)].Publish(batch, Message.Reliable(0, rest[..PayloadBytes]));
            }
            backend.Flush(batch);
        }
    }

    private async Task ServeAsync()
    {
        using var batch = new Batch();
        await foreach (BackendEvent first in backend.ReadAllAsync())
        {
            Act(first, batch);
            for (int taken = 0; taken < 4096 && backend.TryRead(out BackendEvent? next); taken++) Act(next, batch);
            await backend.FlushAsync(batch);
        }
    }

    private void Act(BackendEvent next, Batch batch)
    {
        if (next is ClientMessage(var handle, var kind, var payload))
        {
            ref uint count = ref CollectionsMarshal.GetValueRefOrNullRef(counts, handle);
            if (BinaryPrimitives.ReadUInt32LittleEndian(payload.Span) == count) count++;
            if (kind == Receipt) batch.Send(handle, Message.Reliable(Receipt, BitConverter.GetBytes(count)));
        }
        else if (next is Attached(var client))
        {
            int first = Number(client.Instance);
            for (int place = first; place < first + channelsPerClient; place++) channels[place % channels.Length].Add(client.Handle);
            counts.Add(client.Handle, 0);
            if (counts.Count == clients) Console.WriteLine("attached");
        }
    }
}
