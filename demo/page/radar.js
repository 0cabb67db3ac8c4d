// The view range, the culling zones and everybody in them.
import { CHARACTER_WIDTH, at, box, disc, factionColour, label, ring, shape, title } from "./paint.js";

/** @import { Game } from "./game.js" */
/** @import { Catalog } from "../../protocol/js/map.js" */
/** @import { Pen } from "./paint.js" */

/** Neither is the colour of anything that is drawn on them. The legend in style.css repeats them. */
const SENT = "#6fe3cb30";
const UNSENT = "#00000080";
const LABEL_PIXELS = 12;

/**
 * A portal's ring, and its destination on the side that faces the middle.
 * @param {Pen} pen @param {string} to @param {number} x @param {number} y
 */
function drawPortal(pen, to, x, y) {
  ring(pen, "#d5b8ff", 1.4, x, y, 3.6);
  // The canvas is shown smaller than it is, by how much the window allows.
  const canvasPixels = (LABEL_PIXELS * pen.canvas.width) / (pen.canvas.clientWidth || pen.canvas.width);
  const height = canvasPixels / pen.getTransform().a;
  const room = pen.canvas.width / 2 / pen.getTransform().a - (to.length * CHARACTER_WIDTH * height) / 2;
  const baseline = y > 0 ? y - 5 - 0.8 * height : y + 6;
  label(pen, title(to), "#e2d0ff", Math.min(Math.max(x, -room), room), baseline, canvasPixels / devicePixelRatio);
}

/** Around the origin, for a player who faces along x. @param {Pen} pen @param {Catalog["view"]} view @param {number} lineWidth */
export function drawZones(pen, { range, near, culling, behind_angle: behind }, lineWidth) {
  pen.lineCap = "butt";
  if (culling === "zones" && near < range) {
    /** @type {(colour: string, from: number, to: number) => void} */
    const band = (colour, from, to) => ring(pen, colour, range - near, 0, 0, (range + near) / 2, from, to);
    band(SENT, -behind, behind);
    band(UNSENT, behind, 2 * Math.PI - behind);
  }
  ring(pen, "#6fe3cbb0", lineWidth, 0, 0, range);
}

/** @param {Pen} pen @param {Game} game @param {Catalog} catalog @param {{ x: number, y: number }} eye */
export function drawRadar(pen, { world }, catalog, eye) {
  const side = pen.canvas.width;
  const { range, near } = catalog.view;
  const scale = side / 2 / (range * 1.08);
  pen.resetTransform();
  pen.clearRect(0, 0, side, side);
  pen.setTransform(scale, 0, 0, -scale, side / 2, side / 2);
  disc(pen, SENT, 0, 0, Math.min(near, range));
  at(pen, 0, 0, world.motion.facing, () => drawZones(pen, catalog.view, 0.8));
  for (const { motion, condition } of world.background.values()) {
    pen.fillStyle = factionColour(catalog.factions[condition.faction]?.name);
    if (!condition.dead) pen.fillRect(motion.x - eye.x - 0.7, motion.y - eye.y - 0.7, 1.4, 1.4);
  }
  for (const { motion, condition, archetype } of world.ghosts.values()) {
    const x = motion.x - eye.x;
    const y = motion.y - eye.y;
    const { kind, animations } = catalog.creatures[archetype];
    if (condition.dead || kind === "part" || kind === "spawner") continue;
    if (condition.idle) box(pen, "#d9d2c5", x, y, 2.6, 2.6);
    else if (animations.length > 0) disc(pen, "#b48cff", x, y, 4.5);
    else disc(pen, factionColour(catalog.factions[condition.faction]?.name), x, y, kind === "npc" ? 1.3 : 1.7);
  }
  for (const portal of catalog.portals) {
    // One that is out of range stays at the rim, to show the way.
    const x = portal.at[0] - eye.x;
    const y = portal.at[1] - eye.y;
    const shrink = Math.min(range / Math.hypot(x, y), 1);
    drawPortal(pen, portal.to, x * shrink, y * shrink);
  }
  at(pen, 0, 0, world.motion.facing, () => shape(pen, "#ffffff", 5.5, 0, -3, 3.6, -1.2, 0, -3, -3.6));
}
