// The scenery. Rocks, tents and walls are the map's terrain, and the rest is only paint.
import { SHADOW, TAU, at, box, disc, glow, hash, line, newPen, ring, shape } from "./paint.js";

/** @import { Box, Catalog } from "../../protocol/js/map.js" */
/** @import { Pen } from "./paint.js" */

const DUNE_PIXELS_PER_METRE = 2;
const GRAIN_METRES = 16;
const GRAIN_PIXELS = 512;
const DECOR_CELL_METRES = 5;
const DECOR_REACH_METRES = 10;
const SHEET_MARGIN_PIXELS = 128;
const CAMP_METRES = 19;
/** The colours of shade and of sunlight. */
const PALETTES = {
  warm: [
    [88, 58, 72],
    [196, 138, 92],
  ],
  cool: [
    [44, 56, 84],
    [122, 138, 140],
  ],
};

/** Smooth noise, from 0 to 1. @param {number} x @param {number} y */
function noise(x, y) {
  const column = Math.floor(x);
  const row = Math.floor(y);
  const [u, v] = [x - column, y - row].map((part) => part * part * (3 - 2 * part));
  const along = (/** @type {number} */ row) => hash(column, row) * (1 - u) + hash(column + 1, row) * u;
  return along(row) * (1 - v) + along(row + 1) * v;
}

/** Long slopes in the sun, and short ones in the shade. @param {number} x @param {number} y */
function sunlight(x, y) {
  const phase = ((x * 0.5 + y * 0.85) / 27 + 1.7 * noise(x / 34, y / 34)) % 1;
  const dune = phase < 0.94 ? (phase / 0.94) ** 0.6 : 1 - (phase - 0.94) / 0.06;
  const height = 0.12 + 0.5 * noise(x / 45 + 9, y / 45);
  return 0.55 + (dune - 0.6) * height + 0.16 * (noise(x / 9, y / 9) - 0.5);
}

/** @param {number[]} size @param {number[][]} palette */
function paintDunes(size, [shade, sun]) {
  const [width, height] = size.map((side) => Math.ceil(side * DUNE_PIXELS_PER_METRE));
  const pen = newPen(width, height);
  const image = pen.createImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const light = sunlight((pixel % width) / DUNE_PIXELS_PER_METRE, pixel / width / DUNE_PIXELS_PER_METRE);
    for (let band = 0; band < 3; band++) image.data[4 * pixel + band] = shade[band] + (sun[band] - shade[band]) * light;
    image.data[4 * pixel + 3] = 255;
  }
  pen.putImageData(image, 0, 0);
  return pen.canvas;
}

/** Ripples and grains, as a tile whose edges meet. */
function paintGrain() {
  const pen = newPen(GRAIN_PIXELS, GRAIN_PIXELS);
  const image = pen.createImageData(GRAIN_PIXELS, GRAIN_PIXELS);
  for (let pixel = 0; pixel < GRAIN_PIXELS ** 2; pixel++) {
    const [u, v] = [pixel % GRAIN_PIXELS, Math.floor(pixel / GRAIN_PIXELS)].map((it) => (it / GRAIN_PIXELS) * TAU);
    const ripple = Math.sin(9 * u + 17 * v + 2.4 * Math.sin(2 * u - v) + 1.5 * Math.sin(3 * u + 2 * v + 1));
    const light = ripple * (5 + 3 * Math.sin(u + 2 * v)) + (hash(pixel, 0) - 0.5) * 18;
    image.data.fill(light > 0 ? 255 : 20, 4 * pixel, 4 * pixel + 3);
    image.data[4 * pixel + 3] = Math.abs(light);
  }
  pen.putImageData(image, 0, 0);
  const pattern = /** @type {CanvasPattern} */ (pen.createPattern(pen.canvas, "repeat"));
  pattern.setTransform(new DOMMatrix().scale(GRAIN_METRES / GRAIN_PIXELS));
  return pattern;
}

