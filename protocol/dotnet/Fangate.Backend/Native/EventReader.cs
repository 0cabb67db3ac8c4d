using System.Net;

namespace Fangate.Backends.Native;

/// <summary>
/// Copies the library's events into managed ones. Client messages cross many at a time. Every other event crosses
/// only when the caller takes it, so that a shutdown can still give back a transferred client that nobody has seen.
/// </summary>
internal sealed unsafe class EventReader
{
    private const int MessagesPerCall = 256;

    private readonly RawClientMessage[] lent = new RawClientMessage[MessagesPerCall];
    private readonly Queue<ClientMessage> messages = new(MessagesPerCall);

    /// <summary>After a null, the next event makes the wake-up socket readable.</summary>
    public BackendEvent? Next(nint backend)
    {
        if (messages.Count == 0) TakeMessages(backend);
        if (messages.TryDequeue(out ClientMessage? message)) return message;
        RawEvent* raw = Library.fangate_backend_poll(backend, 0);
        return raw == null ? null : Copy(in *raw);
    }

    private void TakeMessages(nint backend)
    {
        int count;
        fixed (RawClientMessage* first = lent) count = (int)Library.fangate_backend_poll_messages(backend, first, lent.Length);
        if (count == 0) return;
        int bytes = 0;
        foreach (ref RawClientMessage raw in lent.AsSpan(0, count)) bytes += raw.Payload.Span.Length;
        Memory<byte> room = GC.AllocateUninitializedArray<byte>(bytes);
        foreach (ref RawClientMessage raw in lent.AsSpan(0, count))
        {
            Memory<byte> payload = room[..raw.Payload.Span.Length];
            room = room[payload.Length..];
            raw.Payload.Span.CopyTo(payload.Span);
            messages.Enqueue(new ClientMessage(raw.Handle, raw.Kind, payload));
        }
    }

    private static BackendEvent Copy(in RawEvent raw) => raw.Type switch
    {
        EventType.Attached => new Attached(CopyAttachment(raw)),
        EventType.Message => new ClientMessage(raw.Handle, raw.Kind, raw.Payload.Span.ToArray()),
        EventType.Detached => new Detached(raw.Handle, (Reason)raw.Reason, raw.FromSdk ? Origin.Sdk : Origin.Gateway),
        EventType.TransferOffered => new TransferOffered(CopyAttachment(raw)),
        EventType.TransferCancelled => new TransferCancelled(raw.Handle),
        EventType.TransferFailed => new TransferFailed(raw.Handle, (Reason)raw.Reason, raw.Detail.Text),
        EventType.LinkUp => new LinkUp(raw.Link, raw.Address.Text),
        EventType.GoAway => new GoAway(raw.Link, TimeSpan.FromMilliseconds(raw.DeadlineMs)),
        EventType.LinkDown => new LinkDown(
            raw.WasUp ? raw.Link : null, raw.Address.Text, (Reason)raw.Reason, raw.Detail.Text, raw.Retrying, raw.NotListening),
        EventType.Away => new Away(raw.Handle),
        EventType.Back => new Back(raw.Handle, TimeSpan.FromMilliseconds(raw.SilentMs)),
        EventType.ClientLag => new ClientLag(raw.Handle, TimeSpan.FromMilliseconds(raw.DelayMs), raw.BytesPerSecond),
        EventType.LinkLag => new LinkLag(raw.Link, TimeSpan.FromMilliseconds(raw.DelayMs)),
        EventType.Members => new MembersPage(new(raw.PresenceId), raw.Channel.Text, CopyMembers(raw), raw.IsLast),
        EventType.MemberJoined => new MemberJoined(new(raw.PresenceId), raw.Channel.Text, new(raw.User.Text, raw.Data.Text)),
        EventType.MemberLeft => new MemberLeft(new(raw.PresenceId), raw.Channel.Text, raw.User.Text),
        EventType.PresenceFailed => new PresenceFailed(new(raw.PresenceId), raw.Channel.Text, raw.Link, raw.Detail.Text),
        _ => throw new InvalidOperationException($"libfangate_c gave event type {raw.Type}: use the library of this package."),
    };

    private static Attachment CopyAttachment(in RawEvent raw) => new()
    {
        Handle = raw.Handle,
        Cause = raw.Cause,
        User = raw.User.Text,
        Route = raw.Route.Text,
        Instance = raw.Instance.Text,
        Address = IPEndPoint.Parse(raw.Address.Text),
        Data = raw.Data.Text,
        State = raw.Payload.Span.ToArray(),
        LoginTime = DateTimeOffset.FromUnixTimeMilliseconds(raw.LoginTimeMs),
        Source = raw.Source.Text,
    };

    private static Member[] CopyMembers(in RawEvent raw)
    {
        var members = new Member[raw.MemberCount];
        for (int index = 0; index < members.Length; index++)
        {
            members[index] = new Member(raw.Members[index].User.Text, raw.Members[index].Data.Text);
        }
        return members;
    }
}
