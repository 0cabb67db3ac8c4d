using Fangate.Backends.Native;
using static Fangate.Backends.Native.Library;

namespace Fangate.Backends;

/// <summary>
/// A private channel for members that change often. Adding and removing members sends nothing: the gateways receive the
/// net change when you publish.
/// </summary>
/// <param name="number">Yours to choose. No two private channels may share one.</param>
public sealed unsafe class LazyChannel(ulong number) : IDisposable
{
    private readonly NativeObject native = new(fangate_lazy_channel_new(number), nameof(LazyChannel), Free);

    /// <summary>The number that the channel was created with.</summary>
    public ulong Number { get; } = number;

    /// <summary>The number of members.</summary>
    public int Count
    {
        get
        {
            using var channel = native.Borrow();
            return (int)fangate_lazy_channel_members(channel.Pointer, [], 0);
        }
    }

    /// <summary>Adds a member, unless it is one already.</summary>
    public void Add(Handle handle)
    {
        using var channel = native.Borrow();
        fangate_lazy_channel_insert(channel.Pointer, handle).Check();
    }

    /// <summary>
    /// Removes a client, if it is a member. Call this for a detached client too, since the channel does not notice a
    /// detach.
    /// </summary>
    public void Remove(Handle handle)
    {
        using var channel = native.Borrow();
        fangate_lazy_channel_remove(channel.Pointer, handle).Check();
    }

    /// <summary>Whether a client is a member.</summary>
    public bool Contains(Handle handle)
    {
        using var channel = native.Borrow();
        return fangate_lazy_channel_contains(channel.Pointer, handle) != 0;
    }

    /// <summary>A copy of the members.</summary>
    public Handle[] ToArray()
    {
        using var channel = native.Borrow();
        var members = new Handle[Count];
        fangate_lazy_channel_members(channel.Pointer, members, members.Length);
        return members;
    }

    /// <summary>Sends to the members, leaving out <paramref name="except"/>.</summary>
    public void Publish(Batch batch, Message message, Handle? except = null)
    {
        using var channel = native.Borrow();
        using var commands = batch.Native.Borrow();
        Handle excepted = except.GetValueOrDefault();
        fixed (byte* payload = message.Payload)
        {
            fangate_lazy_channel_publish(channel.Pointer, commands.Pointer, except is null ? null : &excepted, message.ToRaw(payload)).Check();
        }
    }

    /// <summary>Writes the pending changes of membership to a batch, without publishing.</summary>
    public void Sync(Batch batch)
    {
        using var channel = native.Borrow();
        using var commands = batch.Native.Borrow();
        fangate_lazy_channel_sync(channel.Pointer, commands.Pointer).Check();
    }

    /// <summary>Removes every member, here and on the gateways. The channel can be used again.</summary>
    public void Close(Batch batch)
    {
        using var channel = native.Borrow();
        using var commands = batch.Native.Borrow();
        fangate_lazy_channel_close(channel.Pointer, commands.Pointer).Check();
    }

    /// <summary>
    /// Frees the channel without telling the gateways, so <see cref="Close"/> it first unless the backend is stopping.
    /// </summary>
    public void Dispose() => Free(native.Release());

    private static void Free(nint channel) => fangate_lazy_channel_free(channel, 0);
}
