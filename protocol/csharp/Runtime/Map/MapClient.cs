#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using System.Text;

namespace Fangate.Map
{
    /// <summary>
    /// What a client knows of its map: its ghosts and background, the server's clock and the player's own moves and skills. <c>now</c> is
    /// always seconds on one steady clock, such as Unity's <c>Time.realtimeSinceStartupAsDouble</c>.
    /// </summary>
    public sealed class MapClient
    {
        private const double TicksPerSecond = MapClock.TicksPerSecond;
        private const double MaxExtrapolationTicks = 15;
        /// <summary>
        /// How many ticks past the map's last message ghosts keep moving. The gaps between an NPC's reports need 3.
        /// </summary>
        private const double UnheardTicks = 6;
        private const double PingSeconds = 1;
        /// <summary>A ping's nonce is the time at which it was sent, in tenths of a millisecond.</summary>
        private const double NoncesPerSecond = 10_000;
        /// <summary>For this long after a resume, the map accepts the moves that the outage delayed.</summary>
        private const double LateMovesSeconds = 10;
        private const int MaxCatalogBytes = 64 << 20;

        private readonly string route;
        private readonly MapRequests requests;
        private readonly MapMessage message = new();
        private readonly Dictionary<uint, Ghost> ghosts = new();
        private readonly Background background = new();
        private readonly OwnSkills ownSkills = new();
        private readonly ByteQueue catalogText = new();
        private readonly MapClock clock = new();
        private readonly DrawingDelay delay = new();
        private readonly MoveReports reports;
        /// <summary>These three fields are set when the catalog arrives, and cleared with it.</summary>
        private SkillDefinition[] skills = Array.Empty<SkillDefinition>();
        private bool[] openDoors = Array.Empty<bool>();
        private Threats? threats;
        private uint ownId;
        private string mapName = "";
        /// <summary>These requests are made only once, and so wait until they can be sent.</summary>
        private bool owesGetCatalog;
        private bool owesAcceptBackground;
        private bool owesWatchDoors;
        private bool owesWatchCatalog;
        private double updatedAt;
        private double nextPingAt;
        private double heardAt;
        private double resumedAt = double.NegativeInfinity;

        /// <summary>
        /// Creates a map client that sends on this route of a client. Pass it that client's events with
        /// <see cref="Handle"/>.
        /// </summary>
        public MapClient(Client client, string route = "world")
            : this((kind, payload) => client.Send(route, kind, payload), route) { }

        /// <summary>Creates a map client that sends through your own function.</summary>
        public MapClient(MapSender sender, string route = "world")
        {
            this.route = route;
            requests = new MapRequests(sender);
            reports = new MoveReports(requests, now => TakesTicks ? NewestTickAt(now) : null);
        }

        /// <summary>Raised for each of the map's messages, after it has been applied.</summary>
        public event Action<MapMessage>? Heard;
        /// <summary>A creature has become a ghost.</summary>
        public event Action<Ghost>? Spawned;
        /// <summary>A ghost has left the view or passed to the background, or the client has left the map.</summary>
        public event Action<Ghost>? Despawned;

        /// <summary>The creatures that the client knows in full, the player's own included.</summary>
        public Dictionary<uint, Ghost>.ValueCollection Ghosts => ghosts.Values;
        /// <summary>In a crowd, everybody in view who is not a ghost, as of the last <see cref="Update"/> and in no order.</summary>
        public IReadOnlyList<Figure> Background => background.Figures;
        /// <summary>Everybody in view, each once: the background, and then the ghosts.</summary>
        public IEnumerable<Figure> Everybody => Background.Concat(Ghosts.Select(FigureOf));
        /// <summary>
        /// Whether to ask the map for the background. A game that draws only <see cref="Ghosts"/> gets more of them
        /// with this off. The client reads it when a map's catalog first arrives.
        /// </summary>
        public bool WantsBackground { get; set; } = true;
        /// <summary>The player's creature, or null outside a map.</summary>
        public Ghost? Own => Find(ownId);
        /// <summary>The map's content, once it has come.</summary>
        public JsonValue? Catalog { get; private set; }
        /// <summary>The user's characters, while the client is on the selection screen.</summary>
        public CharacterList? Selection { get; private set; }
        /// <summary>The player's own motion. The game writes it, and the server may correct it.</summary>
        public Motion Motion { get; set; }
        /// <summary>How fast the player may move, in metres a second.</summary>
        public float SpeedLimit { get; private set; }
        /// <summary>The player's ammunition.</summary>
        public uint Ammo { get; private set; }
        /// <summary>The round-trip time to the map server in seconds, or NaN before the first answer.</summary>
        public double RoundTrip { get; private set; } = double.NaN;

