// Where a creature is between two reports.

/** @import { Message, Motion } from "./map-messages.js" */

const JUMP_METRES = 12;
/** A ghost that was extrapolated wrongly makes up about two thirds of the error in this time. */
const CORRECTION_TICKS = 15;

/** The shorter way round from one angle to another. @param {number} from @param {number} to */
export const turn = (from, to) => Math.atan2(Math.sin(to - from), Math.cos(to - from));

/** @type {(a: { x: number, y: number }, b: { x: number, y: number }) => number} */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** A creature that the client knows. Times are those given to `MapClient`. */
export class Ghost {
  /** @type {(Motion & { tick: number })[]} */
  #reports = [];
  /** How far it is drawn from where its reports put it. */
  #error = { x: 0, y: 0, z: 0, facing: 0 };
  /** The arguments with which it was last placed. */
  #placed = { tick: -Infinity, reach: 0 };
  /** @type {{ skill: number, at: number } | undefined} */
  cast;
  speech = { text: "", at: -Infinity };
  hurtAt = -Infinity;

  /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} tick @param {number} now */
  constructor(spawn, tick, now) {
    this.id = spawn.id;
    this.name = spawn.name;
    /** What the game's rules show of it. */
    this.data = spawn.data;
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
