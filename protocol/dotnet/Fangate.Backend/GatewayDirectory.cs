using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.Json.Serialization;
using Fangate.Backends.Native;
using static Fangate.Backends.Native.Library;

namespace Fangate.Backends;

/// <summary>
/// How to reach NATS. This is a class rather than a record, so that printing it cannot show the credentials.
/// </summary>
public sealed class NatsOptions
{
    /// <summary>Each server's <c>nats://host:port</c> or <c>tls://host:port</c>.</summary>
    public required IReadOnlyList<string> Urls { get; init; }
    /// <summary>The gateways' <c>nats_cluster</c>. The default is <c>fangate</c>.</summary>
    public string? Cluster { get; init; }
    /// <summary>The text of a <c>.creds</c> file, or one line: a user's NKey seed, <c>user:password</c>, or a token.</summary>
    public string? Credentials { get; init; }
    /// <summary>PEM certificates to trust instead of the system's. Setting them requires TLS.</summary>
    public string? Ca { get; init; }
    /// <summary>A PEM certificate chain to present to the servers. Setting it requires TLS.</summary>
    public string? Certificate { get; init; }
    /// <summary>The PEM key of <see cref="Certificate"/>.</summary>
    public string? CertificateKey { get; init; }

    internal RawNatsOptions ToRaw(TextArena texts) => new()
    {
        Size = Unsafe.SizeOf<RawNatsOptions>(),
        Urls = texts.Add(Text.List(Urls)),
        Cluster = texts.Add(Cluster),
        Credentials = texts.Add(Credentials),
        Ca = texts.Add(Ca),
        Certificate = texts.Add(Certificate),
        CertificateKey = texts.Add(CertificateKey),
    };
}

/// <summary>What a gateway announces of itself. The page on the cluster's API describes each field.</summary>
public sealed record GatewayEntry(
    string LinkAddress, IReadOnlyList<string> Addresses, IReadOnlyList<string> WebsocketUrls, string PublicKey, string State,
    ulong Clients, ulong MaxClients, float Cpu, IReadOnlyList<string> Backends, string Host, uint Pid, ulong StartedMs, string Version);

[JsonSerializable(typeof(GatewayEntry[]))]
[JsonSourceGenerationOptions(PropertyNamingPolicy = JsonKnownNamingPolicy.SnakeCaseLower)]
internal sealed partial class EntryJson : JsonSerializerContext;

/// <summary>The gateways of one cluster, as NATS lists them. Any thread may use it.</summary>
public sealed class GatewayDirectory : IDisposable
{
    /// <summary>Starts watching, and returns without waiting for NATS. The list is empty until it answers.</summary>
    public GatewayDirectory(NatsOptions nats)
    {
        using var texts = new TextArena();
        fangate_directory_start(nats.ToRaw(texts), out nint directory).Check();
        Native = new NativeObject(directory, nameof(GatewayDirectory), fangate_directory_free);
    }

    internal NativeObject Native { get; }

    /// <summary>Why the list may be out of date. It is null while the list is current.</summary>
    public string? Problem
    {
        get
        {
            using var directory = Native.Borrow();
            fangate_directory_problem(directory.Pointer, out RawBytes problem).Check();
            return problem.Length == 0 ? null : problem.Text;
        }
    }

    /// <summary>Every gateway that is announced, whatever its state.</summary>
    public GatewayEntry[] GetGateways()
    {
        using var directory = Native.Borrow();
        fangate_directory_gateways(directory.Pointer, out RawBytes json).Check();
        return Parse(json);
    }

    /// <summary>The ready gateways to which all of these backends are linked, the least loaded first. Call it once for each login.</summary>
    public GatewayEntry[] Choose(params IEnumerable<string> backends)
    {
        using var directory = Native.Borrow();
        fangate_directory_choose(directory.Pointer, Text.List(backends), out RawBytes json).Check();
        return Parse(json);
    }

    /// <summary>Connects again if the options differ, as with new credentials. The list is kept meanwhile.</summary>
    public void SetNats(NatsOptions nats)
    {
        using var texts = new TextArena();
        using var directory = Native.Borrow();
        fangate_directory_set_nats(directory.Pointer, nats.ToRaw(texts)).Check();
    }

    /// <summary>Frees the directory. Backends that were started with it continue to discover gateways.</summary>
    public void Dispose() => fangate_directory_free(Native.Release());

    private static GatewayEntry[] Parse(RawBytes json) => JsonSerializer.Deserialize(json.Span, EntryJson.Default.GatewayEntryArray)!;
}