        /// <summary>Whether the map has lag compensation. An older map counts an echo as malformed.</summary>
        private bool TakesTicks => Catalog?["max_rewind"].IsNull == false;

        /// <summary>The ghost with this id, if it is in view.</summary>
        public Ghost? Find(uint id) => ghosts.TryGetValue(id, out Ghost? ghost) ? ghost : null;

        /// <summary>The server's tick, as it reaches this client.</summary>
        public double TickAt(double now) => clock.TickAt(now);

        /// <summary>The tick at which to draw casts, shots and animations. The map judges dodges by it.</summary>
        public double NewestTickAt(double now) => clock.NewestTickAt(now);

        /// <summary>The tick at which other creatures are placed. The map judges attacks by it.</summary>
        public double DrawnTickAt(double now) => NewestTickAt(now) - delay.Ticks;

        /// <summary>The ghost's maximum health, from the game's rules or else from its archetype.</summary>
        public uint MaxHealthOf(Ghost ghost) =>
            ghost.MaxHealth > 0 ? ghost.MaxHealth : (uint)(Catalog?["creatures"][ghost.Archetype]["health"].Number ?? 0);

        /// <summary>Converts a ghost to a figure, so that one routine can draw ghosts and the background.</summary>
        public Figure FigureOf(Ghost ghost)
        {
            var look = new Look(ghost.Archetype, ghost.Condition.Faction, ghost.Condition.IsDead, ghost.Condition.IsIdle);
            return new Figure(ghost.Id, look, ghost.Motion, Math.Min((float)ghost.Health / Math.Max(MaxHealthOf(ghost), 1), 1));
        }

        /// <summary>Whether a door is open, by its index in the catalog's <c>terrain.doors</c>. A closed one is a box like any other.</summary>
        public bool IsDoorOpen(int door) => (uint)door < openDoors.Length && openDoors[door];

        /// <summary>
        /// Whether the last skill of this ghost can reach the player. If so, draw the skill's volumes at
        /// <see cref="Ghost.Reported"/>, since that is where the map tests them.
        /// </summary>
        public bool IsThreat(Ghost ghost) => Own is Ghost own && threats != null && threats.IsInReach(ghost, own);

        /// <summary>When a skill may be used again.</summary>
        public double ReadyAt(int skill) => ownSkills.ReadyAt(skill);

        /// <summary>Whether the map will accept this skill, as far as the client can tell.</summary>
        public bool CanCast(int skill, double now)
        {
            if (DefinitionOf(skill) is not SkillDefinition definition || Own is not Ghost own || own.Condition.IsDead) return false;
            if (Find(own.Condition.Partner) is Ghost mount && Catalog?["creatures"][mount.Archetype]["kind"].Text == "camera") return false;
            return definition.Ammo <= Ammo - ownSkills.AmmoOwed && ownSkills.IsReady(skill, definition, now);
        }

        /// <summary>Uses a skill at the time of the last <see cref="Update"/>.</summary>
        public SendResult Cast(int skill, Vector3 aim) => Cast(skill, aim, updatedAt);

        /// <summary>
        /// Uses a skill, by its index in the catalog, from the position in <see cref="Motion"/>. If
        /// <see cref="CanCast"/> is true, the skill shows at once as the <see cref="Ghost.Cast"/> of <see cref="Own"/>,
        /// and is removed again if the map refuses it.
        /// </summary>
        public SendResult Cast(int skill, Vector3 aim, double now)
        {
            SkillDefinition? definition = CanCast(skill, now) ? skills[skill] : null;
            // The map has to know when a dash left its starting point, even if the player has stood there for long.
            if (definition?.HasDash == true) reports.Report(Motion, now);
            else if (definition != null) reports.ReportChange(Motion, now);
            SendResult result = requests.Cast(skill, aim, TakesTicks ? (NewestTickAt(now), DrawnTickAt(now)) : null);
            if (result != SendResult.Ok) return result;
            if (definition != null) ownSkills.Predict(new SkillCast(skill, aim, NewestTickAt(now)), definition, now);
            else ownSkills.AwaitAnswer(skill);
            ShowOwnCast();
            return result;
        }

