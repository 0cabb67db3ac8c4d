using System.Runtime.CompilerServices;
using Fangate.Backends.Native;

namespace Fangate.Backends;

/// <summary>
/// A backend's right to its name, granted by an authority that all its processes share, such as their database. Epochs
/// start at 1, and the process with the higher one gets the name.
/// </summary>
public readonly record struct NameClaim(ulong Authority, ulong Epoch);

/// <summary>
/// A backend's settings. This is a class rather than a record, so that printing it cannot show the key.
/// </summary>
public sealed class BackendOptions
{
    /// <summary>The name that tokens route to: 1 to 64 ASCII letters, digits, <c>-</c>, <c>_</c> or <c>.</c>.</summary>
    public required string Name { get; init; }
    /// <summary>Each gateway's <c>host:port</c> or <c>unix:PATH</c>.</summary>
    public IReadOnlyList<string> Gateways { get; init; } = [];
    /// <summary>Also dials every gateway that this lists, now or later.</summary>
    public GatewayDirectory? Discover { get; init; }
    /// <summary>The text of <c>link.key</c>. Without it, only Unix sockets can be dialled.</summary>
    public string? Key { get; init; }
    /// <summary>Whether to replace a backend that has this name, in place of waiting for the name.</summary>
    public bool Takeover { get; init; }
    /// <summary>Lets your database decide which process has the name.</summary>
    public NameClaim? Claim { get; init; }
    /// <summary>Whether a user who was transferred here comes back here if it logs in again soon.</summary>
    public bool RememberRoutes { get; init; } = true;
    /// <summary>The delay before a redial doubles between these. The default is 100 ms to 5 s.</summary>
    public (TimeSpan Shortest, TimeSpan Longest)? Redial { get; init; }
    /// <summary>How many bytes of events may wait before the links stop reading. The default is 16 MiB.</summary>
    public uint? MaxEventBytes { get; init; }
    /// <summary>How many bytes of commands may wait for one link before it is full. The default is 16 MiB.</summary>
    public uint? MaxCommandBytes { get; init; }
    /// <summary>Whether a flush drops a link that is full, in place of waiting for it.</summary>
    public bool DropSlowLinks { get; init; }
    /// <summary>Whether to receive <see cref="Away"/> and <see cref="Back"/>.</summary>
    public bool AwayEvents { get; init; }

    /// <summary>Whether to receive <see cref="ClientLag"/> and <see cref="LinkLag"/>.</summary>
    public bool LagEvents { get; init; }
    /// <summary>Whether to try io_uring for the links.</summary>
    public bool IoUring { get; init; } = true;

    internal RawOptions ToRaw(TextArena texts)
    {
        // The library takes an epoch of 0 for no claim at all.
        if (Claim is { } claim) ArgumentOutOfRangeException.ThrowIfZero(claim.Epoch);
        return new RawOptions
        {
            Size = Unsafe.SizeOf<RawOptions>(),
            Name = texts.Add(Name),
            Gateways = texts.Add(Text.List(Gateways)),
            LinkKey = texts.Add(Key),
            Takeover = Convert.ToUInt32(Takeover),
            NoIoUring = Convert.ToUInt32(!IoUring),
            MaxEventBytes = MaxEventBytes ?? 0,
            MaxCommandBytes = MaxCommandBytes ?? 0,
            DropSlowLinks = Convert.ToUInt32(DropSlowLinks),
            AwayEvents = Convert.ToUInt32(AwayEvents),
            LagEvents = Convert.ToUInt32(LagEvents),
            NoRouteMemory = Convert.ToUInt32(!RememberRoutes),
            ClaimAuthority = Claim?.Authority ?? 0,
            ClaimEpoch = Claim?.Epoch ?? 0,
            RedialShortestMs = uint.CreateSaturating(Redial?.Shortest.TotalMilliseconds ?? 0),
            RedialLongestMs = uint.CreateSaturating(Redial?.Longest.TotalMilliseconds ?? 0),
        };
    }
}
