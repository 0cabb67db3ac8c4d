// The client's side of the Fangate map server: its ghosts and background, its clock, and the player's own moves and skills.
import { Background, Figure } from "./map-background.js";
import { DrawingDelay, MapClock, TICKS_PER_MS } from "./map-clock.js";
import { Ghost } from "./map-ghost.js";
import { decode, encode } from "./map-messages.js";
import { MoveReports } from "./map-reports.js";
import { expandShort, isShort } from "./map-short.js";
import { OwnSkills } from "./map-skills.js";
import { Threats } from "./map-threats.js";

export { Figure, TICKS_PER_MS };
export * from "./map-ghost.js";
export * from "./map-messages.js";

/** @import { Client } from "./fangate.js" */
/** @import { Catalog, Message, Motion, Outgoing, Terrain, Vec3 } from "./map-messages.js" */

/** @typedef {import("./map-skills.js").DashStep} DashStep */

/** The kind by which a refusal names a cast. */
const CAST_KIND = 2;
const MAX_EXTRAPOLATION_TICKS = 15;
/** How many ticks past the map's last message ghosts keep moving. The gaps between an NPC's reports need 3. */
const UNHEARD_TICKS = 6;
const PING_MS = 1000;
/** A ping's nonce is the time at which it was sent, in tenths of a millisecond. */
const NONCES_PER_MS = 10;
/** For this long after a resume, the map accepts the moves that the outage delayed. */
const LATE_MOVES_MS = 10_000;

/** What a client knows of its map. `now` is always milliseconds on one steady clock, such as `performance.now()`. */
export class MapClient {
  /** @type {Map<number, Ghost>} */
  ghosts = new Map();
  #background = new Background();
  /** The creatures in view that are not ghosts, by id. The map sends them only in a crowd. */
  background = this.#background.figures;
  /**
   * Whether to ask the map for the background. A game that draws only {@link ghosts} gets more of them with this off.
   * The client reads it when a map's catalog first arrives.
   */
  wantsBackground = true;
  /** The id of the player's creature, or 0 outside a map. */
  ownId = 0;
  /** @type {Catalog | undefined} */
  catalog;
  /**
   * The user's characters, while the client is on the selection screen.
   * @type {Extract<Message, { type: "characters" }> | undefined}
   */
  selection;
  /**
   * The player's own motion. The game writes it, and the server may correct it.
   * @type {Motion}
   */
  motion = { x: 0, y: 0, z: 0, heading: 0, speed: 0, facing: 0 };
  speedLimit = 0;
  ammo = 0;
  #skills = new OwnSkills();
  /** The time at which each skill may be used again. */
  readyAt = this.#skills.readyAt;
  /** The round-trip time to the map server. It is `NaN` before the first answer. */
  roundTripMs = NaN;
  /**
   * When the oldest ping that has no answer was sent.
   * @type {number | undefined}
   */
  pingedAt;
  #sendOrThrow;
  #clock = new MapClock();
  #delay = new DrawingDelay();
  #reports = new MoveReports(
    (message) => this.#send(message),
    (now) => (this.#takesTicks ? this.newestTickAt(now) : undefined),
  );
  /** Created when the catalog arrives, and cleared with it. @type {Threats | undefined} */
  #threats;
  /** @type {Outgoing[]} Requests that are made only once, and so wait until they can be sent. */
  #requests = [];
  #catalogText = "";
  #catalogDecoder = new TextDecoder();
  #mapName = "";
  #nextPingAt = 0;
  #heardAt = 0;
  #resumedAt = -Infinity;

