using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using Fangate.Backends.Native;
using static Fangate.Backends.Native.Library;

namespace Fangate.Backends;

/// <summary>
/// A named service behind any number of gateways. Its links run on a native thread, which sends heartbeats and redials
/// whatever your code or the garbage collector does. Read events in one place; any thread may call the other members.
/// </summary>
public sealed class Backend : IDisposable, IAsyncDisposable
{
    private static readonly TimeSpan DisposeTimeout = TimeSpan.FromSeconds(1);
    /// <summary>How soon a task that waits for room or for links looks again.</summary>
    private static readonly TimeSpan RetryDelay = TimeSpan.FromMilliseconds(2);

    private readonly NativeObject native;
    private readonly SenderHandle sender;
    private readonly EventReader reader = new();
    /// <summary>Becomes readable when an event comes after a read has found none.</summary>
    private readonly Socket wakeup;

    /// <summary>Starts dialling, and returns without waiting for any gateway.</summary>
    /// <exception cref="ArgumentException">The name, an address or the key is malformed, or a key is needed.</exception>
    public Backend(BackendOptions options)
    {
        nint backend = Start(options);
        native = new NativeObject(backend, nameof(Backend), static leaked => Close(leaked, DisposeTimeout));
        sender = fangate_sender_new(backend);
        UsesIoUring = fangate_backend_uses_io_uring(backend) != 0;
        fangate_backend_wakeup_socket(backend, out int socket).Check();
        wakeup = new Socket(new SafeSocketHandle(socket, ownsHandle: true));
    }

    /// <summary>Whether the links use io_uring.</summary>
    public bool UsesIoUring { get; }

    /// <summary>
    /// Takes the next event without waiting, as a tick loop does. Returns false if there is none, or after a shutdown.
    /// </summary>
    public bool TryRead([NotNullWhen(true)] out BackendEvent? next)
    {
        using var backend = native.BorrowIfAlive();
        next = backend.Pointer == 0 ? null : reader.Next(backend.Pointer);
        return next is not null;
    }

    /// <summary>Waits for the next event. Returns null after a shutdown. Cancelling the wait loses no event.</summary>
    public async ValueTask<BackendEvent?> ReadAsync(CancellationToken cancellation = default)
    {
        cancellation.ThrowIfCancellationRequested();
        BackendEvent? next;
        while (!TryRead(out next))
        {
            if (!await WaitForWakeupAsync(cancellation).ConfigureAwait(false)) break;
        }
        return next;
    }

    /// <summary>Yields every event until the backend shuts down. Leaving the loop loses no event.</summary>
    public async IAsyncEnumerable<BackendEvent> ReadAllAsync([EnumeratorCancellation] CancellationToken cancellation = default)
    {
        while (await ReadAsync(cancellation).ConfigureAwait(false) is { } next) yield return next;
    }

    /// <summary>Sends and empties a batch, and blocks while a link is full.</summary>
    /// <exception cref="CommandRejectedException">Some commands were left out, and the rest were sent.</exception>
    public void Flush(Batch batch)
    {
        using var commands = batch.Native.Borrow();
        fangate_sender_flush(sender, commands.Pointer).Check();
    }

    /// <summary>Like <see cref="Flush"/>, but returns false and leaves the batch as it was if a link is full.</summary>
    public bool TryFlush(Batch batch)
    {
        using var commands = batch.Native.Borrow();
        Status status = fangate_sender_try_flush(sender, commands.Pointer);
        if (status == Status.Full) return false;
        status.Check();
        return true;
    }

    /// <summary>Like <see cref="Flush"/>, without blocking a thread. If it is cancelled, the batch is as it was.</summary>
    public async ValueTask FlushAsync(Batch batch, CancellationToken cancellation = default)
    {
        while (!TryFlush(batch)) await Task.Delay(RetryDelay, cancellation).ConfigureAwait(false);
    }

    /// <summary>
    /// Waits until at least <paramref name="count"/> links are up. Events stay in the queue meanwhile.
    /// </summary>
    /// <exception cref="TimeoutException">It names the last failed dial. Dialling goes on.</exception>
    public async Task WaitForLinksAsync(int count, TimeSpan timeout, CancellationToken cancellation = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        long began = Stopwatch.GetTimestamp();
        while (WhyNotLinked(count) is { } problem)
        {
            if (timeout != Timeout.InfiniteTimeSpan && Stopwatch.GetElapsedTime(began) >= timeout) throw new TimeoutException(problem);
            await Task.Delay(RetryDelay, cancellation).ConfigureAwait(false);
        }
    }