        /// <summary>
        /// Returns how far the player's dash has moved since the last call, or null outside a dash. Call this in each
        /// frame, and move <see cref="Motion"/> by the step instead of by the player's input, with the game's own
        /// collisions.
        /// </summary>
        public DashStep? TakeDashStep(double now) => ownSkills.TakeDashStep(now);

        /// <summary>Sends chat text of 1 to 256 bytes to all who see the player.</summary>
        public SendResult Say(string text) => requests.Say(text);

        /// <summary>Enters or leaves a vehicle or camera.</summary>
        public SendResult Use(Usage usage) => requests.Use(usage);

        /// <summary>
        /// On the selection screen, enters the world as this character. The map answers with <c>Welcome</c> or
        /// <c>SelectionRefused</c>.
        /// </summary>
        public SendResult ChooseCharacter(string id) => requests.ChooseCharacter(id);

        /// <summary>
        /// On the selection screen, adds a character, with one of the list's classes and the game's own bytes. The map
        /// answers with a new list or <c>SelectionRefused</c>, as it does after a rename or a deletion.
        /// </summary>
        public SendResult CreateCharacter(string name, string className = "", ReadOnlySpan<byte> options = default) =>
            requests.CreateCharacter(name, className, options);

        /// <summary>On the selection screen: gives a character another name.</summary>
        public SendResult RenameCharacter(string id, string name) => requests.RenameCharacter(id, name);

        /// <summary>On the selection screen: deletes a character for good.</summary>
        public SendResult DeleteCharacter(string id) => requests.DeleteCharacter(id);

        /// <summary>
        /// Leaves the world for the selection screen. The map answers with a list of characters or <c>Refused</c>.
        /// </summary>
        public SendResult SwitchCharacter() => requests.SwitchCharacter();

        /// <summary>Applies an event of the client. Call this for every event that you poll.</summary>
        public void Handle(in ClientEvent next, double now)
        {
            bool isRouteGone = next.Type is ClientEventType.RouteDown or ClientEventType.Transferred && next.Route == route;
            bool isSessionGone = next.Type is ClientEventType.Reconnecting or ClientEventType.Closed;
            if (isRouteGone || isSessionGone) Clear();
            if (isSessionGone) resumedAt = double.NegativeInfinity;
            if (next.Type == ClientEventType.Resumed) resumedAt = now;
            if (next.Type == ClientEventType.Message) Receive(next.Kind, next.Payload.Span, now);
        }

        /// <summary>Applies one message. Returns false if it is not one of the map server's.</summary>
        public bool Receive(uint kind, ReadOnlySpan<byte> payload, double now)
        {
            bool isRead = ShortForms.IsShort(kind) ? ShortForms.Expand(kind, payload, ghosts, message) : message.Read(kind, payload);
            if (!isRead) return false;
            heardAt = now;
            Apply(now);
            return true;
        }

        /// <summary>
        /// Updates every creature's drawn position, and sends the reports and pings that are due. Call this in each
        /// frame.
        /// </summary>
        public void Update(double now)
        {
            updatedAt = now;
            if (ownId == 0) return;
            delay.Update(Catalog?["max_rewind"].Number ?? 0, clock.UsualRoundTrip, now);
            double tick = DrawnTickAt(now);
            double horizon = TickAt(heardAt) + UnheardTicks;
            foreach (Ghost ghost in ghosts.Values) ghost.Place(tick, MaxExtrapolationTicks, horizon);
            background.Place(tick, horizon);
            if (Own is Ghost own) own.Motion = Motion;
            SendOwedRequests();
            reports.Update(Motion, now);
            if (IsReportUrgent(now)) reports.Report(Motion, now);
            if (now >= nextPingAt)
            {
                nextPingAt = now + PingSeconds;
                requests.Ping(ToNonce(now));
            }
        }

        private static uint ToNonce(double now) => (uint)(long)(now * NoncesPerSecond);

        private SkillDefinition? DefinitionOf(int skill) => (uint)skill < skills.Length ? skills[skill] : null;

