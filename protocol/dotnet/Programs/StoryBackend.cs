using System.Collections.Concurrent;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;
using Fangate.Backends;

namespace Fangate.Programs;

/// <summary>The backend that tests/system/sdk_stories drives: commands come on standard input, and events go to standard output.</summary>
internal sealed class StoryBackend(Backend backend, LazyChannel lazy)
{
    private readonly ConcurrentDictionary<string, Handle> handles = new();
    private readonly Dictionary<Handle, string> users = [];
    private readonly Dictionary<string, PresenceId> watches = [];
    /// <summary>The users so far of each list. It is locked, so that no page can come before its list is here.</summary>
    private readonly Dictionary<PresenceId, List<string>> lists = [];

    public static async Task RunAsync()
    {
        JsonNode start = JsonNode.Parse(Console.ReadLine()!)!;
        using var directory = start["nats"] is { } url ? new GatewayDirectory(new() { Urls = [(string)url!] }) : null;
        await using var backend = new Backend(new()
        {
            Name = Text(start, "name"),
            Key = Text(start, "key"),
            Gateways = Texts(start, "gateways"),
            Takeover = (bool?)start["takeover"] ?? false,
            AwayEvents = (bool?)start["awayEvents"] ?? false,
            LagEvents = (bool?)start["lagEvents"] ?? false,
            Discover = directory,
            Claim = start["epoch"] is { } epoch ? new NameClaim(1, (ulong)epoch) : null,
            Redial = (TimeSpan.FromMilliseconds(10), TimeSpan.FromMilliseconds(100)),
        });
        using var lazy = new LazyChannel(1);
        var story = new StoryBackend(backend, lazy);
        Task obeying = Task.Run(story.ObeyInputAsync);
        await await Task.WhenAny(story.ReportEventsAsync(), obeying);
        await obeying;
    }

    private static string Text(JsonNode command, string field) => (string?)command[field] ?? "";

    private static string[] Texts(JsonNode command, string field) => command[field].Deserialize<string[]>() ?? [];

    private static string Text(ReadOnlyMemory<byte> bytes) => Encoding.UTF8.GetString(bytes.Span);

    private static string Name(Enum value) => value.ToString().ToLowerInvariant();

    private static void Write(object line) => Console.WriteLine(JsonSerializer.Serialize(line));

    private static Message ReadMessage(JsonNode command)
    {
        uint kind = (uint)command["kind"]!;
        byte[] payload = Encoding.UTF8.GetBytes(Text(command, "payload"));
        Message message = Text(command, "delivery") switch
        {
            "droppable" => Message.Droppable(kind, payload),
            "latest" => Message.Latest(kind, payload, (ulong)command["latestKey"]!),
            _ => Message.Reliable(kind, payload),
        };
        return message.MayWait(TimeSpan.FromMilliseconds((long?)command["waitMs"] ?? 0));
    }

    private async Task ObeyInputAsync()
    {
        using var batch = new Batch();
        while (Console.ReadLine() is { } line)
        {
            JsonNode command = JsonNode.Parse(line)!;
            try
            {
                switch (Text(command, "do"))
                {
                    case "shutdown":
                        Write(new { @event = "shutDown", clean = await backend.ShutdownAsync(TimeSpan.FromSeconds(10)) });
                        return;
                    case "flood":
                        await FloodAsync(command, batch);
                        break;
                    default:
                        Obey(command, batch);
                        await backend.FlushAsync(batch);
                        break;
                }
            }
            catch (CommandRejectedException)
            {
                Write(new { @event = "rejected" });
            }
        }
    }

    private async Task FloodAsync(JsonNode command, Batch batch)
    {
        byte[] payload = new byte[(int)command["bytes"]!];
        for (uint kind = 0; kind < (uint)command["count"]!; kind++)
        {
            batch.Send(handles[Text(command, "user")], Message.Reliable(kind, payload));
            await backend.FlushAsync(batch);
        }
    }

