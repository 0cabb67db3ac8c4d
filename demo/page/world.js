// The ghosts that this client knows, and where each is between two reports.
import { TICKS_PER_MS } from "./messages.js";

/** @import { Catalog, Message, Motion } from "./messages.js" */

/** Reports come every 6 ticks. Drawing this far in the past nearly always leaves one on either side. */
const DELAY_TICKS = 9;
const MAX_EXTRAPOLATION_TICKS = 15;
const JUMP_METRES = 12;
/** A ghost that was extrapolated wrongly makes up about two thirds of the error in this time. */
const CORRECTION_TICKS = 15;

/** The shorter way round from one angle to another. @param {number} from @param {number} to */
export const turn = (from, to) => Math.atan2(Math.sin(to - from), Math.cos(to - from));

/** @type {(a: { x: number, y: number }, b: { x: number, y: number }) => number} */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

export class Ghost {
  /** @type {(Motion & { tick: number })[]} */
  #reports = [];
  /** How far it is drawn from where its reports put it. */
  #error = { x: 0, y: 0, z: 0, facing: 0 };
  /** The arguments with which it was last placed. */
  #placed = { tick: -Infinity, reach: 0 };
  /** @type {{ skill: number, at: number } | undefined} */
  cast;
  speech = { text: "", until: 0 };
  hurtAt = -Infinity;

  /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} tick @param {number} now */
  constructor(spawn, tick, now) {
    this.id = spawn.id;
    this.name = spawn.name;
    this.archetype = spawn.archetype;
    this.sequence = spawn.sequence;
    this.health = spawn.health;
    this.condition = spawn.condition;
    this.bornAt = now;
    /** Where it is drawn. */
    this.motion = spawn.motion;
    this.report(tick, spawn.motion);
  }

  /** @param {number} tick @param {Motion} motion */
  report(tick, motion) {
    const last = this.#reports.at(-1);
    const jumped = !last || distance(last, motion) > JUMP_METRES;
    if (jumped || last.tick > tick) this.#reports = [];
    // One that stood still set off a moment ago, not when it was last heard of.
    else if (last.speed === 0 && tick - last.tick > 6) this.#reports.push({ ...last, tick: tick - 6 });
    this.#reports = [...this.#reports.slice(-7), { ...motion, tick }];

    // A report changes where the ghost goes next, and never where it is drawn now.
    const reported = this.#reportedAt(this.#placed.tick, this.#placed.reach);
    const drawn = jumped ? reported : this.motion;
    this.#error = {
      x: drawn.x - reported.x,
      y: drawn.y - reported.y,
      z: drawn.z - reported.z,
      facing: turn(reported.facing, drawn.facing),
    };
  }

  /** @param {number} tick @param {number} reach The most ticks to extrapolate. */
  interpolate(tick, reach) {
    const error = this.#error;
    const left = Math.exp(Math.min(this.#placed.tick - tick, 0) / CORRECTION_TICKS);
    for (const part of /** @type {const} */ (["x", "y", "z", "facing"])) error[part] *= left;
    this.#placed = { tick, reach };
    const at = this.#reportedAt(tick, reach);
    this.motion = { ...at, x: at.x + error.x, y: at.y + error.y, z: at.z + error.z, facing: at.facing + error.facing };
  }

  /** @param {number} tick @param {number} reach @returns {Motion} */
  #reportedAt(tick, reach) {
    const next = this.#reports.findIndex((report) => report.tick > tick);
    const a = this.#reports[next < 0 ? this.#reports.length - 1 : Math.max(next - 1, 0)];
    const b = this.#reports[next];
    if (!b) {
      const way = (a.speed * Math.min(tick - a.tick, reach)) / 60;
      return { ...a, x: a.x + way * Math.cos(a.heading), y: a.y + way * Math.sin(a.heading) };
    }
    const share = a === b ? 0 : (tick - a.tick) / (b.tick - a.tick);
    const mix = (/** @type {"x" | "y" | "z"} */ axis) => a[axis] + (b[axis] - a[axis]) * share;
    return { ...b, x: mix("x"), y: mix("y"), z: mix("z"), facing: a.facing + turn(a.facing, b.facing) * share };
  }
}

/** One stay on one map. */
export class World {
  /** @type {Map<number, Ghost>} */
  ghosts = new Map();
  /** @type {Catalog | undefined} */
  catalog;
  #catalogText = "";
  #catalogDecoder = new TextDecoder();
  #tickOffset;

