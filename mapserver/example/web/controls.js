// Walks and attacks. The player moves at once, and the server puts it back if a move is not legal.
import { distance, keepOutOfBoxes } from "/fangate/map.js";

/** @import { Ghost, MapClient } from "/fangate/map.js" */

/** A longer step could end inside a wall. */
const STEP_METRES = 0.2;
/** After a longer pause, as in a hidden tab, the player does not leap ahead. */
const LONGEST_FRAME_SECONDS = 0.25;
const AIM_METRES = 15;

/** @type {Set<string>} */
const held = new Set();
addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLInputElement) return;
  held.add(event.code);
});
addEventListener("keyup", (event) => held.delete(event.code));
addEventListener("blur", () => held.clear());

/** 1 if one of the keys is down, and else 0. @param {string[]} codes */
const pressed = (...codes) => Number(codes.some((code) => held.has(code)));

/** @param {number} value @param {number} size */
const inside = (value, size) => Math.min(Math.max(value, 0.5), size - 0.5);

/** Moves the player by the keys that are down. @param {MapClient} map @param {number} seconds */
export function walk(map, seconds) {
  const east = pressed("KeyD", "ArrowRight") - pressed("KeyA", "ArrowLeft");
  const north = pressed("KeyW", "ArrowUp") - pressed("KeyS", "ArrowDown");
  if (!map.catalog || map.own?.condition.dead || (east === 0 && north === 0)) {
    map.motion = { ...map.motion, speed: 0 };
    return;
  }
  const { size, terrain } = map.catalog;
  const heading = Math.atan2(north, east);
  let position = { x: map.motion.x, y: map.motion.y, z: map.motion.z };
  for (let left = map.speedLimit * Math.min(seconds, LONGEST_FRAME_SECONDS); left > 0; left -= STEP_METRES) {
    const step = Math.min(left, STEP_METRES);
    position.x = inside(position.x + Math.cos(heading) * step, size[0]);
    position.y = inside(position.y + Math.sin(heading) * step, size[1]);
    if (terrain) position = keepOutOfBoxes(terrain, position);
  }
  map.motion = { ...position, heading, facing: heading, speed: map.speedLimit };
}

/** The nearest living ghost that is wanted. @param {MapClient} map @param {(ghost: Ghost) => boolean} isWanted */
export function nearest(map, isWanted) {
  const ghosts = [...map.ghosts.values()].filter((ghost) => !ghost.condition.dead && isWanted(ghost));
  return ghosts.sort((a, b) => distance(a.motion, map.motion) - distance(b.motion, map.motion)).at(0);
}

/** Uses the player's first skill toward an enemy nearby, or else straight ahead. @param {MapClient} map @param {number} now */
export function attack(map, now) {
  const skill = map.archetypeOf(map.own)?.skills[0];
  if (!map.own || skill === undefined || !map.canCast(skill, now)) return;
  const enemies = map.catalog?.factions[map.own.condition.faction].enemies ?? [];
  const target = nearest(map, (ghost) => ghost.health > 0 && enemies.includes(ghost.condition.faction))?.motion;
  const isNear = target && distance(target, map.motion) < AIM_METRES;
  const facing = isNear ? Math.atan2(target.y - map.motion.y, target.x - map.motion.x) : map.motion.facing;
  map.motion = { ...map.motion, facing };
  map.cast(skill, { x: Math.cos(facing), y: Math.sin(facing), z: 0 }, now);
}
