using Fangate.Backends.Native;

namespace Fangate.Backends;

/// <summary>A message for clients. A command copies its payload.</summary>
public readonly ref struct Message
{
    private const int WaitShift = 8;

    private enum Delivery : uint { Reliable, Droppable, Latest }

    internal ReadOnlySpan<byte> Payload { get; private init; }
    private uint Kind { get; init; }
    private Delivery Class { get; init; }
    private ulong Key { get; init; }
    private byte WaitMs { get; init; }

    /// <summary>A message that arrives, or else the client is closed with a reason.</summary>
    public static Message Reliable(uint kind, ReadOnlySpan<byte> payload) => new() { Kind = kind, Payload = payload };

    /// <summary>A message that is among the first to be dropped from a full backlog.</summary>
    public static Message Droppable(uint kind, ReadOnlySpan<byte> payload) =>
        Reliable(kind, payload) with { Class = Delivery.Droppable };

    /// <summary>A message that a newer one with the same key replaces in a backlog.</summary>
    public static Message Latest(uint kind, ReadOnlySpan<byte> payload, ulong key) =>
        Reliable(kind, payload) with { Class = Delivery.Latest, Key = key };

    /// <summary>Lets a gateway hold the message for up to 255 ms, so that it shares a packet with later ones.</summary>
    public Message MayWait(TimeSpan wait) => this with { WaitMs = byte.CreateSaturating(wait.TotalMilliseconds) };

    internal unsafe RawMessage ToRaw(byte* pinnedPayload) => new()
    {
        Kind = Kind,
        Delivery = (uint)Class | (uint)WaitMs << WaitShift,
        Key = Key,
        Payload = pinnedPayload,
        PayloadLength = Payload.Length,
    };
}
