// The attacks and shots that the map does not resolve until the client has reported their ticks.
import { TICKS_PER_MS } from "./map-clock.js";
import { distance } from "./map-ghost.js";

/** @import { Ghost } from "./map-ghost.js" */
/** @import { Catalog, Vec3 } from "./map-messages.js" */

/** The map may have the player this far from where the client has it. */
const MARGIN_METRES = 5;
/** Beyond this many shots the oldest is forgotten, so its hit waits for the next report or for the map's limit. */
const MAX_SHOTS = 256;
const TICKS_PER_SECOND = 1000 * TICKS_PER_MS;

export class Threats {
  #catalog;
  /** Without any skill to dodge with, the map never waits for a report. */
  #hasDodges;
  /** @type {{ origin: Vec3, velocity: Vec3, tick: number, lastTick: number }[]} */
  #shots = [];

  /** @param {Catalog} catalog @param {Threats} [earlier] The threats from before a reload, whose shots keep flying. */
  constructor(catalog, earlier) {
    if (earlier) this.#shots = earlier.#shots;
    this.#catalog = catalog;
    this.#hasDodges = Boolean(catalog.max_rewind) && catalog.skills.some((skill) => skill.dash ?? skill.invulnerable);
  }

  /** Whether the last skill of `caster` can reach the player. @param {Ghost} caster @param {Ghost} own */
  isInReach(caster, own) {
    const reach = (caster.cast && this.#catalog.skills[caster.cast.skill]?.reach) ?? 0;
    return reach > 0 && distance(caster.reported, own.motion) < reach + MARGIN_METRES && this.#isHostile(caster, own);
  }

  /**
   * @param {{ origin: Vec3, velocity: Vec3, range: number }} shot
   * @param {number} tick
   * @param {Ghost} shooter
   * @param {Ghost} own
   */
  noteShot({ origin, velocity, range }, tick, shooter, own) {
    if (!this.#hasDodges || !this.#isHostile(shooter, own)) return;
    const flightTicks = (TICKS_PER_SECOND * range) / Math.hypot(velocity.x, velocity.y, velocity.z);
    this.#shots.push({ origin, velocity, tick, lastTick: tick + Math.ceil(flightTicks) });
    if (this.#shots.length > MAX_SHOTS) this.#shots.shift();
  }

  /**
   * Whether the map may be waiting for a tick that has been shown and not reported.
   * @param {Iterable<Ghost>} ghosts
   * @param {Ghost} own
   * @param {number} reportedTick
   * @param {number} newestTick
   */
  needsReport(ghosts, own, reportedTick, newestTick) {
    if (!this.#hasDodges || own.condition.dead) return false;
    for (const ghost of ghosts) {
      const { cast } = ghost;
      if (!cast || !this.isInReach(ghost, own)) continue;
      const { times } = this.#catalog.skills[cast.skill];
      if (times.some(({ at }) => reportedTick < cast.tick + at && cast.tick + at <= newestTick)) return true;
    }
    return this.#isShotNear(own.motion, reportedTick, newestTick);
  }

  /** @param {Vec3} position @param {number} reportedTick @param {number} newestTick */
  #isShotNear(position, reportedTick, newestTick) {
    // The map moves a shot once a tick, so one report in each tick is enough.
    if (Math.floor(newestTick) <= reportedTick) return false;
    const isNear = this.#shots.some(({ origin, velocity, tick, lastTick }) => {
      const seconds = (Math.min(newestTick, lastTick) - tick) / TICKS_PER_SECOND;
      const place = { x: origin.x + velocity.x * seconds, y: origin.y + velocity.y * seconds };
      return distance(place, position) < MARGIN_METRES;
    });
    this.#shots = this.#shots.filter(({ lastTick }) => lastTick > newestTick);
    return isNear;
  }

  /** An NPC also fights whoever has hurt it, whatever their factions. @param {Ghost} other @param {Ghost} own */
  #isHostile(other, own) {
    const { creatures, factions } = this.#catalog;
    const isEnemy = factions[other.condition.faction]?.enemies.includes(own.condition.faction);
    return other !== own && (isEnemy || creatures[other.archetype]?.kind === "npc");
  }
}
