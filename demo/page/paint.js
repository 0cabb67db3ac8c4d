// Small drawing helpers. Lengths are metres, and y points north.

/** @typedef {CanvasRenderingContext2D} Pen */

export const TAU = 2 * Math.PI;
export const SHADOW = "#24122b55";
/** A generous width of a character, as a share of its height. Measuring each text would cost too much. */
export const CHARACTER_WIDTH = 0.62;
const TEAMS = new Map([
  ["red", "#ff6b61"],
  ["blue", "#5db4ff"],
  ["wild", "#ffc46b"],
]);

/** @param {string | undefined} faction */
export const factionColour = (faction) => TEAMS.get(faction ?? "") ?? "#d9d2c5";

/** `sand_wyrm` as `Sand wyrm`. @param {string} name */
export const title = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {HTMLCanvasElement} canvas */
export const penOf = (canvas) => /** @type {Pen} */ (canvas.getContext("2d"));

/** @param {number} width @param {number} height */
export const newPen = (width, height) => penOf(Object.assign(document.createElement("canvas"), { width, height }));

/** The same number from 0 to 1 for the same arguments. @param {number} x @param {number} y */
export function hash(x, y, salt = 0) {
  let mixed = Math.imul(x, 0x27d4eb2d) ^ Math.imul(y, 0x165667b1) ^ Math.imul(salt + 1, 0x9e3779b1);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
}

/** @type {(pen: Pen, colour: string, x: number, y: number, radius: number, across?: number) => void} */
export const disc = (pen, colour, x, y, radius, across = radius) => {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.ellipse(x, y, radius, across, 0, 0, TAU);
  pen.fill();
};

/** @type {(pen: Pen, colour: string, width: number, x: number, y: number, radius: number, from?: number, to?: number) => void} */
export const ring = (pen, colour, width, x, y, radius, from = 0, to = TAU) => {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.beginPath();
  pen.arc(x, y, radius, from, to);
  pen.stroke();
};

/** A rectangle around its middle. @type {(pen: Pen, colour: string, x: number, y: number, width: number, height: number, corner?: number) => void} */
export const box = (pen, colour, x, y, width, height, corner = 0.08) => {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.roundRect(x - width / 2, y - height / 2, width, height, corner);
  pen.fill();
};

/** @param {Pen} pen @param {number[]} points x and y in turn. */
export function trace(pen, points) {
  pen.beginPath();
  for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
}

/** @type {(pen: Pen, colour: string, width: number, ...points: number[]) => void} */
export const line = (pen, colour, width, ...points) => {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  trace(pen, points);
  pen.stroke();
};

/** @type {(pen: Pen, colour: string, ...points: number[]) => void} */
export const shape = (pen, colour, ...points) => {
  pen.fillStyle = colour;
  trace(pen, points);
  pen.fill();
};

/** Light that fades outward. The colour is `#rrggbbaa`. @type {(pen: Pen, colour: string, x: number, y: number, radius: number) => void} */
export const glow = (pen, colour, x, y, radius) => {
  const light = pen.createRadialGradient(x, y, 0, x, y, radius);
  light.addColorStop(0, colour);
  light.addColorStop(1, `${colour.slice(0, 7)}00`);
  pen.fillStyle = light;
  pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
};

/** Draws with the origin at a place and x along an angle. @type {(pen: Pen, x: number, y: number, angle: number, draw: () => void) => void} */
export const at = (pen, x, y, angle, draw) => {
  pen.save();
  pen.translate(x, y);
  pen.rotate(angle);
  draw();
  pen.restore();
};

/** Outlined text, upright and sized in pixels. @type {(pen: Pen, text: string, colour: string, x: number, y: number, pixels: number) => void} */
export const label = (pen, text, colour, x, y, pixels) => {
  at(pen, x, y, 0, () => {
    const pixel = devicePixelRatio / pen.getTransform().a;
    pen.scale(pixel, -pixel);
    pen.font = `700 ${pixels}px system-ui, "Liberation Sans", sans-serif`;
    pen.textAlign = "center";
    pen.strokeStyle = "#1b1226d0";
    pen.lineWidth = 3;
    pen.fillStyle = colour;
    pen.strokeText(text, 0, 0);
    pen.fillText(text, 0, 0);
  });
};
