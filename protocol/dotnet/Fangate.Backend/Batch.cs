using Fangate.Backends.Native;
using static Fangate.Backends.Native.Library;

namespace Fangate.Backends;

/// <summary>
/// Commands that wait for a flush. For one client they take effect in order. Give each thread its own batch.
/// </summary>
public sealed unsafe class Batch : IDisposable
{
    internal NativeObject Native { get; } = new(fangate_batch_new(), nameof(Batch), fangate_batch_free);

    /// <summary>Whether the batch holds no command.</summary>
    public bool IsEmpty
    {
        get
        {
            using var batch = Native.Borrow();
            return fangate_batch_is_empty(batch.Pointer) != 0;
        }
    }

    /// <summary>Sends to one client.</summary>
    public void Send(Handle to, Message message)
    {
        using var batch = Native.Borrow();
        fixed (byte* payload = message.Payload) fangate_batch_send(batch.Pointer, to, message.ToRaw(payload)).Check();
    }

    /// <summary>Sends to several clients. The payload crosses each of their links once.</summary>
    public void Multicast(ReadOnlySpan<Handle> to, Message message)
    {
        using var batch = Native.Borrow();
        fixed (byte* payload = message.Payload) fangate_batch_multicast(batch.Pointer, to, to.Length, message.ToRaw(payload)).Check();
    }

    /// <summary>Sends to a channel's members on every gateway, leaving out <paramref name="except"/>.</summary>
    public void Publish(Channel channel, Message message, Handle? except = null)
    {
        using var batch = Native.Borrow();
        Handle excepted = except.GetValueOrDefault();
        fixed (byte* name = channel.Name, payload = message.Payload)
        {
            fangate_batch_publish(batch.Pointer, channel.ToRaw(name), except is null ? null : &excepted, message.ToRaw(payload)).Check();
        }
    }

    /// <summary>Publishes to a named channel, and keeps the message under <paramref name="key"/> for whoever joins later.</summary>
    public void Keep(string channel, string key, TimeSpan lifetime, Message message)
    {
        using var batch = Native.Borrow();
        ulong lifetimeMs = ulong.CreateSaturating(lifetime.TotalMilliseconds);
        fixed (byte* payload = message.Payload)
        {
            fangate_batch_keep(batch.Pointer, Text.Checked(channel), Text.Checked(key), lifetimeMs, message.ToRaw(payload)).Check();
        }
    }

    /// <summary>Drops a kept value. Clients are sent nothing.</summary>
    public void Forget(string channel, string key)
    {
        using var batch = Native.Borrow();
        fangate_batch_forget(batch.Pointer, Text.Checked(channel), Text.Checked(key)).Check();
    }

    /// <summary>Makes the gateways send at once every message that may wait for these clients.</summary>
    public void Hurry(params ReadOnlySpan<Handle> clients)
    {
        using var batch = Native.Borrow();
        fangate_batch_hurry(batch.Pointer, clients, clients.Length).Check();
    }

    /// <summary>Adds clients to a channel. A membership ends when its client is detached.</summary>
    public void Join(Channel channel, params ReadOnlySpan<Handle> members)
    {
        using var batch = Native.Borrow();
        fixed (byte* name = channel.Name) fangate_batch_join(batch.Pointer, channel.ToRaw(name), members, members.Length).Check();
    }

    /// <summary>Removes clients from a channel.</summary>
    public void Leave(Channel channel, params ReadOnlySpan<Handle> members)
    {
        using var batch = Native.Borrow();
        fixed (byte* name = channel.Name) fangate_batch_leave(batch.Pointer, channel.ToRaw(name), members, members.Length).Check();
    }

    /// <summary>Removes every member from a channel, on every gateway.</summary>
    public void CloseChannel(Channel channel)
    {
        using var batch = Native.Borrow();
        fixed (byte* name = channel.Name) fangate_batch_close_channel(batch.Pointer, channel.ToRaw(name)).Check();
    }

    /// <summary>Closes a client's connection, as kicked, as replaced, or with a reason of the game's own.</summary>
    public void Kick(Handle handle, Reason reason = Reason.Kicked, string detail = "")
    {
        using var batch = Native.Borrow();
        fangate_batch_kick(batch.Pointer, handle, checked((ushort)reason), Text.Checked(detail)).Check();
    }

    /// <summary>Like <see cref="Kick"/>, for a user on any gateway, attached to this backend or not.</summary>
    public void KickUser(string user, Reason reason = Reason.Kicked, string detail = "")
    {
        using var batch = Native.Borrow();
        fangate_batch_kick_user(batch.Pointer, Text.Checked(user), checked((ushort)reason), Text.Checked(detail)).Check();
    }

    /// <summary>
    /// Asks to move a client's route to <c>backend</c> or <c>backend/instance</c>. Freeze the character first. The answer is
    /// <see cref="Detached"/> or <see cref="TransferFailed"/>.
    /// </summary>
    public void Transfer(Handle handle, string address, ReadOnlySpan<byte> state)
    {
        using var batch = Native.Borrow();
        fangate_batch_transfer(batch.Pointer, handle, Text.Checked(address), state, state.Length).Check();
    }

    /// <summary>
    /// Accepts an offered transfer. The client belongs to this backend only once <see cref="Attached"/> arrives.
    /// </summary>
    public void AcceptTransfer(Handle handle)
    {
        using var batch = Native.Borrow();
        fangate_batch_accept_transfer(batch.Pointer, handle).Check();
    }

    /// <summary>
    /// Refuses an offered transfer. The source backend receives the first 255 bytes of <paramref name="detail"/>.
    /// </summary>
    public void RefuseTransfer(Handle handle, string detail = "")
    {
        using var batch = Native.Borrow();
        fangate_batch_refuse_transfer(batch.Pointer, handle, Text.Checked(detail)).Check();
    }

    /// <summary>Moves all of another batch's commands to the end of this one.</summary>
    public void Append(Batch other)
    {
        using var batch = Native.Borrow();
        using var source = other.Native.Borrow();
        fangate_batch_append(batch.Pointer, source.Pointer).Check();
    }

    /// <summary>Drops every command.</summary>
    public void Clear()
    {
        using var batch = Native.Borrow();
        fangate_batch_clear(batch.Pointer).Check();
    }

    /// <summary>Frees the batch, with any commands in it.</summary>
    public void Dispose() => fangate_batch_free(Native.Release());
}