    private void Obey(JsonNode command, Batch batch)
    {
        string channel = Text(command, "channel");
        string user = Text(command, "user");
        string detail = Text(command, "detail");
        var reason = (Reason)((int?)command["reason"] ?? 0);
        Handle[] many = [.. Texts(command, "users").Select(name => handles[name])];
        Handle? except = command["except"] is null ? null : handles[Text(command, "except")];
        switch (Text(command, "do"))
        {
            case "send": batch.Send(handles[user], ReadMessage(command)); break;
            case "multicast": batch.Multicast(many, ReadMessage(command)); break;
            case "publish": batch.Publish(channel, ReadMessage(command), except); break;
            case "hurry": batch.Hurry(many); break;
            case "join": batch.Join(channel, many); break;
            case "leave": batch.Leave(channel, many); break;
            case "closeChannel": batch.CloseChannel(channel); break;
            case "lazyInsert": lazy.Add(handles[user]); break;
            case "lazyRemove": lazy.Remove(handles[user]); break;
            case "lazyPublish": lazy.Publish(batch, ReadMessage(command), except); break;
            case "kick": batch.Kick(handles[user], reason, detail); break;
            case "kickUser": batch.KickUser(user, reason, detail); break;
            case "transfer": batch.Transfer(handles[user], Text(command, "address"), Encoding.UTF8.GetBytes(Text(command, "state"))); break;
            case "accept": batch.AcceptTransfer(handles[user]); break;
            case "refuse": batch.RefuseTransfer(handles[user], detail); break;
            case "setGateways": backend.SetGateways(Texts(command, "gateways")); break;
            case "keep": batch.Keep(channel, Text(command, "key"), TimeSpan.FromHours(1), ReadMessage(command)); break;
            case "forget": batch.Forget(channel, Text(command, "key")); break;
            case "watch": watches[channel] = backend.Watch(channel); break;
            case "unwatch": backend.Unwatch(watches[channel]); break;
            case "members": lock (lists) lists.Add(backend.ListMembers(channel), []); break;
            default: throw new ArgumentException($"Unknown command: {command["do"]}");
        }
    }

    private async Task ReportEventsAsync()
    {
        await foreach (BackendEvent next in backend.ReadAllAsync())
        {
            if (next is MembersPage page) ReportPage(page);
            else if (Describe(next) is { } line) Write(line);
        }
    }

    private void ReportPage(MembersPage page)
    {
        List<string>? listed;
        lock (lists) listed = lists.GetValueOrDefault(page.Id);
        if (listed is null)
        {
            foreach (Member member in page.Members) Write(new { @event = "joined", channel = page.Channel, user = member.User });
            return;
        }
        listed.AddRange(page.Members.Select(member => member.User));
        if (page.IsLast) Write(new { @event = "members", channel = page.Channel, users = listed.Order(StringComparer.Ordinal) });
    }

    private string Remember(Attachment client)
    {
        handles[client.User] = client.Handle;
        users[client.Handle] = client.User;
        return client.User;
    }

    private object? Describe(BackendEvent next) => next switch
    {
        LinkUp up => new { @event = "linkUp", gateway = up.Gateway },
        LinkDown { Link: not null } down => new { @event = "linkDown", gateway = down.Gateway, reason = down.Reason, retrying = down.Retrying },
        GoAway => new { @event = "goAway" },
        Attached(var client) => new
        {
            @event = "attached",
            user = Remember(client),
            cause = Name(client.Cause),
            route = client.Route,
            instance = client.Instance,
            data = client.Data,
            state = Text(client.State),
            source = client.Source,
        },
        TransferOffered(var client) => new { @event = "transferOffered", user = Remember(client), state = Text(client.State), source = client.Source },
        ClientMessage(var handle, var kind, var payload) => new { @event = "message", user = users[handle], kind, payload = Text(payload) },
        Detached(var handle, var reason, var origin) => new { @event = "detached", user = users[handle], reason, origin = Name(origin) },
        TransferCancelled(var handle) => new { @event = "transferCancelled", user = users[handle] },
        TransferFailed(var handle, var reason, var detail) => new { @event = "transferFailed", user = users[handle], reason, detail },
        Away(var handle) => new { @event = "away", user = users[handle] },
        Back(var handle, _) => new { @event = "back", user = users[handle] },
        ClientLag(var handle, var delay, var bytesPerSecond) =>
            new { @event = "clientLag", user = users[handle], delayMs = (long)delay.TotalMilliseconds, bytesPerSecond },
        LinkLag(_, var delay) => new { @event = "linkLag", delayMs = (long)delay.TotalMilliseconds },
        MemberJoined joined => new { @event = "joined", channel = joined.Channel, user = joined.Member.User },
        MemberLeft left => new { @event = "left", channel = left.Channel, user = left.User },
        _ => null,
    };
}
