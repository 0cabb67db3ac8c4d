// The packed list of the creatures in one part of the map.

/** @import { Reader } from "./map-messages.js" */

/**
 * What a creature of the background is. The entries of a snapshot share these objects.
 * @typedef {{ archetype: number, condition: { faction: number, dead: boolean, idle: boolean } }} Look
 */

/**
 * What a snapshot says of one creature. `healthShare` runs from 0 to 1.
 * @typedef {{ id: number, x: number, y: number, z: number, heading: number, speed: number, healthShare: number, look: Look }} Entry
 */

const STEP_OF_TURN = (2 * Math.PI) / 64;
const FULL_HEALTH = 15;
const MAX_GAP_BITS = 24;
const MAX_COLUMN_BITS = 16;
const COLUMNS = 7;

/** Takes bits from the low end of each byte, and throws a `RangeError` at the end. */
class BitReader {
  #bytes;
  #at = 0;
  #held = 0;
  #heldCount = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** @param {number} count At most 24. */
  take(count) {
    for (; this.#heldCount < count; this.#heldCount += 8) {
      if (this.#at === this.#bytes.length) throw new RangeError("a snapshot ends inside an entry");
      this.#held |= this.#bytes[this.#at++] << this.#heldCount;
    }
    const value = this.#held & ((1 << count) - 1);
    this.#held >>>= count;
    this.#heldCount -= count;
    return value;
  }
}

/** @param {Reader} input @returns {Look} */
function readLook(input) {
  const archetype = input.varint();
  const faction = input.uint(1);
  const flags = input.uint(1);
  return { archetype, condition: { faction, dead: (flags & 1) !== 0, idle: (flags & 2) !== 0 } };
}

/** @param {Reader} input @param {number} most */
function readWidth(input, most) {
  const bits = input.uint(1);
  if (bits > most) throw new RangeError(`a snapshot's field has ${bits} bits`);
  return bits;
}

/** @param {Reader} input */
export function readSnapshot(input) {
  const tick = input.uint(2);
  const keep = input.uint(1);
  const looks = input.list(() => readLook(input));
  const count = input.varint();
  let leastId = input.varint();
  const gapBits = readWidth(input, MAX_GAP_BITS);
  const columns = input.list(() => ({ least: input.varint(), bits: readWidth(input, MAX_COLUMN_BITS) }), COLUMNS);
  const [x, y, z, heading, speed, health, look] = columns;
  const packed = new BitReader(input.bytes());

  /** @type {Entry[]} */
  const entries = [];
  while (entries.length < count) {
    while (packed.take(1) === 0) leastId += 1 << gapBits;
    const entry = {
      id: leastId + packed.take(gapBits),
      x: (x.least + packed.take(x.bits) + 0.5) / 4,
      y: (y.least + packed.take(y.bits) + 0.5) / 4,
      z: (z.least + packed.take(z.bits)) / 4,
      heading: (heading.least + packed.take(heading.bits)) * STEP_OF_TURN,
      speed: (speed.least + packed.take(speed.bits)) / 2,
      healthShare: (health.least + packed.take(health.bits)) / FULL_HEALTH,
      look: looks[look.least + packed.take(look.bits)],
    };
    if (!entry.look) throw new RangeError("a snapshot's entry names a look that it lacks");
    entries.push(entry);
    leastId = entry.id + 1;
  }
  return { tick, keep, entries };
}
