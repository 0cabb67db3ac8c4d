using System.Net;

namespace Fangate.Backends;

/// <summary>
/// Something that happened to a client, a link or a channel. It owns its data, so it may be kept. Each handle has one
/// <see cref="Attached"/>, then the client's messages in order, then one <see cref="Detached"/>.
/// </summary>
public abstract record BackendEvent;

/// <summary>A client was attached to this backend.</summary>
public sealed record Attached(Attachment Client) : BackendEvent;

/// <summary>A client's message. The payload shares an array with those that came with it, so copy what you keep for long.</summary>
public sealed record ClientMessage(Handle Handle, uint Kind, ReadOnlyMemory<byte> Payload) : BackendEvent;

/// <summary>A client was detached. <see cref="Reason.Transferred"/> means that its transfer has committed.</summary>
public sealed record Detached(Handle Handle, Reason Reason, Origin Origin) : BackendEvent;

/// <summary>
/// Another backend offers to transfer a client to this one. Answer with <see cref="Batch.AcceptTransfer"/> or
/// <see cref="Batch.RefuseTransfer"/>.
/// </summary>
public sealed record TransferOffered(Attachment Client) : BackendEvent;

/// <summary>An offered transfer was cancelled, so its client will not be attached.</summary>
public sealed record TransferCancelled(Handle Handle) : BackendEvent;

/// <summary>A transfer that this backend asked for did not happen, and the client is still here.</summary>
public sealed record TransferFailed(Handle Handle, Reason Reason, string Detail) : BackendEvent;

/// <summary>A gateway has accepted this backend.</summary>
public sealed record LinkUp(uint Link, string Gateway) : BackendEvent;

/// <summary>A gateway is draining. Its link works as usual until the deadline.</summary>
public sealed record GoAway(uint Link, TimeSpan Deadline) : BackendEvent;

/// <summary>A link has ended, after its clients were detached. If <c>Link</c> is null, a dial has failed.</summary>
public sealed record LinkDown(uint? Link, string Gateway, Reason Reason, string Detail, bool Retrying, bool NotListening) : BackendEvent;

/// <summary>A client has lost its connection, and may resume. <see cref="BackendOptions.AwayEvents"/> asks for this.</summary>
public sealed record Away(Handle Handle) : BackendEvent;

/// <summary>A client that was away has resumed, after <c>Silence</c> in which its gateway heard nothing.</summary>
public sealed record Back(Handle Handle, TimeSpan Silence) : BackendEvent;

/// <summary>
/// A client's messages are <c>Delay</c> late, and <c>BytesPerSecond</c> have lately reached it. This comes about four times a second
/// for as long as the client is behind. <see cref="BackendOptions.LagEvents"/> asks for it.
/// </summary>
public sealed record ClientLag(Handle Handle, TimeSpan Delay, uint BytesPerSecond) : BackendEvent;

/// <summary>A gateway carries out the commands <c>Delay</c> late. This is repeated like <see cref="ClientLag"/>.</summary>
public sealed record LinkLag(uint Link, TimeSpan Delay) : BackendEvent;

/// <summary>Some of a channel's members. A list or a watch has at least one page, which may be empty.</summary>
public sealed record MembersPage(PresenceId Id, string Channel, IReadOnlyList<Member> Members, bool IsLast) : BackendEvent;

/// <summary>A user has become a member of a watched channel.</summary>
public sealed record MemberJoined(PresenceId Id, string Channel, Member Member) : BackendEvent;

/// <summary>A user has left a watched channel, or its gateway was lost.</summary>
public sealed record MemberLeft(PresenceId Id, string Channel, string User) : BackendEvent;

/// <summary>One gateway cannot serve a list or a watch, which goes on with the others.</summary>
public sealed record PresenceFailed(PresenceId Id, string Channel, uint Link, string Detail) : BackendEvent;

/// <summary>Identifies one list or watch in its events.</summary>
public readonly record struct PresenceId(ulong Number);

/// <summary>A user in a channel: its token's <c>sub</c>, and its <c>data</c> as JSON or nothing.</summary>
public sealed record Member(string User, string Data);

/// <summary>
/// Identifies one attachment of one client. A handle is never reused, so a command for a client that has gone is
/// harmless.
/// </summary>
public readonly record struct Handle(ulong Number, uint Link);

/// <summary>Why a client was attached.</summary>
public enum Cause
{
    /// <summary>The client has just logged in.</summary>
    Login,
    /// <summary>Another backend transferred the client to this one.</summary>
    Transfer,
    /// <summary>The client stayed connected while its route was down, and the route is up again.</summary>
    Reattach,
}

/// <summary>Who reported that a client was detached.</summary>
public enum Origin
{
    /// <summary>The gateway reported it. Unless the reason is a transfer, no transfer has happened.</summary>
    Gateway,
    /// <summary>
    /// The SDK reported it, because the link was lost or the user logged in through another gateway. A transfer that
    /// was under way may have committed.
    /// </summary>
    Sdk,
}

/// <summary>A client as this backend sees it.</summary>
public sealed record Attachment
{
    /// <summary>Identifies the client in commands and later events.</summary>
    public required Handle Handle { get; init; }
    /// <summary>The token's <c>sub</c>.</summary>
    public required string User { get; init; }
    /// <summary>Why the client was attached.</summary>
    public Cause Cause { get; init; }
    /// <summary>The name of the route that leads here.</summary>
    public string Route { get; init; } = "";
    /// <summary>What follows the <c>/</c> in the route's address.</summary>
    public string Instance { get; init; } = "";
    /// <summary>The address from which the client connects.</summary>
    public IPEndPoint Address { get; init; } = new(IPAddress.Loopback, 0);
    /// <summary>The token's <c>data</c> claim as JSON. Empty if the token has none.</summary>
    public string Data { get; init; } = "";
    /// <summary>The source's state in a transfer.</summary>
    public ReadOnlyMemory<byte> State { get; init; }
    /// <summary>When the client logged in, by its gateway's clock.</summary>
    public DateTimeOffset LoginTime { get; init; }
    /// <summary>In a transfer, the source's address: <c>backend</c> or <c>backend/instance</c>.</summary>
    public string Source { get; init; } = "";
}