/** @param {Pen} pen @param {number[]} size @param {(salt: number) => number} random */
function drawRock(pen, [length, width], random) {
  const corners = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((corner) => {
    const reach = (corner % 2 ? 0.62 : 0.5) + 0.1 * random(corner);
    return [Math.cos((corner * TAU) / 8) * reach * length, Math.sin((corner * TAU) / 8) * reach * width];
  });
  at(pen, 0.4, -0.4, 0, () => shape(pen, SHADOW, ...corners));
  shape(pen, "#5c4a52", ...corners);
  shape(pen, "#8d7570", 0, 0, ...corners.slice(2, 10));
}

/** Draws a tent whose door faces toward -x. @param {Pen} pen @param {string} cloth */
function drawTent(pen, cloth) {
  box(pen, SHADOW, 0.2, -0.3, 4, 4.6, 0.5);
  shape(pen, "#e4d2b4", -2, 2, 2, 2, 2, 0, -2.4, 0);
  shape(pen, "#ae9888", -2, -2, 2, -2, 2, 0, -2.4, 0);
  for (const stripe of [-1.1, 0, 1.1]) box(pen, `${cloth}d0`, stripe, 0, 0.5, 4, 0);
  box(pen, cloth, -3.8, 0, 1.9, 2.8);
  shape(pen, "#f0dcb099", -4.4, 0, -3.8, 0.9, -3.2, 0, -3.8, -0.9);
}

/** @param {Pen} pen @param {Box} block @param {number} number */
function drawBlock(pen, { name, at: [x, y], size, facing }, number) {
  at(pen, x, y, facing, () => {
    if (name === "tent") return drawTent(pen, ["#a8474a", "#39707c", "#b9853d"][number % 3]);
    if (name === "rock") return drawRock(pen, size, (salt) => hash(number, 0, salt));
    box(pen, "#1b1226", 0, 0, size[0], size[1]);
    box(pen, "#6f6480", 0, 0, size[0] - 0.3, size[1] - 0.3);
  });
}

/** Blades around a point: a tuft of grass, or a palm's crown. @type {(pen: Pen, colour: string, length: number, random: (salt: number) => number) => void} */
const drawBlades = (pen, colour, length, random) => {
  for (let blade = 0; blade < 9; blade++) {
    const reach = length * (0.7 + 0.4 * random(10 + blade));
    at(pen, 0, 0, ((blade + random(20 + blade) * 0.6) * TAU) / 9, () => {
      shape(pen, colour, 0, 0, reach * 0.55, reach * 0.15, reach, 0, reach * 0.5, reach * -0.1);
    });
  }
};

/** @param {Pen} pen @param {(salt: number) => number} random */
function drawPalm(pen, random) {
  line(pen, SHADOW, 0.3, 0, 0, 1.8, -1.5);
  at(pen, 1.8, -1.5, 0, () => drawBlades(pen, "#24122b38", 2.2, random));
  drawBlades(pen, "#2f5a48", 2.3, random);
  at(pen, 0, 0, 0.35, () => drawBlades(pen, "#4f8055", 1.6, random));
  disc(pen, "#6b4a33", 0, 0, 0.2);
}

/** @param {Pen} pen */
function drawCamp(pen) {
  glow(pen, "#ffc98a40", 0, 0, CAMP_METRES);
  disc(pen, "#33232d", 0, 0, 1.1);
  for (let stone = 0; stone < 11; stone++)
    at(pen, 0, 0, (stone * TAU) / 11, () => disc(pen, "#8d7570", 1.2, 0, 0.22, 0.3));
  ring(pen, "#ffe0b022", 0.15, 0, 0, CAMP_METRES);
}

/** @param {Pen} pen @param {number} now */
function drawFire(pen, now) {
  glow(pen, "#ff9a3c80", 0, 0, 5.5 + 0.4 * Math.sin(now / 130));
  disc(pen, "#ff8a3c", 0, 0, 0.62 + 0.07 * Math.sin(now / 70));
  disc(pen, "#ffe9a8", 0, 0, 0.33 + 0.06 * Math.sin(now / 95));
}

