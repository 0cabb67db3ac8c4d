// Joins what the server says to what the person does. It draws nothing.
import { Effects } from "./effects.js";
import { TICKS_PER_MS, Usage, encode } from "./messages.js";
import { Player } from "./player.js";
import { World, distance } from "./world.js";

/** @import { Message, Outgoing } from "./messages.js" */

/** By reason. A skill that is refused as too soon or busy needs no words. */
const REFUSALS = new Map([
  [5, "Not enough ammunition. Find a depot, or drop a crate."],
  [6, "Nothing free is within reach."],
  [7, "The map behind the portal did not answer."],
]);
/** A ping that has waited this long makes the figures stale. */
const STALE_MS = 1500;
/** The reach of the longest skill. */
const AIM_METRES = 55;
/** How many seconds the rates are averaged over. */
const RATE_SAMPLES = 4;

/** One stay on one map. */
export class Game {
  effects = new Effects();
  latencyMs = NaN;
  /** @type {(Extract<Message, { type: "totals" }> & { at: number })[]} */
  totals = [];
  warning = { text: "", until: 0 };
  #send;
  #advancedAt;
  #busyUntil = 0;
  /**
   * When the first ping since the last pong was sent.
   * @type {number | undefined}
   */
  #pingedAt;

  /**
   * @param {Extract<Message, { type: "welcome" }>} welcome
   * @param {(message: Outgoing) => void} send
   * @param {number} now
   */
  constructor(welcome, send, now) {
    this.world = new World(welcome.id, welcome.tick, now);
    this.player = new Player(welcome.epoch, welcome.position);
    this.#send = send;
    this.#advancedAt = now;
    send(encode.getCatalog());
    this.measure(now);
  }

  /** The skills at hand, which are the vehicle's while driving. */
  get skills() {
    return this.world.archetypeOf(this.world.mount ?? this.world.own)?.skills ?? [];
  }

  /** @param {Message} message @param {number} now */
  apply(message, now) {
    const { world, player } = this;
    world.apply(message, now);
    player.apply(message, now);
    this.effects.apply(message, world, now);
    if (message.type === "casting" && world.isOwn(message.id)) this.#startCooldown(message.skill, now);
    else if (message.type === "catalog" && world.catalog?.view.slowest_interval) this.#send(encode.acceptSlowRate());
    else if (message.type === "pong") this.#hearPong(message.nonce, now);
    else if (message.type === "totals") this.totals = [...this.totals.slice(-RATE_SAMPLES), { ...message, at: now }];
    else if (message.type === "refused") {
      const text = REFUSALS.get(message.reason);
      if (text) this.warning = { text, until: now + 2500 };
    }
  }

  /** @param {number} now @param {{ way: number | undefined, aim: number }} wish */
  advance(now, wish) {
    const { world, player } = this;
    const seconds = Math.min(Math.max(now - this.#advancedAt, 0) / 1000, 0.25);
    this.#advancedAt = now;
    if (world.catalog && world.own && !world.own.condition.dead) {
      player.advance(seconds, wish, world.own.condition.partner !== 0, world.catalog.size);
    }
    world.place(now, player.motion);
    this.effects.expire(now);
  }

  /** Call it ten times a second. */
  report() {
    const move = this.player.report();
    if (move) this.#send(move);
  }

  /** Call it once a second. @param {number} now */
  measure(now) {
    this.#pingedAt ??= now;
    // The answers that a frozen map owes come all at once, and would make nonsense of the rates.
    if (this.staleMs(now) > 0) this.totals = [];
    else this.#send(encode.getTotals());
    this.#send(encode.ping(now * 10));
  }

  /** How long the map has owed an answer, or 0 while that is within reason. @param {number} now */
  staleMs(now) {
    const waitedMs = now - (this.#pingedAt ?? now);
    return waitedMs > STALE_MS ? waitedMs : 0;
  }

  angleToNearestEnemy() {
    const { world, player } = this;
    const enemies = world.catalog?.factions[world.own?.condition.faction ?? 0].enemies ?? [];
    const [nearest] = [...world.ghosts.values()]
      .filter(({ health, condition }) => health > 0 && enemies.includes(condition.faction))
      .map(({ motion }) => motion)
      .filter((motion) => distance(motion, player.motion) < AIM_METRES)
      .sort((a, b) => distance(a, player.motion) - distance(b, player.motion));
    return nearest && Math.atan2(nearest.y - player.motion.y, nearest.x - player.motion.x);
  }

  /** @param {number} slot @param {number} aim @param {number} now */
  cast(slot, aim, now) {
    const skill = this.skills[slot];
    if (skill === undefined || now < Math.max(this.#busyUntil, this.player.readyAt.get(skill) ?? 0)) return;
    this.#busyUntil = now + 150;
    this.#send(encode.cast(skill, aim));
  }

  /** Enters a vehicle or camera, or leaves the one in use. @param {number} usage */
  use(usage) {
    this.#send(encode.use(this.world.own?.condition.partner ? Usage.LEAVE : usage));
  }

  /** @param {number} nonce @param {number} now */
  #hearPong(nonce, now) {
    this.#pingedAt = undefined;
    this.latencyMs = ((now * 10 - nonce) >>> 0) / 10;
  }

  /** @param {number} skill @param {number} now */
  #startCooldown(skill, now) {
    const { cooldown = 0, times = [] } = this.world.catalog?.skills[skill] ?? {};
    this.player.readyAt.set(skill, now + cooldown / TICKS_PER_MS);
    this.#busyUntil = now + (times.at(-1)?.at ?? 0) / TICKS_PER_MS;
  }
}
