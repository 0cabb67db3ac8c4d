// Names and speech above heads. In a crowd, a label that would cover a more important one is left out.
import { CHARACTER_WIDTH, label } from "./paint.js";

/** @import { Pen } from "./paint.js" */

/** The labels of one frame. */
export class Labels {
  /** @type {{ text: string, colour: string, x: number, y: number, pixels: number, rank: number }[]} */
  #wanted = [];

  /** The lowest rank is the most important. @type {(text: string, colour: string, x: number, y: number, pixels: number, rank: number) => void} */
  add(text, colour, x, y, pixels, rank) {
    this.#wanted.push({ text, colour, x, y, pixels, rank });
  }

  /** @param {Pen} pen */
  draw(pen) {
    const metresPerPixel = devicePixelRatio / pen.getTransform().a;
    /** @type {{ x: number, y: number, width: number, height: number }[]} */
    const taken = [];
    for (const { text, colour, x, y, pixels } of this.#wanted.sort((a, b) => a.rank - b.rank)) {
      const height = pixels * metresPerPixel;
      const width = text.length * CHARACTER_WIDTH * height;
      const isCovered = taken.some(
        (other) =>
          Math.abs(other.x - x) < (other.width + width) / 2 && Math.abs(other.y - y) < Math.min(other.height, height),
      );
      if (isCovered) continue;
      taken.push({ x, y, width, height });
      label(pen, text, colour, x, y, pixels);
    }
  }
}
