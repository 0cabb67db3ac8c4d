// Everybody in view who is not a ghost, and where each is between two snapshots.
import { JUMP_METRES, turn } from "./map-ghost.js";

/** @import { Ghost } from "./map-ghost.js" */
/** @import { Motion } from "./map-messages.js" */
/** @import { Entry } from "./map-snapshot.js" */

/** A figure that was extrapolated wrongly makes up about two thirds of the error in this time. */
const CORRECTION_TICKS = 25;
/** A snapshot up to this many ticks after a despawn may still list the creature, and is ignored for it. */
const DESPAWN_TICKS = 6;

/** A creature in the background. It has no name and no events, and is drawn from a snapshot or two a second. */
export class Figure {
  /** An index into the catalog's creatures. */
  archetype;
  /** The creature's `faction`, and whether it is `dead` or `idle`. */
  condition;
  /** The creature's health as a share of its maximum, from 0 to 1. */
  healthShare = 1;
  /** Where to draw the figure. Each update changes this same object. @type {Motion} */
  motion;
  /** The tick of the figure's last entry. `lastTick` is the last tick for which the figure is kept. */
  tick = -Infinity;
  lastTick = -Infinity;
  // Its course is kept in plain numbers, since ten thousand figures are placed in each frame.
  #x = 0;
  #y = 0;
  #z = 0;
  #speed = 0;
  #eastPerTick = 0;
  #northPerTick = 0;
  #errorX = 0;
  #errorY = 0;
  #errorZ = 0;
  #errorFacing = 0;

  /** @param {Entry} entry @param {number} bornAt When the creature came into view, on either level. */
  constructor({ id, x, y, z, heading, speed, look }, bornAt) {
    this.id = id;
    this.bornAt = bornAt;
    this.archetype = look.archetype;
    this.condition = look.condition;
    this.motion = { x, y, z, heading, speed, facing: heading };
  }

  /**
   * Applies a snapshot's entry. This changes where the figure goes next, but not where it is drawn now, unless it has
   * teleported.
   * @param {Entry} entry
   * @param {number} tick That of the entry.
   * @param {number | undefined} drawnTick The tick for which {@link motion} holds, if it has been drawn.
   */
  follow({ x, y, z, heading, speed, healthShare, look }, tick, drawnTick) {
    const { motion } = this;
    this.condition = look.condition;
    this.healthShare = healthShare;
    this.tick = tick;
    this.#x = x;
    this.#y = y;
    this.#z = z;
    this.#speed = speed;
    this.#eastPerTick = (speed * Math.cos(heading)) / 60;
    this.#northPerTick = (speed * Math.sin(heading)) / 60;
    motion.heading = heading;

    const ticks = (drawnTick ?? tick) - tick;
    const errorX = motion.x - x - this.#eastPerTick * ticks;
    const errorY = motion.y - y - this.#northPerTick * ticks;
    const glides = drawnTick !== undefined && errorX ** 2 + errorY ** 2 <= JUMP_METRES ** 2;
    this.#errorX = glides ? errorX : 0;
    this.#errorY = glides ? errorY : 0;
    this.#errorZ = glides ? motion.z - z : 0;
    this.#errorFacing = glides ? turn(heading, motion.facing) : 0;
  }

  /** @param {number} tick @param {number} errorLeft The share of its error that stays. @param {boolean} isHeld */
  place(tick, errorLeft, isHeld) {
    const { motion } = this;
    const ticks = tick - this.tick;
    motion.x = this.#x + this.#eastPerTick * ticks + (this.#errorX *= errorLeft);
    motion.y = this.#y + this.#northPerTick * ticks + (this.#errorY *= errorLeft);
    motion.z = this.#z + (this.#errorZ *= errorLeft);
    motion.facing = motion.heading + (this.#errorFacing *= errorLeft);
    motion.speed = isHeld ? 0 : this.#speed;
  }
}

export class Background {
  /** No creature here is a ghost. @type {Map<number, Figure>} */
  figures = new Map();
  /** The newest tick at the time of each recent despawn. @type {Map<number, number>} */
  #despawnTicks = new Map();
  /** Figures expire by the ticks in the map's messages and not by the clock, so they stay through an outage. */
  #newestTick = -Infinity;
  /** @type {number | undefined} */
  #placedTick;

  /** The tick for which the figures were last placed. */
  get placedTick() {
    return this.#placedTick;
  }

  clear() {
    this.figures.clear();
    this.#despawnTicks.clear();
    this.#newestTick = -Infinity;
    this.#placedTick = undefined;
  }

  /** @param {number} tick That of any message. */
  noteTick(tick) {
    this.#newestTick = Math.max(this.#newestTick, tick);
  }

  /**
   * @param {{ keep: number, entries: Entry[] }} snapshot
   * @param {number} tick
   * @param {Map<number, Ghost>} ghosts
   * @param {number} now
   */
  takeSnapshot({ keep, entries }, tick, ghosts, now) {
    this.noteTick(tick);
    for (const entry of entries) {
      let figure = this.figures.get(entry.id);
      if (figure ? tick < figure.tick : this.#isLeftOut(entry.id, tick, ghosts)) continue;
      if (figure?.archetype === entry.look.archetype) {
        figure.follow(entry, tick, this.#placedTick);
      } else {
        figure = new Figure(entry, now);
        figure.follow(entry, tick, undefined);
        figure.place(this.#placedTick ?? tick, 0, false);
        this.figures.set(entry.id, figure);
      }
      figure.lastTick = tick + keep;
    }
  }

  /**
   * Turns a ghost into a figure at its drawn position.
   * @param {Ghost} ghost
   * @param {number} healthShare
   * @param {number} keep
   */
  takeGhost(ghost, healthShare, keep) {
    const { id, archetype, condition, reported } = ghost;
    const heading = reported.speed > 0 ? reported.heading : reported.facing;
    const entry = { ...reported, id, heading, healthShare, look: { archetype, condition } };
    const figure = new Figure(entry, ghost.bornAt);
    Object.assign(figure.motion, ghost.motion);
    figure.follow(entry, ghost.reportedTick, this.#placedTick);
    figure.lastTick = this.#newestTick + keep;
    this.figures.set(id, figure);
  }

  /** Takes out a creature that has become a ghost. @param {number} id */
  remove(id) {
    const figure = this.figures.get(id);
    this.figures.delete(id);
    return figure;
  }

  /** @param {number} id */
  noteDespawn(id) {
    this.#despawnTicks.set(id, this.#newestTick);
  }

  /**
   * @param {number} wantedTick
   * @param {number} horizon The tick beyond which nothing is guessed, since the map has not been heard from.
   */
  place(wantedTick, horizon) {
    const tick = Math.min(wantedTick, horizon);
    const errorLeft = Math.exp(-Math.max(tick - (this.#placedTick ?? tick), 0) / CORRECTION_TICKS);
    this.#placedTick = tick;
    for (const figure of this.figures.values()) {
      if (figure.lastTick < this.#newestTick) this.figures.delete(figure.id);
      else figure.place(Math.min(tick, figure.lastTick), errorLeft, tick < wantedTick);
    }
    for (const [id, despawnTick] of this.#despawnTicks) {
      if (despawnTick + 2 * DESPAWN_TICKS < this.#newestTick) this.#despawnTicks.delete(id);
    }
  }

  /** @param {number} id @param {number} tick @param {Map<number, Ghost>} ghosts */
  #isLeftOut(id, tick, ghosts) {
    return ghosts.has(id) || tick <= (this.#despawnTicks.get(id) ?? -Infinity) + DESPAWN_TICKS;
  }
}