export class Ground {
  #size;
  #blocks;
  #isOutdoors;
  #dunes;
  #grain = paintGrain();
  #sheet = newPen(1, 1);

  /** @param {Catalog} catalog */
  constructor({ map, size, terrain }) {
    this.#blocks = terrain?.boxes ?? [];
    this.#isOutdoors = map !== "crypt";
    this.#size = size;
    this.#dunes = paintDunes(size, map === "oman" ? PALETTES.warm : PALETTES.cool);
  }

  /** Copies from a picture that is a little larger than the screen. @param {Pen} pen @param {number} now */
  draw(pen, now) {
    const view = pen.getTransform();
    const sheet = this.#sheet.canvas;
    const [width, height] = [pen.canvas.width, pen.canvas.height].map((side) => side + 2 * SHEET_MARGIN_PIXELS);
    /** @type {() => [number, number]} */
    const corner = () => [view.e - this.#sheet.getTransform().e, view.f - this.#sheet.getTransform().f];
    const fits = sheet.width === width && sheet.height === height && view.a === this.#sheet.getTransform().a;
    if (!fits || corner().some((shift) => shift > 0 || shift < -2 * SHEET_MARGIN_PIXELS)) {
      Object.assign(sheet, { width, height });
      this.#sheet.setTransform(view.a, 0, 0, view.d, view.e + SHEET_MARGIN_PIXELS, view.f + SHEET_MARGIN_PIXELS);
      this.#paintSheet();
    }
    pen.resetTransform();
    pen.drawImage(sheet, ...corner());
    pen.setTransform(view);
    if (this.#isOutdoors) at(pen, this.#size[0] / 2, this.#size[1] / 2, 0, () => drawFire(pen, now));
  }

  #paintSheet() {
    const pen = this.#sheet;
    const [width, height] = this.#size;
    pen.lineCap = "round";
    pen.drawImage(this.#dunes, 0, 0, width, height);
    pen.fillStyle = this.#grain;
    pen.fillRect(0, 0, width, height);
    if (this.#isOutdoors) this.#paintOutdoors(pen);
    this.#blocks.forEach((block, number) => drawBlock(pen, block, number));
  }

  /** @param {Pen} pen */
  #paintOutdoors(pen) {
    const [width, height] = this.#size;
    const toMetres = pen.getTransform().inverse();
    const [from, to] = [
      { x: 0, y: pen.canvas.height },
      { x: pen.canvas.width, y: 0 },
    ].map((it) => toMetres.transformPoint(it));
    /** @type {(metres: number, side: number) => number} */
    const cell = (metres, side) => Math.floor(Math.min(Math.max(metres, 0), side) / DECOR_CELL_METRES);
    for (let row = cell(from.y - DECOR_REACH_METRES, height); row < cell(to.y + DECOR_REACH_METRES, height); row++) {
      for (
        let column = cell(from.x - DECOR_REACH_METRES, width);
        column < cell(to.x + DECOR_REACH_METRES, width);
        column++
      ) {
        this.#drawDecor(pen, column, row);
      }
    }
    // Both built-in maps start their players in the middle.
    at(pen, width / 2, height / 2, 0, () => drawCamp(pen));
  }

  /** @param {Pen} pen @param {number} column @param {number} row */
  #drawDecor(pen, column, row) {
    const random = (/** @type {number} */ salt) => hash(column, row, salt);
    const x = (column + random(1)) * DECOR_CELL_METRES;
    const y = (row + random(2)) * DECOR_CELL_METRES;
    const fromCamp = Math.hypot(x - this.#size[0] / 2, y - this.#size[1] / 2);
    const choice = random(3);
    const lushness = noise(x / 22 + 40, y / 22);
    if (fromCamp < CAMP_METRES || choice > 0.5) return;
    at(pen, x, y, 0, () => {
      if (choice < 0.22 && (lushness > 0.8 || fromCamp < CAMP_METRES + 6)) drawPalm(pen, random);
      else if (choice < lushness * 0.45) drawBlades(pen, "#5d6844", 0.4 + 0.5 * random(4), random);
    });
  }
}
