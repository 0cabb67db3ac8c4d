// Joins what the server says to what the person does. It draws nothing.
import { Usage, distance, encode } from "../../protocol/js/map.js";
import { Effects } from "./effects.js";
import { GET_TOTALS } from "./messages.js";
import { carryVehicle, steer } from "./player.js";

/** @import { MapClient, Outgoing } from "../../protocol/js/map.js" */
/** @import { Wish } from "./controls.js" */
/** @import { Message } from "./messages.js" */

const NO_AMMO = "Not enough ammunition. Find a depot, or drop a crate.";
/** The text to show for each reason of a refusal. A skill that is refused as too soon or busy needs no words. */
const REFUSALS = new Map([
  [5, NO_AMMO],
  [6, "Nothing free is within reach."],
  [7, "The map behind the portal did not answer."],
]);
/** A ping that has waited this long makes the figures stale. */
const STALE_MS = 1500;
/** The client gives up on a silent connection sooner than this, so a ping that waits longer waits for the map. */
const MAP_SILENCE_MS = 4000;
const NEWS_MS = 2500;
/** The reach of the longest skill. */
const AIM_METRES = 55;
/** How many seconds the rates are averaged over. */
const RATE_SAMPLES = 4;

/** One stay on one map. */
export class Game {
  effects = new Effects();
  /** @type {(Extract<Message, { type: "totals" }> & { at: number })[]} */
  totals = [];
  /** What has just happened to the player. */
  news = { text: "", until: 0 };
  /**
   * The last score that this map told.
   * @type {Extract<Message, { type: "score" }> | undefined}
   */
  #score;
  #resumedAt = -Infinity;
  #send;
  #advancedAt;

  /**
   * @param {MapClient} world The client of a map that has just welcomed the player.
   * @param {(message: Outgoing) => void} send
   * @param {number} now
   */
  constructor(world, send, now) {
    this.world = world;
    this.#send = send;
    this.#advancedAt = now;
    this.measure(now);
  }

  /** The skills at hand, which are the vehicle's while driving. */
  get skills() {
    return this.world.archetypeOf(this.world.mount ?? this.world.own)?.skills ?? [];
  }

  /** Which of those skills is a dash, or -1. */
  get dodgeSlot() {
    return this.skills.findIndex((skill) => this.world.catalog?.skills[skill].dash);
  }

  /** @param {Message} message @param {number} now */
  apply(message, now) {
    const { world } = this;
    this.effects.apply(message, world, now);
    if (message.type === "totals") this.totals = [...this.totals.slice(-RATE_SAMPLES), { ...message, at: now }];
    else if (message.type === "score") this.#noteScore(message, now);
    else if (message.type === "refused") {
      const text = REFUSALS.get(message.reason);
      if (text) this.news = { text, until: now + NEWS_MS };
    }
  }

  /** @param {number} now @param {Wish} wish */
  advance(now, wish) {
    const { world } = this;
    const seconds = Math.min(Math.max(now - this.#advancedAt, 0) / 1000, 0.25);
    this.#advancedAt = now;
    const dash = world.takeDashStep(now);
    if (world.catalog && world.own && !world.own.condition.dead) steer(world, world.catalog, seconds, wish, dash);
    world.update(now);
    carryVehicle(world);
    this.effects.expire(now);
  }

  /** Call it once a second. @param {number} now */
  measure(now) {
    // The answers that a frozen map owes come all at once, and would make nonsense of the rates.
    if (this.staleMs(now) > 0) this.totals = [];
    else this.#send(GET_TOTALS);
  }

  /** How long the map has owed an answer, or 0 while that is within reason. @param {number} now */
  staleMs(now) {
    const waitedMs = now - (this.world.pingedAt ?? now);
    return waitedMs > STALE_MS ? waitedMs : 0;
  }

  /** Whether the gateway answers and the map does not. @param {number} now */
  isMapSilent(now) {
    return Math.min(this.staleMs(now), now - this.#resumedAt) > MAP_SILENCE_MS;
  }

  /** The session goes on after an outage, for which the map is not to blame. @param {number} now */
  resume(now) {
    this.#resumedAt = now;
  }

  angleToNearestEnemy() {
    const { world } = this;
    const enemies = world.catalog?.factions[world.own?.condition.faction ?? 0].enemies ?? [];
    const [nearest] = [...world.ghosts.values()]
      .filter(({ health, condition }) => health > 0 && enemies.includes(condition.faction))
      .map(({ motion }) => motion)
      .filter((motion) => distance(motion, world.motion) < AIM_METRES)
      .sort((a, b) => distance(a, world.motion) - distance(b, world.motion));
    return nearest && Math.atan2(nearest.y - world.motion.y, nearest.x - world.motion.x);
  }

  /** @param {number} slot @param {number} aim @param {number} now */
  cast(slot, aim, now) {
    const { world } = this;
    const skill = this.skills[slot];
    if (world.ammo < (world.catalog?.skills[skill]?.ammo ?? 0)) this.news = { text: NO_AMMO, until: now + NEWS_MS };
    if (!world.own || !world.canCast(skill, now)) return;
    world.cast(skill, { x: Math.cos(aim), y: Math.sin(aim), z: 0 }, now);
    this.effects.showCast(world.own, world);
  }

  /** Enters a vehicle or camera, or leaves the one in use. @param {number} usage */
  use(usage) {
    this.#send(encode.use(this.world.own?.condition.partner ? Usage.LEAVE : usage));
  }

  /** Points that come without a kill are a chest's. @param {Extract<Message, { type: "score" }>} score @param {number} now */
  #noteScore(score, now) {
    const before = this.#score ?? score;
    this.#score = score;
    const points = score.points - before.points;
    if (points <= 0 || score.kills !== before.kills) return;
    this.news = { text: `You took a chest of ${points} points.`, until: now + NEWS_MS };
    this.effects.showGain(this.world.motion, `+${points} points`, now);
  }
}