    /// <summary>The links that are up.</summary>
    public uint[] GetLinks()
    {
        uint[] links = [];
        int count;
        while ((count = (int)fangate_sender_links(sender, links, links.Length)) > links.Length) links = new uint[count];
        return links[..count];
    }

    /// <summary>Asks for a named channel's members on all gateways. They come as <see cref="MembersPage"/> events.</summary>
    public PresenceId ListMembers(string channel)
    {
        using var backend = native.Borrow();
        fangate_backend_list_members(backend.Pointer, Text.Checked(channel), out ulong id).Check();
        return new PresenceId(id);
    }

    /// <summary>
    /// Like <see cref="ListMembers"/>, and then reports each later change as <see cref="MemberJoined"/> or
    /// <see cref="MemberLeft"/>.
    /// </summary>
    public PresenceId Watch(string channel)
    {
        using var backend = native.Borrow();
        fangate_backend_watch(backend.Pointer, Text.Checked(channel), out ulong id).Check();
        return new PresenceId(id);
    }

    /// <summary>Ends a watch or a list. Its events that are already queued are still delivered.</summary>
    public void Unwatch(PresenceId id)
    {
        using var backend = native.Borrow();
        fangate_backend_unwatch(backend.Pointer, id.Number).Check();
    }

    /// <summary>Replaces the list of gateways. Links to those that stay are untouched.</summary>
    public void SetGateways(params IEnumerable<string> gateways)
    {
        string list = Text.List(gateways);
        using var backend = native.Borrow();
        fangate_backend_set_gateways(backend.Pointer, list).Check();
    }

    /// <summary>Changes the key for later dials. Links that are up stay up.</summary>
    public void SetKey(string key)
    {
        using var backend = native.Borrow();
        fangate_backend_set_key(backend.Pointer, Text.Checked(key)).Check();
    }

    /// <summary>
    /// Returns transferred clients whose <see cref="Attached"/> you have not read to their sources, sends what was
    /// flushed, and closes every link. The result is true if all of that was done in time.
    /// </summary>
    public Task<bool> ShutdownAsync(TimeSpan timeout) => Task.Run(() => Shutdown(timeout));

    /// <summary>Shuts the backend down, waiting up to a second.</summary>
    public void Dispose() => Shutdown(DisposeTimeout);

    /// <inheritdoc cref="Dispose"/>
    public ValueTask DisposeAsync() => new(ShutdownAsync(DisposeTimeout));

    private static nint Start(BackendOptions options)
    {
        using var texts = new TextArena();
        nint backend;
        if (options.Discover is null)
        {
            fangate_backend_start(options.ToRaw(texts), out backend).Check();
            return backend;
        }
        using var directory = options.Discover.Native.Borrow();
        fangate_backend_start_discovering(options.ToRaw(texts), directory.Pointer, out backend).Check();
        return backend;
    }

    private static bool Close(nint backend, TimeSpan timeout)
    {
        uint timeoutMs = timeout == Timeout.InfiniteTimeSpan ? uint.MaxValue : uint.CreateSaturating(timeout.TotalMilliseconds);
        return fangate_backend_close(backend, timeoutMs) == Status.Ok;
    }

    private bool Shutdown(TimeSpan timeout)
    {
        bool isClean = Close(native.Release(), timeout);
        sender.Dispose();
        wakeup.Dispose();
        return isClean;
    }

    private string? WhyNotLinked(int count)
    {
        using var backend = native.Borrow();
        return fangate_backend_wait_for_links(backend.Pointer, count, 0) == Status.Ok ? null : Statuses.LastError;
    }

    /// <summary>False once the backend has shut down.</summary>
    private async ValueTask<bool> WaitForWakeupAsync(CancellationToken cancellation)
    {
        try
        {
            return await wakeup.ReceiveAsync(new byte[16], cancellation).ConfigureAwait(false) > 0;
        }
        catch (Exception error) when (error is ObjectDisposedException or SocketException { SocketErrorCode: SocketError.OperationAborted })
        {
            return false;
        }
    }
}
