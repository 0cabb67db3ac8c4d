// Draws the map from above, around the player. Lengths are metres, and north is up.
import { Ghost, TICKS_PER_MS } from "/fangate/map.js";
import { element } from "./panels.js";

/** @import { Catalog, Figure, MapClient } from "/fangate/map.js" */

/** How much of the map fits across the window's shorter side. */
const VIEW_METRES = 32;
const SPEECH_MS = 6000;
/** @type {Record<string, string>} */
const COLOURS = { knight: "#6fb1ff", ranger: "#7fe0c3", vendor: "#c792ea", loot_bag: "#f2c14e" };
const MONSTER_COLOUR = "#e4675a";

const canvas = /** @type {HTMLCanvasElement} */ (element("world"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {MapClient} map @param {number} now */
export function draw(map, now) {
  // Setting its size also clears it.
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  if (!map.catalog) return;
  const scale = Math.min(canvas.width, canvas.height) / VIEW_METRES;
  pen.setTransform(scale, 0, 0, -scale, canvas.width / 2, canvas.height / 2);
  pen.translate(-map.motion.x, -map.motion.y);
  drawGround(map.catalog);
  for (const creature of map.everybody()) drawCreature(map, creature, now);
}

/** @param {Catalog} catalog */
function drawGround({ size: [width, depth], portals, terrain }) {
  pen.fillStyle = "#2f4634";
  pen.fillRect(0, 0, width, depth);
  pen.fillStyle = "#ffffff12";
  for (let x = 0; x < width; x += 5) pen.fillRect(x, 0, 0.06, depth);
  for (let y = 0; y < depth; y += 5) pen.fillRect(0, y, width, 0.06);
  for (const { at, radius, to } of portals) {
    fillSector(at[0], at[1], radius, "#8f7bff88");
    write(`to ${to}`, at[0], at[1]);
  }
  for (const { at, size, facing } of terrain?.boxes ?? []) {
    pen.save();
    pen.translate(at[0], at[1]);
    pen.rotate(facing);
    pen.fillStyle = "#8d8a80";
    pen.fillRect(-size[0] / 2, -size[1] / 2, size[0], size[1]);
    pen.restore();
  }
}

/** In a crowd the far ones are figures, which have no name, speech or cast. @param {MapClient} map @param {Ghost | Figure} creature @param {number} now */
function drawCreature(map, creature, now) {
  const archetype = map.archetypeOf(creature);
  // A spawner is a creature too, but nothing that a player should see.
  if (!archetype || archetype.kind === "spawner") return;
  const { x, y, facing } = creature.motion;
  const radius = Math.max(archetype.cylinders[0]?.[3] ?? 0, 0.4);
  const colour = creature.condition.dead ? "#666" : (COLOURS[archetype.name] ?? MONSTER_COLOUR);
  fillSector(x, y, radius, colour);
  if (archetype.health > 0 && !creature.condition.dead) {
    fillSector(x, y, radius, "#fffa", facing - 0.4, 0.8);
    pen.fillStyle = "#000a";
    pen.fillRect(x - 0.8, y + radius + 0.2, 1.6, 0.2);
    pen.fillStyle = "#7bd88f";
    pen.fillRect(x - 0.8, y + radius + 0.2, 1.6 * map.healthShareOf(creature), 0.2);
  }
  if (!(creature instanceof Ghost)) return;
  // The rules show a bag's item as its public data.
  const item = archetype.name === "loot_bag" ? new TextDecoder().decode(creature.data) : "";
  write(creature.name || item || archetype.name, x, y - radius - 0.7);
  if (now - creature.speech.at < SPEECH_MS) write(`“${creature.speech.text}”`, x, y + radius + 1);
  drawCast(map, creature, now);
}

/** Shows where a skill will strike, until just after it has. @param {MapClient} map @param {Ghost} ghost @param {number} now */
function drawCast(map, { cast, motion }, now) {
  if (!cast) return;
  const aim = Math.atan2(cast.aim.y, cast.aim.x);
  for (const { at, volume } of map.catalog?.skills[cast.skill].times ?? []) {
    if (!volume || now > cast.at + at / TICKS_PER_MS + 150) continue;
    fillSector(motion.x, motion.y, volume.radius, "#ffffff30", aim + (volume.from ?? 0), volume.sweep);
  }
}

/** A whole circle by default. @param {number} x @param {number} y @param {number} radius @param {string} colour */
function fillSector(x, y, radius, colour, from = 0, sweep = 2 * Math.PI) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.moveTo(x, y);
  pen.arc(x, y, radius, from, from + sweep);
  pen.fill();
}

/** @param {string} text @param {number} x @param {number} y */
function write(text, x, y) {
  const onScreen = pen.getTransform().transformPoint({ x, y });
  pen.save();
  pen.resetTransform();
  pen.font = `${13 * devicePixelRatio}px system-ui, sans-serif`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  pen.fillStyle = "#f0ede4";
  pen.fillText(text, onScreen.x, onScreen.y);
  pen.restore();
}
