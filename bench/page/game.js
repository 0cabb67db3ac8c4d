// Joins what the server says to what the person does. It draws nothing.
import { Effects } from "./effects.js";
import { TICKS_PER_MS, Usage, encode } from "./messages.js";
import { Player } from "./player.js";
import { World } from "./world.js";

/** @import { Message, Outgoing } from "./messages.js" */

/** By reason. A skill that is refused as too soon or busy needs no words. */
const REFUSALS = new Map([
  [5, "Not enough ammunition. Find a depot, or drop a crate."],
  [6, "Nothing free is within reach."],
  [7, "The map behind the portal did not answer."],
]);
const TOO_SOON = 3;
const CAST = 2;
/** How many seconds the rates are averaged over. */
const RATE_SAMPLES = 4;

/** One stay on one map. */
export class Game {
  effects = new Effects();
  score = { points: 0, kills: 0, damage: 0 };
  latencyMs = NaN;
  /** @type {(Extract<Message, { type: "totals" }> & { at: number })[]} */
  totals = [];
  warning = { text: "", until: 0 };
  #send;
  #advancedAt;
  #busyUntil = 0;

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
    else if (message.type === "hurt" && world.isOwn(message.source)) this.score.damage += message.amount;
    else if (message.type === "score") Object.assign(this.score, { points: message.points, kills: message.kills });
    else if (message.type === "pong") this.latencyMs = ((now * 10 - message.nonce) >>> 0) / 10;
    else if (message.type === "totals") this.totals = [...this.totals.slice(-RATE_SAMPLES), { ...message, at: now }];
    else if (message.type === "refused") {
      const tooTalkative = message.reason === TOO_SOON && message.kind !== CAST;
      const text = tooTalkative ? "You are talking too fast." : REFUSALS.get(message.reason);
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
    this.#send(encode.ping(now * 10));
    this.#send(encode.getTotals());
  }

  /** @param {number} slot @param {number} now */
  cast(slot, now) {
    const skill = this.skills[slot];
    if (skill === undefined || now < Math.max(this.#busyUntil, this.player.readyAt.get(skill) ?? 0)) return;
    this.#busyUntil = now + 150;
    this.#send(encode.cast(skill, this.player.motion.facing));
  }

  /** Enters a vehicle or camera, or leaves the one in use. @param {number} usage */
  use(usage) {
    this.#send(encode.use(this.world.own?.condition.partner ? Usage.LEAVE : usage));
  }

  /** @param {number} skill @param {number} now */
  #startCooldown(skill, now) {
    const { cooldown = 0, times = [] } = this.world.catalog?.skills[skill] ?? {};
    this.player.readyAt.set(skill, now + cooldown / TICKS_PER_MS);
    this.#busyUntil = now + (times.at(-1)?.at ?? 0) / TICKS_PER_MS;
  }
}