  /** @param {number} ownId @param {number} tick @param {number} now */
  constructor(ownId, tick, now) {
    this.ownId = ownId;
    this.#tickOffset = tick - now * TICKS_PER_MS;
  }

  get own() {
    return this.ghosts.get(this.ownId);
  }

  /** The vehicle or camera in use. */
  get mount() {
    return this.ghosts.get(this.own?.condition.partner ?? 0);
  }

  /** Whether it is the player, or what the player uses. @param {number} id */
  isOwn(id) {
    return id === this.ownId || id === this.mount?.id;
  }

  /** @param {Ghost | undefined} ghost */
  archetypeOf(ghost) {
    return ghost && this.catalog?.creatures[ghost.archetype];
  }

  /** The server's tick, as it reaches this client. @param {number} now */
  tickAt(now) {
    return now * TICKS_PER_MS + this.#tickOffset;
  }

  /** @param {Message} message @param {number} now */
  apply(message, now) {
    const ghost = "id" in message ? this.ghosts.get(message.id) : undefined;
    if (message.type === "catalog") {
      this.#catalogText += this.#catalogDecoder.decode(message.part, { stream: !message.last });
      if (message.last) this.catalog = JSON.parse(this.#catalogText);
    } else if (message.type === "pong") {
      const error = message.tick - this.tickAt(now);
      this.#tickOffset += Math.abs(error) > 30 ? error : error / 4;
    } else if (message.type === "spawn") {
      this.ghosts.set(message.id, new Ghost(message, this.#widen(message.tick, now), now));
    } else if (ghost) {
      this.#update(ghost, message, now);
    }
  }

  /**
   * The events in a run of wounds that this client has not had.
   * @param {Extract<Message, { type: "wounds" }>} wounds
   * @returns {Message[]}
   */
  unfold({ id, sequence, tick, health, blows }) {
    const count = (sequence - (this.ghosts.get(id)?.sequence ?? sequence)) & 0xff;
    const unheard = blows.slice(Math.max(blows.length - count, 0));
    let left = unheard.reduce((sum, { amount }) => sum + amount, health);
    return unheard.map(({ amount, source }, index) => {
      left -= amount;
      const number = (sequence - (unheard.length - 1 - index)) & 0xff;
      return { type: "hurt", id, sequence: number, tick, amount, health: left, source };
    });
  }

  /** @param {Ghost} ghost @param {Message} message @param {number} now */
  #update(ghost, message, now) {
    if ("sequence" in message) ghost.sequence = message.sequence;
    if (message.type === "despawn") this.ghosts.delete(ghost.id);
    else if (message.type === "moved") ghost.report(this.#widen(message.tick, now), message.motion);
    else if (message.type === "changed") ghost.condition = message.condition;
    else if (message.type === "casting") ghost.cast = { skill: message.skill, at: now };
    else if (message.type === "said") ghost.speech = { text: message.text, until: now + 5000 };
    else if (message.type === "healed") ghost.health = message.health;
    else if (message.type === "hurt") [ghost.health, ghost.hurtAt] = [message.health, now];
  }

  /**
   * Places every ghost for this frame. The player, and what it drives, are where the client has them.
   * @param {number} now
   * @param {Motion} ownMotion
   */
  place(now, ownMotion) {
    const { own, mount } = this;
    const reach = Math.max(MAX_EXTRAPOLATION_TICKS, this.catalog?.view.slowest_interval ?? 0);
    for (const ghost of this.ghosts.values()) ghost.interpolate(this.tickAt(now) - DELAY_TICKS, reach);
    if (own) own.motion = ownMotion;
    if (!mount || this.archetypeOf(mount)?.kind !== "vehicle") return;
    for (const part of this.ghosts.values()) {
      if (part.condition.partner === mount.id && this.archetypeOf(part)?.kind === "part") {
        part.motion = { ...ownMotion, z: part.motion.z };
      }
    }
    mount.motion = { ...ownMotion, facing: ownMotion.heading };
  }

  /** The whole tick nearest to now that ends in these 16 bits. @param {number} low @param {number} now */
  #widen(low, now) {
    const tick = Math.round(this.tickAt(now));
    return tick + (((low - tick) << 16) >> 16);
  }
}
