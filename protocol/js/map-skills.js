// The player's own skills, which start at once and are taken back if the map refuses them.
import { TICKS_PER_MS } from "./map-clock.js";

/** @import { Cast } from "./map-ghost.js" */
/** @import { Skill } from "./map-messages.js" */

/**
 * A part of a dash.
 * @typedef {object} DashStep
 * @property {number} metres How far to move in this frame.
 * @property {number} heading
 * @property {number} speed For the player's motion. It is 0 in the last step.
 */

/** @typedef {{ cast: Cast, endsAt: number }} Running */

/**
 * A cast that was sent. If it was started at once, it has what is needed to take it back.
 * @typedef {{ skill: number, ammo: number, started?: { cast: Cast, replaced?: Running, readyAt: number } }} Request
 */

/** The map counts from a cast's arrival. A later cast that travels faster by this much is still accepted. */
const JITTER_MS = 2 / TICKS_PER_MS;
/** Casts are answered within a round trip, so only an outage or a flood leaves this many unanswered. */
const MAX_UNANSWERED = 256;

export class OwnSkills {
  /** When each skill may be used again. @type {Map<number, number>} */
  readyAt = new Map();
  /** The last skill that was started. @type {Running | undefined} */
  #running;
  /** @type {{ heading: number, speed: number, steppedAt: number, endsAt: number } | undefined} */
  #dash;
  /** The casts that the map has not answered, oldest first. @type {Request[]} */
  #unanswered = [];

  /** The last skill that was started, unless it was taken back or ended early. */
  get cast() {
    return this.#running?.cast;
  }

  /** The ammunition that the map will take for casts that it has not answered. */
  get ammoOwed() {
    return this.#unanswered.reduce((sum, { ammo }) => sum + ammo, 0);
  }

  /** @param {number} now */
  isBusy(now) {
    return now < (this.#running?.endsAt ?? -Infinity);
  }

  /** Whether neither a cooldown nor another skill is in the way. @param {number} index @param {Skill} skill @param {number} now */
  isReady(index, skill, now) {
    return now >= (this.readyAt.get(index) ?? -Infinity) && (skill.interrupts === true || !this.isBusy(now));
  }

  /** Starts a skill that has just been asked for. @param {Cast} cast @param {Skill} skill */
  predict(cast, skill) {
    const started = { cast, replaced: this.#running, readyAt: this.readyAt.get(cast.skill) ?? 0 };
    this.#noteSent({ skill: cast.skill, ammo: skill.ammo, started });
    this.#start(cast, skill);
  }

  /** Notes a cast that the map will probably refuse. It starts only if the map says so. @param {number} skill */
  awaitAnswer(skill) {
    this.#noteSent({ skill, ammo: 0 });
  }

  /** Applies the map's `Casting` for the player. @param {Cast} cast @param {Skill | undefined} skill */
  confirm(cast, skill) {
    // A `Casting` that answers no request was started by the game's rules.
    const request = this.#unanswered[0]?.skill === cast.skill ? this.#unanswered.shift() : undefined;
    if (!request?.started && skill) this.#start(cast, skill);
  }

  /** Takes back the oldest cast that has no answer. */
  refuse() {
    const started = this.#unanswered.shift()?.started;
    if (!started) return;
    this.readyAt.set(started.cast.skill, started.readyAt);
    for (const { started: later } of this.#unanswered) {
      if (later?.replaced?.cast === started.cast) later.replaced = started.replaced;
    }
    if (this.cast !== started.cast) return;
    this.#running = started.replaced;
    this.stopDash();
  }

  /**
   * Takes a cooldown from the map, unless a cast that is on its way has started a later one.
   * @param {number} skill
   * @param {number} endsAt When a cast has to leave to arrive at the cooldown's end.
   */
  setCooldown(skill, endsAt) {
    const isOnItsWay = this.#unanswered.some((request) => request.skill === skill && request.started);
    if (!isOnItsWay) this.readyAt.set(skill, endsAt + JITTER_MS);
  }

  /** @param {number} now @returns {DashStep | undefined} */
  takeDashStep(now) {
    const dash = this.#dash;
    if (!dash) return undefined;
    const until = Math.min(Math.max(now, dash.steppedAt), dash.endsAt);
    const metres = (dash.speed * (until - dash.steppedAt)) / 1000;
    dash.steppedAt = until;
    if (until === dash.endsAt) this.stopDash();
    return { metres, heading: dash.heading, speed: this.#dash ? dash.speed : 0 };
  }

  stopDash() {
    this.#dash = undefined;
  }

  /** Ends the skill early, as a death does. Its cooldown stays. */
  end() {
    this.#running = undefined;
    this.stopDash();
  }

  /**
   * Applies the map's notice that a skill has ended early. A cast that the map has not answered yet is a later one, and
   * keeps running.
   */
  cancel() {
    const [later] = this.#unanswered.flatMap(({ started }) => started ?? []);
    if (later) later.replaced = undefined;
    else this.end();
  }

  clear() {
    this.end();
    this.readyAt.clear();
    this.#unanswered = [];
  }

  /** @param {Request} request */
  #noteSent(request) {
    this.#unanswered.push(request);
    if (this.#unanswered.length > MAX_UNANSWERED) this.#unanswered.shift();
  }

  /** @param {Cast} cast @param {Skill} skill */
  #start(cast, { cooldown, times, dash }) {
    const after = (/** @type {number} */ ticks) => cast.at + ticks / TICKS_PER_MS;
    this.#running = { cast, endsAt: after(times.at(-1)?.at ?? 0) + JITTER_MS };
    this.readyAt.set(cast.skill, after(cooldown) + JITTER_MS);
    this.stopDash();
    if (!dash) return;
    const sign = Math.sign(dash.distance);
    this.#dash = {
      heading: Math.atan2(sign * cast.aim.y, sign * cast.aim.x),
      speed: (1000 * TICKS_PER_MS * Math.abs(dash.distance)) / dash.ticks,
      steppedAt: cast.at,
      endsAt: after(dash.ticks),
    };
  }
}