        private bool IsReportUrgent(double now)
        {
            if (Own is not Ghost own || threats == null || !TakesTicks) return false;
            // The map extrapolates the last report in a straight line to find where the player's own skill strikes
            // from, so a change of course must be reported at once.
            if (ownSkills.IsBusy(now) && reports.HasChangedCourse(Motion)) return true;
            return threats.NeedsReport(Ghosts, own, reports.ReportedTick, NewestTickAt(now));
        }

        private void ShowOwnCast()
        {
            if (Own is Ghost own) own.Cast = ownSkills.Cast;
        }

        private void SendOwedRequests()
        {
            if (owesGetCatalog) owesGetCatalog = requests.GetCatalog() != SendResult.Ok;
            if (owesAcceptBackground) owesAcceptBackground = requests.AcceptBackground() != SendResult.Ok;
            if (owesWatchDoors) owesWatchDoors = requests.WatchDoors() != SendResult.Ok;
            if (owesWatchCatalog) owesWatchCatalog = requests.WatchCatalog() != SendResult.Ok;
        }

        private void Enter(double now)
        {
            // A map that was deployed during an outage has the player where the outage began, and none of its moves since.
            bool followsOutage = message.Text == mapName && now < resumedAt + LateMovesSeconds;
            List<Motion> missed = followsOutage ? reports.MissedAfter(message.Position) : new List<Motion>();
            Clear();
            ownId = message.Id;
            mapName = message.Text;
            clock.Set(message.Tick, now);
            nextPingAt = now;
            owesGetCatalog = true;
            SendOwedRequests();
            Correct();
            if (missed.Count == 0) return;
            reports.Repeat(missed, now);
            Motion = missed[missed.Count - 1];
        }

        private void Clear()
        {
            foreach (Ghost ghost in ghosts.Values) Despawned?.Invoke(ghost);
            ghosts.Clear();
            background.Clear();
            ownSkills.Clear();
            catalogText.Clear();
            ownId = 0;
            Catalog = null;
            skills = Array.Empty<SkillDefinition>();
            openDoors = Array.Empty<bool>();
            threats = null;
            Selection = null;
            owesAcceptBackground = false;
            owesWatchDoors = false;
            owesWatchCatalog = false;
        }

        private void Apply(double now)
        {
            switch (message.Kind)
            {
                case MapMessageKind.Welcome:
                    Enter(now);
                    break;
                case MapMessageKind.Characters:
                    Clear();
                    Selection = message.Selection;
                    break;
                case MapMessageKind.Corrected:
                    Correct();
                    break;
                case MapMessageKind.Catalog:
                    TakeCatalogPart(now);
                    break;
                case MapMessageKind.Doors:
                    TakeDoors();
                    break;
                case MapMessageKind.Refused when message.RefusedKind == MapRequests.CastKind:
                    ownSkills.Refuse();
                    ShowOwnCast();
                    break;
                case MapMessageKind.Vitals:
                    SpeedLimit = message.SpeedLimit;
                    Ammo = message.Ammo;
                    for (int index = 0; index < message.Cooldowns.Count; index++)
                    {
                        (int skill, uint ticks) = message.Cooldowns[index];
                        ownSkills.SetCooldown(skill, now + ticks / TicksPerSecond - clock.UsualRoundTrip);
                    }
                    break;
                case MapMessageKind.Pong:
                    if (TakesTicks) requests.Echo(message.Tick);
                    RoundTrip = (ToNonce(now) - message.Nonce) / NoncesPerSecond;
                    clock.Adjust(message.Tick, RoundTrip, now);
                    reports.Confirm(now - RoundTrip);
                    background.NoteTick(message.Tick);
                    break;
                case MapMessageKind.Spawn:
                    Spawn(clock.Widen(message.Tick, now));
                    break;
                case MapMessageKind.Despawn or MapMessageKind.Demoted:
                    Despawn();
                    break;
                case MapMessageKind.Moved:
                    long movedTick = clock.Widen(message.Tick, now);
                    Find(message.Id)?.Report(movedTick, message.Motion);
                    background.NoteTick(movedTick);
                    break;
                case MapMessageKind.Snapshot:
                    background.TakeSnapshot(message.Entries, clock.Widen(message.Tick, now), message.Keep, ghosts);
                    break;
                case MapMessageKind.CastCancelled when Find(message.Id) is Ghost caster:
                    CancelCast(caster);
                    break;
                case >= MapMessageKind.Casting when Find(message.Id) is Ghost ghost:
                    ApplyEvent(ghost, now);
                    break;
            }
            Heard?.Invoke(message);
        }

