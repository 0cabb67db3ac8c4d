// The structs of fangate.h, field for field. The library writes the fields that nothing here assigns.
#pragma warning disable CS0649
using System.Text;

namespace Fangate.Backends.Native;

internal struct RawOptions
{
    public nint Size;
    public nint Name;
    public nint Gateways;
    public nint LinkKey;
    public uint Takeover;
    public uint NoIoUring;
    public nuint MaxEventBytes;
    public nuint MaxCommandBytes;
    public nuint DropSlowLinks;
    public nuint AwayEvents;
    public nuint NoRouteMemory;
    public ulong ClaimAuthority;
    public ulong ClaimEpoch;
    public uint RedialShortestMs;
    public uint RedialLongestMs;
    public nuint LagEvents;
}

internal struct RawNatsOptions
{
    public nint Size;
    public nint Urls;
    public nint Cluster;
    public nint Credentials;
    public nint Ca;
    public nint Certificate;
    public nint CertificateKey;
}

/// <summary>Both <c>FangateBytes</c> and <c>FangateText</c>.</summary>
internal unsafe struct RawBytes
{
    public byte* Data;
    public nint Length;

    public readonly ReadOnlySpan<byte> Span => new(Data, (int)Length);

    public readonly string Text => Encoding.UTF8.GetString(Span);
}

internal unsafe struct RawChannel
{
    public byte* Name;
    public ulong Number;
}

internal unsafe struct RawMessage
{
    public uint Kind;
    public uint Delivery;
    public ulong Key;
    public byte* Payload;
    public nint PayloadLength;
}

internal struct RawClientMessage
{
    public Handle Handle;
    public RawBytes Payload;
    public uint Kind;
}

internal struct RawMember
{
    public RawBytes User;
    public RawBytes Data;
}

internal enum EventType
{
    Attached = 1,
    Message,
    Detached,
    TransferOffered,
    TransferCancelled,
    TransferFailed,
    LinkUp,
    GoAway,
    LinkDown,
    Away,
    Back,
    Members,
    MemberJoined,
    MemberLeft,
    PresenceFailed,
    ClientLag,
    LinkLag,
}

internal unsafe struct RawEvent
{
    public EventType Type;
    public uint Kind;
    public Handle Handle;
    public RawBytes Payload;
    public Cause Cause;
    public ushort Reason;
    public RawBytes ReasonName;
    public RawBytes Detail;
    public RawBytes User;
    public RawBytes Route;
    public RawBytes Instance;
    public RawBytes Address;
    public RawBytes Data;
    public long LoginTimeMs;
    public uint Link;
    public uint DeadlineMs;
    public bool FromSdk;
    public bool WasUp;
    public bool Retrying;
    public uint SilentMs;
    public RawBytes Source;
    public bool NotListening;
    public bool IsLast;
    public ulong PresenceId;
    public RawBytes Channel;
    public RawMember* Members;
    public nint MemberCount;
    public uint DelayMs;
    public uint BytesPerSecond;
}