  /**
   * Returns a `MapClient` that plays on a route of `client`. It handles that client's messages, and clears its state
   * whenever the route goes down or is transferred. Pass {@link update} times from `performance.now()`.
   * @param {Client} client
   * @param {{ route?: string, onMessage?: (message: Message) => void }} [options] The route is `world` by default.
   *   `onMessage` gets each of the map's messages, after it has been applied.
   */
  static follow(client, { route = "world", onMessage = () => {} } = {}) {
    const map = new MapClient(([kind, payload]) => client.send(route, kind, payload));
    client.on("message", ({ kind, payload }) => {
      for (const message of map.receive(kind, payload, performance.now())) onMessage(message);
    });
    client.on("resumed", () => (map.#resumedAt = performance.now()));
    for (const name of /** @type {const} */ (["routeDown", "transferred"])) {
      client.on(name, (event) => event.route === route && map.clear());
    }
    for (const name of /** @type {const} */ (["reconnecting", "closed"])) {
      client.on(name, () => {
        map.#resumedAt = -Infinity;
        map.clear();
      });
    }
    return map;
  }

  /**
   * Creates a `MapClient` that you feed yourself through {@link receive} and {@link clear}. {@link MapClient.follow}
   * does that for you.
   * @param {(message: Outgoing) => void} send Sends a kind and a payload on the map's route. If it throws a
   *   `SendError`, what is still needed is sent later.
   */
  constructor(send) {
    this.#sendOrThrow = send;
  }

  get own() {
    return this.ghosts.get(this.ownId);
  }

  /** The ghost of the vehicle or camera that the player uses, if any. */
  get mount() {
    return this.ghosts.get(this.own?.condition.partner ?? 0);
  }

  /** Whether `id` is the player's creature or its {@link mount}. @param {number} id */
  isOwn(id) {
    return id === this.ownId || id === this.mount?.id;
  }

  /**
   * Everybody in view, each once: the background, and then the ghosts. Both have `id`, `archetype`, `motion`, `bornAt`,
   * and a `condition` with `faction`, `dead` and `idle`.
   * @returns {Generator<Ghost | Figure, void>}
   */
  *everybody() {
    yield* this.background.values();
    yield* this.ghosts.values();
  }

  /** @param {Ghost | Figure | undefined} creature */
  archetypeOf(creature) {
    return creature && this.catalog?.creatures[creature.archetype];
  }

  /** The creature's health as a share of its maximum, from 0 to 1. @param {Ghost | Figure} creature */
  healthShareOf(creature) {
    if (creature instanceof Figure) return creature.healthShare;
    return Math.min(creature.health / Math.max(this.maxHealthOf(creature), 1), 1);
  }

  /** The ghost's maximum health, from the game's rules or else from its archetype. @param {Ghost} ghost */
  maxHealthOf(ghost) {
    return ghost.maxHealth || (this.archetypeOf(ghost)?.health ?? 0);
  }

  /** The server's tick, as it reaches this client. @param {number} now */
  tickAt(now) {
    return this.#clock.tickAt(now);
  }

  /** The tick at which to draw casts, shots and animations. The map judges dodges by it. @param {number} now */
  newestTickAt(now) {
    return this.#clock.newestTickAt(now);
  }

  /** The tick at which other creatures are placed. The map judges attacks by it. @param {number} now */
  drawnTickAt(now) {
    return this.newestTickAt(now) - this.#delay.ticks;
  }

  /**
   * Whether the last skill of this ghost can reach the player. If so, draw the skill's volumes at `ghost.reported`,
   * since that is where the map tests them.
   * @param {Ghost} ghost
   */
  isThreat(ghost) {
    return this.own !== undefined && this.#threats !== undefined && this.#threats.isInReach(ghost, this.own);
  }

  /** Whether the map will accept this skill, as far as the client can tell. @param {number} skill @param {number} now */
  canCast(skill, now) {
    const definition = this.catalog?.skills[skill];
    if (!definition || !this.own || this.own.condition.dead) return false;
    if (this.archetypeOf(this.mount)?.kind === "camera") return false;
    return definition.ammo <= this.ammo - this.#skills.ammoOwed && this.#skills.isReady(skill, definition, now);
  }

  /**
   * Uses a skill from the position in {@link motion}. If {@link canCast} is true, the skill shows at once as
   * `own.cast`, and is removed again if the map refuses it.
   * @param {number} skill Its index in the catalog.
   * @param {Vec3} aim
   * @param {number} now
   * @returns {boolean} False if the client cannot send at present, or is on no map.
   */
  cast(skill, aim, now) {
    if (this.ownId === 0) return false;
    const definition = this.canCast(skill, now) ? this.catalog?.skills[skill] : undefined;
    // The map has to know when a dash left its starting point, even if the player has stood there for long.
    if (definition?.dash) this.#reports.report(this.motion, now);
    else if (definition) this.#reports.reportChange(this.motion, now);
    const ticks = { newest: this.newestTickAt(now), drawn: this.drawnTickAt(now) };
    if (!this.#send(encode.cast(skill, aim, this.#takesTicks ? ticks : undefined))) return false;
    if (definition) this.#skills.predict({ skill, aim, tick: ticks.newest, at: now }, definition);
    else this.#skills.awaitAnswer(skill);
    this.#showOwnCast();
    return true;
  }

  /**
   * Returns how far the player's dash has moved since the last call, or `undefined` outside a dash. Call this in each
   * frame, and move {@link motion} by the step instead of by the player's input, with the game's own collisions.
   * @param {number} now
   * @returns {DashStep | undefined}
   */
  takeDashStep(now) {
    return this.#skills.takeDashStep(now);
  }

  /**
   * On the selection screen, enters the world as this character. The map answers with `welcome` or `selectionRefused`.
   * Like the other methods for characters, this throws a `SendError` if the client cannot send at present.
   * @param {string} id
   */
  chooseCharacter(id) {
    this.#sendOrThrow(encode.chooseCharacter(id));
  }

  /**
   * On the selection screen, adds a character. The map answers with a new list or `selectionRefused`, as it does after
   * a rename or a deletion.
   * @param {string} name
   * @param {{ className?: string, options?: Uint8Array }} [choices] One of the list's classes, and the game's own bytes.
   */
  createCharacter(name, { className = "", options = new Uint8Array() } = {}) {
    this.#sendOrThrow(encode.createCharacter(name, className, options));
  }

  /** @param {string} id @param {string} name */
  renameCharacter(id, name) {
    this.#sendOrThrow(encode.renameCharacter(id, name));
  }

  /** @param {string} id */
  deleteCharacter(id) {
    this.#sendOrThrow(encode.deleteCharacter(id));
  }

  /** Leaves the world for the selection screen. The map answers with a list of characters or `refused`. */
  switchCharacter() {
    this.#sendOrThrow(encode.switchCharacter());
  }

  /** Forgets the map. Call it when the route goes down or is transferred, and before a new login. */
  clear() {
    this.ghosts.clear();
    this.#background.clear();
    this.#skills.clear();
    this.#threats = undefined;
    this.ownId = 0;
    this.catalog = undefined;
    this.selection = undefined;
    this.pingedAt = undefined;
    this.#requests = [];
    this.#catalogText = "";
    this.#catalogDecoder = new TextDecoder();
  }

  /**
   * Applies a message from the gateway, and returns it decoded. The result is empty for one of the game's own kinds. A
   * short form is returned as the ordinary message, and a ghost that passes to the background as a `despawn`.
   * @param {number} kind
   * @param {Uint8Array} payload
   * @param {number} now
   * @returns {Message[]}
   */
  receive(kind, payload, now) {
    const message = isShort(kind) ? expandShort(kind, payload, this.ghosts) : decode(kind, payload);
    if (!message) return [];
    this.#heardAt = now;
    this.#apply(message, now);
    return [message.type === "demoted" ? { type: "despawn", id: message.id } : message];
  }

  /**
   * Updates every creature's drawn position, and sends the reports and pings that are due. Call this in each frame, and
   * at least every 100 ms.
   * @param {number} now
   */
  update(now) {
    if (this.ownId === 0) return;
    this.#delay.update(this.catalog?.max_rewind ?? 0, this.#clock.usualRoundTripMs, now);
    const tick = this.drawnTickAt(now);
    const horizon = this.tickAt(this.#heardAt) + UNHEARD_TICKS;
    for (const ghost of this.ghosts.values()) ghost.interpolate(tick, MAX_EXTRAPOLATION_TICKS, horizon);
    this.#background.place(tick, horizon);
    if (this.own) this.own.motion = this.motion;
    this.#sendRequests();
    this.#reports.update(this.motion, now);
    if (this.#isReportUrgent(now)) this.#reports.report(this.motion, now);
    if (now >= this.#nextPingAt) {
      this.#nextPingAt = now + PING_MS;
      if (this.#send(encode.ping(now * NONCES_PER_MS))) this.pingedAt ??= now;
    }
  }

  /** Whether the map has lag compensation. An older map counts an echo as malformed. */
  get #takesTicks() {
    return this.catalog?.max_rewind !== undefined;
  }

  /** @param {number} now */
  #isReportUrgent(now) {
    if (!this.own || !this.#threats || !this.#takesTicks) return false;
    // The map extrapolates the last report in a straight line to find where the player's own skill strikes from, so a
    // change of course must be reported at once.
    if (this.#skills.isBusy(now) && this.#reports.hasChangedCourse(this.motion)) return true;
    return this.#threats.needsReport(
      this.ghosts.values(),
      this.own,
      this.#reports.reportedTick,
      this.newestTickAt(now),
    );
  }

  #showOwnCast() {
    if (this.own) this.own.cast = this.#skills.cast;
  }

  /**
   * Returns false if the client cannot send at present, since throwing would end the caller's frame loop.
   * @param {Outgoing} message
   */
  #send(message) {
    try {
      this.#sendOrThrow(message);
      return true;
    } catch (error) {
      if (error instanceof Error && error.name === "SendError") return false;
      throw error;
    }
  }

  /** @param {Outgoing} message */
  #request(message) {
    this.#requests.push(message);
    this.#sendRequests();
  }

  #sendRequests() {
    while (this.#requests.length > 0 && this.#send(this.#requests[0])) this.#requests.shift();
  }

  /** @param {Extract<Message, { type: "welcome" }>} welcome @param {number} now */
  #enter({ id, tick, epoch, position, map }, now) {
    // A map that was deployed during an outage has the player where the outage began, and none of its moves since.
    const followsOutage = map === this.#mapName && now < this.#resumedAt + LATE_MOVES_MS;
    const missed = followsOutage ? this.#reports.missedAfter(position) : [];
    this.clear();
    this.ownId = id;
    this.#mapName = map;
    this.#clock.set(tick, now);
    this.#nextPingAt = now;
    this.#request(encode.getCatalog());
    this.#correct(epoch, position);
    if (missed.length === 0) return;
    this.#reports.repeat(missed, now);
    this.motion = missed[missed.length - 1];
  }

  /** @param {Message} message @param {number} now */
  #apply(message, now) {
    switch (message.type) {
      case "welcome":
        this.#enter(message, now);
        return;
      case "characters":
        this.clear();
        this.selection = message;
        return;
      case "corrected":
        this.#correct(message.epoch, message.position);
        return;
      case "catalog":
        this.#catalogText += this.#catalogDecoder.decode(message.part, { stream: !message.last });
        if (message.last) this.#takeCatalog(JSON.parse(this.#catalogText), now);
        return;
      case "doors":
        for (const [index, door] of (this.catalog?.terrain?.doors ?? []).entries()) {
          door.open = (((message.open[index >> 3] ?? 0) >> (index & 7)) & 1) === 1;
        }
        return;
      case "refused":
        if (message.kind === CAST_KIND) this.#skills.refuse();
        this.#showOwnCast();
        return;
      case "vitals":
        this.speedLimit = message.speed;
        this.ammo = message.ammo;
        for (const [skill, ticks] of message.cooling) {
          this.#skills.setCooldown(skill, now + ticks / TICKS_PER_MS - this.#clock.usualRoundTripMs);
        }
        return;
      case "pong":
        if (this.#takesTicks) this.#send(encode.echo(message.tick));
        this.pingedAt = undefined;
        this.roundTripMs = ((now * NONCES_PER_MS - message.nonce) >>> 0) / NONCES_PER_MS;
        this.#clock.adjust(message.tick, this.roundTripMs, now);
        this.#reports.confirm(now - this.roundTripMs);
        this.#background.noteTick(message.tick);
        return;
      case "spawn":
        this.#spawn(message, now);
        return;
      case "snapshot":
        this.#background.takeSnapshot(message, this.#clock.widen(message.tick, now), this.ghosts, now);
        return;
    }
    const ghost = "id" in message && this.ghosts.get(message.id);
    if (ghost) this.#change(ghost, message, now);
  }

  /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} now */
  #spawn(spawn, now) {
    const tick = this.#clock.widen(spawn.tick, now);
    const ghost = new Ghost(spawn, tick, now);
    const figure = this.#background.remove(ghost.id);
    const { placedTick } = this.#background;
    if (figure?.archetype === ghost.archetype && placedTick !== undefined) ghost.continueFrom(figure, placedTick);
    this.#background.noteTick(tick);
    this.ghosts.set(ghost.id, ghost);
  }

  /** @param {Catalog} catalog @param {number} now */
  #takeCatalog(catalog, now) {
    const isReload = this.catalog !== undefined;
    this.catalog = catalog;
    this.#catalogText = "";
    this.#threats = new Threats(catalog, isReload ? this.#threats : undefined);
    if (isReload) return;
    if (catalog.reloads) this.#request(encode.watchCatalog());
    if (catalog.view.background && this.wantsBackground) this.#request(encode.acceptBackground());
    if (catalog.terrain?.doors) this.#request(encode.watchDoors());
    // The map rewinds only as far as the round trip that it has measured, so the client pings at once.
    if (this.#takesTicks) this.#nextPingAt = now;
  }

  /** @param {number} epoch @param {Vec3} position */
  #correct(epoch, position) {
    this.#skills.stopDash();
    this.motion = { ...this.motion, ...position, speed: 0 };
    this.#reports.restart(epoch, this.motion);
  }

  /** @param {Ghost} ghost @param {Message} message @param {number} now */
  #change(ghost, message, now) {
    if ("sequence" in message) {
      ghost.sequence = message.sequence;
      ghost.eventTick = message.tick;
    }
    if ("health" in message) ghost.health = message.health;
    if (message.type === "moved") this.#move(ghost, message, now);
    else if (message.type === "despawn" || message.type === "demoted") this.#remove(ghost, message);
    else if (message.type === "castCancelled") this.#cancelCast(ghost);
    else if (message.type === "changed") this.#changeCondition(ghost, message);
    else if (message.type === "said") ghost.speech = { text: message.text, at: now };
    else if (message.type === "hurt") ghost.hurtAt = now;
    else if (message.type === "named") ghost.name = message.name;
    else if (message.type === "public") ghost.data = message.data;
    else if (message.type === "casting") this.#startCast(ghost, message, now);
    else if (message.type === "shot" && this.own) {
      this.#threats?.noteShot(message, this.#clock.widen(message.tick, now), ghost, this.own);
    }
  }

  /** @param {Ghost} ghost @param {Extract<Message, { type: "moved" }>} moved @param {number} now */
  #move(ghost, moved, now) {
    const tick = this.#clock.widen(moved.tick, now);
    ghost.report(tick, moved.motion);
    this.#background.noteTick(tick);
  }

  /** @param {Ghost} ghost @param {Extract<Message, { type: "despawn" | "demoted" }>} message */
  #remove(ghost, message) {
    this.ghosts.delete(ghost.id);
    if (message.type === "demoted") this.#background.takeGhost(ghost, this.healthShareOf(ghost), message.keep);
    else this.#background.noteDespawn(ghost.id);
  }

  /** @param {Ghost} ghost */
  #cancelCast(ghost) {
    ghost.cast = undefined;
    if (ghost !== this.own) return;
    this.#skills.cancel();
    this.#showOwnCast();
  }

  /** @param {Ghost} ghost @param {Extract<Message, { type: "changed" }>} changed */
  #changeCondition(ghost, { condition, maxHealth }) {
    const endsSkill = condition.dead || condition.partner !== ghost.condition.partner;
    ghost.condition = condition;
    ghost.maxHealth = maxHealth;
    if (!endsSkill) return;
    ghost.cast = undefined;
    if (ghost === this.own) this.#skills.end();
  }

  /** @param {Ghost} ghost @param {Extract<Message, { type: "casting" }>} casting @param {number} now */
  #startCast(ghost, { skill, aim, tick: lowBits }, now) {
    const newest = this.newestTickAt(now);
    if (ghost === this.own) {
      this.#skills.confirm({ skill, aim, tick: newest, at: now }, this.catalog?.skills[skill]);
      this.#showOwnCast();
      return;
    }
    const tick = this.#clock.widen(lowBits, now);
    ghost.cast = { skill, aim, tick, at: now + (tick - newest) / TICKS_PER_MS };
  }
}