        private void Spawn(long tick)
        {
            var ghost = new Ghost(message, tick);
            if (background.Remove(ghost.Id) is Figure figure && figure.Look.Archetype == ghost.Archetype && background.PlacedTick is double placed)
            {
                ghost.ContinueFrom(figure.Motion, placed);
            }
            background.NoteTick(tick);
            ghosts[ghost.Id] = ghost;
            Spawned?.Invoke(ghost);
        }

        private void Despawn()
        {
            bool isDemoted = message.Kind == MapMessageKind.Demoted;
            message.Kind = MapMessageKind.Despawn;
            if (!ghosts.Remove(message.Id, out Ghost? ghost)) return;
            if (isDemoted) background.TakeGhost(ghost, FigureOf(ghost), message.Keep);
            else background.NoteDespawn(ghost.Id);
            Despawned?.Invoke(ghost);
        }

        private void CancelCast(Ghost ghost)
        {
            ghost.Cast = null;
            if (ghost.Id != ownId) return;
            ownSkills.Cancel();
            ShowOwnCast();
        }

        private void ApplyEvent(Ghost ghost, double now)
        {
            ghost.Sequence = message.Sequence;
            ghost.EventTick = message.Tick;
            switch (message.Kind)
            {
                case MapMessageKind.Hurt:
                case MapMessageKind.Healed:
                    ghost.Health = message.Health;
                    break;
                case MapMessageKind.Changed:
                    ChangeCondition(ghost);
                    break;
                case MapMessageKind.Named:
                    ghost.Name = message.Text;
                    break;
                case MapMessageKind.Public:
                    ghost.Data = message.Data.ToArray();
                    break;
                case MapMessageKind.Casting when ghost.Id == ownId:
                    ownSkills.Confirm(new SkillCast(message.Skill, message.Direction, NewestTickAt(now)), DefinitionOf(message.Skill), now);
                    ShowOwnCast();
                    break;
                case MapMessageKind.Casting:
                    ghost.Cast = new SkillCast(message.Skill, message.Direction, clock.Widen(message.Tick, now));
                    break;
                case MapMessageKind.Shot when Own is Ghost own:
                    threats?.NoteShot(message, clock.Widen(message.Tick, now), ghost, own);
                    break;
            }
        }

        private void ChangeCondition(Ghost ghost)
        {
            bool endsSkill = message.Condition.IsDead || message.Condition.Partner != ghost.Condition.Partner;
            ghost.Condition.CopyFrom(message.Condition);
            ghost.MaxHealth = message.MaxHealth;
            if (!endsSkill) return;
            ghost.Cast = null;
            if (ghost.Id == ownId) ownSkills.End();
        }

        private void TakeDoors()
        {
            var bytes = new FieldReader(message.Data);
            long bits = 0;
            for (int door = 0; door < openDoors.Length; door++)
            {
                if (door % 8 == 0) bits = bytes.Fixed(1);
                openDoors[door] = ((bits >> (door % 8)) & 1) == 1;
            }
        }

        private void Correct()
        {
            ownSkills.StopDash();
            Motion = new Motion { Position = message.Position, Heading = Motion.Heading, Facing = Motion.Facing };
            reports.Restart(message.Epoch, Motion);
        }

        private void TakeCatalogPart(double now)
        {
            if (catalogText.Length < MaxCatalogBytes) catalogText.Add(message.Data);
            if (!message.IsLast) return;
            bool isReload = Catalog != null;
            Catalog = JsonValue.Parse(Encoding.UTF8.GetString(catalogText.Span));
            catalogText.Clear();
            if (Catalog == null) return;
            skills = Catalog["skills"].Items.Select(skill => new SkillDefinition(skill)).ToArray();
            threats = new Threats(Catalog, skills, isReload ? threats : null);
            if (isReload) return;
            openDoors = Catalog["terrain"]["doors"].Items.Select(door => door["open"].IsTrue).ToArray();
            owesWatchCatalog = Catalog["reloads"].IsTrue;
            owesAcceptBackground = WantsBackground && Catalog["view"]["background"].IsTrue;
            owesWatchDoors = openDoors.Length > 0;
            SendOwedRequests();
            // The map rewinds only as far as the round trip that it has measured, so the client pings at once.
            if (TakesTicks) nextPingAt = now;
        }
    }
}
