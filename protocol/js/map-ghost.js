// Where a creature is between two reports.

/** @import { Message, Motion, Vec3 } from "./map-messages.js" */

/**
 * A skill that a creature has started.
 * @typedef {object} Cast
 * @property {number} skill
 * @property {Vec3} aim
 * @property {number} tick Its targeting times count from here, on the scale of `MapClient.newestTickAt`.
 * @property {number} at The same moment as a time.
 */

/** A creature that is reported further than this from its last position has teleported, and is not interpolated. */
export const JUMP_METRES = 12;
/** A ghost that was extrapolated wrongly makes up about two thirds of the error in this time. */
const CORRECTION_TICKS = 15;
/** The usual time between the reports of a creature that moves. */
const REPORT_TICKS = 6;
/** A ghost whose reports were held up follows them at this many times its speed, until it has caught up. */
const CATCH_UP_RATE = 2;
/** A ghost that is more ticks behind than this skips the excess. */
const MAX_LAG_TICKS = 120;
/** Enough reports to cover `MAX_LAG_TICKS` at the highest rate of reports. */
const MAX_REPORTS = 64;

/** The shorter way round from one angle to another. @param {number} from @param {number} to */
export const turn = (from, to) => to - from - 2 * Math.PI * Math.round((to - from) / (2 * Math.PI));

/** @type {(a: { x: number, y: number }, b: { x: number, y: number }) => number} */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** Extrapolates a motion by `ticks`. @param {Motion} motion @param {number} ticks @returns {Motion} */
function extrapolate({ x, y, z, heading, speed, facing }, ticks) {
  const way = (speed * ticks) / 60;
  return { x: x + way * Math.cos(heading), y: y + way * Math.sin(heading), z, heading, speed, facing };
}

/** A creature that the client knows. Times are those given to `MapClient`. */
export class Ghost {
  /** @type {(Motion & { tick: number })[]} */
  #reports = [];
  /** The offset of the drawn position from the one that the reports give. */
  #error = { x: 0, y: 0, z: 0, facing: 0 };
  /** The tick for which the ghost was last placed. */
  #placedTick = -Infinity;
  /** The tick on its own path at which the ghost is drawn. This falls behind while its reports are delayed. */
  #pathTick = -Infinity;
  /** The ghost's last skill, unless that was refused or ended early. @type {Cast | undefined} */
  cast;
  speech = { text: "", at: -Infinity };
  hurtAt = -Infinity;

  /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} tick @param {number} now */
  constructor(spawn, tick, now) {
    this.id = spawn.id;
    this.name = spawn.name;
    /** The public data that the game's rules have set for this creature. */
    this.data = spawn.data;
    this.archetype = spawn.archetype;
    this.sequence = spawn.sequence;
    /** The low 16 bits of the tick of its last event, or of its spawn. */
    this.eventTick = spawn.tick;
    this.health = spawn.health;
    /** The greatest health that the game's rules have given it, or 0 for that of its archetype. */
    this.maxHealth = spawn.maxHealth;
    this.condition = spawn.condition;
    this.bornAt = now;
    /** Where to draw the ghost. */
    this.motion = spawn.motion;
    this.report(tick, spawn.motion);
  }

  /** The ghost's newest report, which is ahead of where it is drawn. @returns {Motion} */
  get reported() {
    return this.#reports[this.#reports.length - 1];
  }

  get reportedTick() {
    return this.#reports[this.#reports.length - 1].tick;
  }

  /**
   * Continues from where the same creature was drawn in the background. Call this before any further report.
   * @param {{ motion: Motion, bornAt: number }} figure
   * @param {number} drawnTick The tick for which the figure was placed.
   */
  continueFrom({ motion, bornAt }, drawnTick) {
    const [spawned] = this.#reports;
    const earlier = { ...extrapolate(spawned, drawnTick - spawned.tick), tick: drawnTick };
    if (distance(earlier, motion) > JUMP_METRES) return;
    if (drawnTick < spawned.tick) this.#reports.unshift(earlier);
    this.#placedTick = this.#pathTick = drawnTick;
    this.bornAt = bornAt;
    this.motion = { ...motion };
    this.#noteError(this.motion, earlier);
  }

  /** @param {number} tick @param {Motion} motion */
  report(tick, motion) {
    const last = this.#reports.at(-1);
    const jumped = !last || distance(last, motion) > JUMP_METRES;
    if (jumped || last.tick > tick) {
      this.#reports = [];
      this.#pathTick = Math.min(this.#placedTick, tick);
    } else if (last.speed === 0) {
      // A creature that stood still started to move shortly before this report, not at its previous one.
      const setOffTick = Math.max(tick - REPORT_TICKS, last.tick);
      if (setOffTick > last.tick) this.#reports.push({ ...last, tick: setOffTick });
      this.#pathTick = Math.min(this.#pathTick, setOffTick);
    }
    const { x, y, z, heading, speed, facing } = motion;
    this.#reports.push({ x, y, z, heading, speed, facing, tick });
    if (this.#reports.length > MAX_REPORTS) this.#reports.shift();

    // A report changes where the ghost goes next, and never where it is drawn now.
    const reported = this.#reportedAt(this.#pathTick);
    this.#noteError(jumped ? reported : this.motion, reported);
  }

  /** @param {Motion} drawn @param {Motion} reported */
  #noteError(drawn, reported) {
    this.#error = {
      x: drawn.x - reported.x,
      y: drawn.y - reported.y,
      z: drawn.z - reported.z,
      facing: turn(reported.facing, drawn.facing),
    };
  }

  /**
   * @param {number} tick
   * @param {number} reach The most ticks to extrapolate.
   * @param {number} [horizon] The tick beyond which nothing is guessed, since the map has not been heard from.
   */
  interpolate(tick, reach, horizon = Infinity) {
    const elapsed = Math.max(tick - this.#placedTick, 0);
    this.#placedTick = tick;
    const error = this.#error;
    const left = Math.exp(-elapsed / CORRECTION_TICKS);
    for (const part of /** @type {const} */ (["x", "y", "z", "facing"])) error[part] *= left;

    const last = this.#reports[this.#reports.length - 1];
    const lastTick = last.speed === 0 ? Infinity : Math.min(last.tick + reach, Math.max(horizon, last.tick));
    const reachable = elapsed === Infinity ? tick : this.#pathTick + CATCH_UP_RATE * elapsed;
    this.#pathTick = Math.min(Math.max(reachable, tick - MAX_LAG_TICKS), tick, lastTick);
    while (this.#reports.length > 1 && this.#reports[1].tick <= this.#pathTick) this.#reports.shift();

    const at = this.#reportedAt(this.#pathTick);
    this.motion = {
      ...at,
      x: at.x + error.x,
      y: at.y + error.y,
      z: at.z + error.z,
      speed: this.#pathTick === lastTick ? 0 : at.speed,
      facing: at.facing + error.facing,
    };
  }

  /** @param {number} tick @returns {Motion} */
  #reportedAt(tick) {
    const next = this.#reports.findIndex((report) => report.tick > tick);
    const a = this.#reports[next < 0 ? this.#reports.length - 1 : Math.max(next - 1, 0)];
    const b = this.#reports[next];
    if (!b) return extrapolate(a, tick - a.tick);
    const share = a === b ? 0 : (tick - a.tick) / (b.tick - a.tick);
    const mix = (/** @type {"x" | "y" | "z"} */ axis) => a[axis] + (b[axis] - a[axis]) * share;
    return { ...b, x: mix("x"), y: mix("y"), z: mix("z"), facing: a.facing + turn(a.facing, b.facing) * share };
  }
}
