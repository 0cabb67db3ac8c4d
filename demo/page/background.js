// Draws the background. It may hold thousands, so each kind of creature is painted once and then copied.
import { box, factionColour, newPen } from "./paint.js";
import { drawStill, restingPose } from "./sprites.js";

/** @import { Archetype, Catalog, Figure } from "../../protocol/js/map.js" */
/** @import { Pen } from "./paint.js" */

const PIXELS_PER_METRE = 32;
/** How far a sprite reaches beyond the cylinders that can be hit. */
const OVERHANG_METRES = 1.5;

export class BackgroundPainter {
  /** The painted creatures, by archetype, colour and stride. @type {Map<string, HTMLCanvasElement>} */
  #stamps = new Map();

  /** @param {Pen} pen @param {Figure[]} figures @param {Catalog} catalog @param {boolean} hasBars @param {number} now */
  draw(pen, figures, catalog, hasBars, now) {
    const { a: scale, e: left, f: top } = pen.getTransform();
    const size = scale / PIXELS_PER_METRE;
    const drawn = figures
      .map((figure) => {
        const colour = factionColour(catalog.factions[figure.condition.faction]?.name);
        return { figure, archetype: catalog.creatures[figure.archetype], colour };
      })
      .filter(({ archetype }) => archetype.kind !== "spawner" && archetype.cylinders.length > 0);
    pen.save();
    for (const { figure, archetype, colour } of drawn) {
      const { x, y, facing, speed } = figure.motion;
      const stride = speed > 0 ? Math.round(Math.sin(now / 85 + figure.id)) : 0;
      const stamp = this.#stamp(archetype, colour, stride);
      const cosine = size * Math.cos(facing);
      const sine = size * Math.sin(facing);
      pen.globalAlpha = Math.min((now - figure.bornAt) / 300, 1) * (figure.condition.dead ? 0.35 : 1);
      pen.setTransform(cosine, -sine, -sine, -cosine, left + x * scale, top - y * scale);
      pen.drawImage(stamp, -stamp.width / 2, -stamp.height / 2);
    }
    pen.restore();
    for (const { figure, archetype, colour } of hasBars ? drawn : []) {
      const { x, y } = figure.motion;
      drawHealthBar(pen, colour, x, y + archetype.cylinders[0][3] + 0.8, figure.healthShare);
    }
  }

  /** @param {Archetype} archetype @param {string} colour @param {number} stride */
  #stamp(archetype, colour, stride) {
    const key = `${archetype.name} ${colour} ${stride}`;
    const known = this.#stamps.get(key);
    if (known) return known;
    const reaches = restingPose(archetype).map(([forward, left, , radius]) => Math.hypot(forward, left) + radius);
    const middle = Math.ceil((Math.max(...reaches) + OVERHANG_METRES) * PIXELS_PER_METRE);
    const pen = newPen(2 * middle, 2 * middle);
    pen.setTransform(PIXELS_PER_METRE, 0, 0, PIXELS_PER_METRE, middle, middle);
    pen.lineCap = "round";
    pen.lineJoin = "round";
    drawStill(pen, archetype, colour, stride);
    this.#stamps.set(key, pen.canvas);
    return pen.canvas;
  }
}

/**
 * Draws a health bar, unless the creature is unhurt or dead.
 * @param {Pen} pen
 * @param {string} colour
 * @param {number} x
 * @param {number} y
 * @param {number} share
 */
export function drawHealthBar(pen, colour, x, y, share) {
  if (!(share > 0 && share < 1)) return;
  box(pen, "#1b1226d0", x, y, 1.9, 0.3);
  box(pen, colour, x - 0.9 * (1 - share), y, 1.8 * share, 0.18);
}