/**
 * Returns `wanted`, pushed out of every wall, box and closed door that a body cannot step onto. This suits games on
 * level ground that move in steps shorter than the terrain's `radius`.
 * @param {Terrain} terrain
 * @param {Vec3} wanted
 * @returns {Vec3}
 */
export function keepOutOfBoxes({ boxes, doors = [], radius, height, step }, wanted) {
  let { x, y } = wanted;
  for (const { at, size, facing } of [...(boxes ?? []), ...doors.filter(({ open }) => !open)]) {
    if (at[2] + size[2] <= wanted.z + step || at[2] >= wanted.z + height) continue;
    const cosine = Math.cos(facing);
    const sine = Math.sin(facing);
    /** @type {(offset: number, side: number) => number} */
    const beyond = (offset, side) => Math.sign(offset) * Math.max(Math.abs(offset) - side / 2, 0);
    const along = beyond((x - at[0]) * cosine + (y - at[1]) * sine, size[0]);
    const across = beyond((y - at[1]) * cosine - (x - at[0]) * sine, size[1]);
    const gap = Math.hypot(along, across);
    if (gap === 0 || gap >= radius) continue;
    const push = radius / gap - 1;
    x += (along * cosine - across * sine) * push;
    y += (along * sine + across * cosine) * push;
  }
  return { x, y, z: wanted.z };
}
