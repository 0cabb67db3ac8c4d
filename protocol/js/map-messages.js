// The map server's messages, as docs/reference/game-messages.md has them.
import { readSnapshot } from "./map-snapshot.js";

export const Usage = Object.freeze({ LEAVE: 0, VEHICLE: 1, CAMERA: 2 });
/** The `reason` of a `selectionRefused` message. */
export const SelectionRefusal = Object.freeze({
  OTHER: 0,
  BAD_NAME: 1,
  NAME_TAKEN: 2,
  TOO_MANY: 3,
  NO_SUCH_CHARACTER: 4,
  IN_PLAY: 5,
  TRY_LATER: 6,
});
const STEP_OF_TURN = (2 * Math.PI) / 256;
const TEXT_DECODER = new TextDecoder("utf-8", { ignoreBOM: true });

/** @typedef {{ x: number, y: number, z: number }} Vec3 */
/** @typedef {Vec3 & { heading: number, speed: number, facing: number }} Motion */
/** @typedef {ReturnType<Reader["condition"]>} Condition */
/** @typedef {NonNullable<ReturnType<typeof decode>>} Message */
/** @typedef {[kind: number, payload: Uint8Array]} Outgoing */

/**
 * @typedef {object} Volume
 * @property {"cylinder" | "sector" | "cone"} shape
 * @property {number} radius
 * @property {number} [from]
 * @property {number} [sweep]
 * @property {number} [start]
 * @property {number} [length]
 *
 * @typedef {{ at: number, volume: Volume | null, offset: number[], around: string, damage: number, heal: number }} Time
 * @typedef {{ name: string, ticks: number, frames: number[][][] }} Animation
 *
 * @typedef {object} Skill
 * @property {string} name
 * @property {number} cooldown
 * @property {number} ammo
 * @property {Time[]} times
 * @property {number} [reach]
 * @property {{ distance: number, ticks: number }} [dash]
 * @property {{ from: number, to: number }} [invulnerable]
 * @property {boolean} [interrupts]
 * @property {boolean} [rewind]
 *
 * @typedef {object} Archetype
 * @property {string} name
 * @property {string} kind
 * @property {number} health
 * @property {number} reach
 * @property {number[]} skills
 * @property {number[][]} cylinders
 * @property {Animation[]} animations
 *
 * @typedef {object} Sight
 * @property {number} range
 * @property {string} culling
 * @property {number} near
 * @property {number} front_angle
 * @property {number} behind_angle
 * @property {boolean} [background]
 *
 * @typedef {{ name: string, at: number[], size: number[], facing: number }} Box
 * @typedef {Box & { door: string, open: boolean }} Door
 * @typedef {{ radius: number, height: number, step: number, boxes: Box[] | null, doors?: Door[] }} Terrain
 *
 * @typedef {object} Catalog
 * @property {string} map
 * @property {string} [display_name]
 * @property {Terrain} [terrain]
 * @property {number} [max_rewind]
 * @property {boolean} [reloads]
 * @property {number[]} size
 * @property {Sight} view
 * @property {{ at: number[], radius: number, to: string }[]} portals
 * @property {{ name: string, enemies: number[] }[]} factions
 * @property {string[]} statuses
 * @property {Archetype[]} creatures
 * @property {Skill[]} skills
 */

/** Reads fields from left to right, and throws a `RangeError` at the end. It serves a game's own messages too. */
export class Reader {
  #view;
  #at = 0;

  /** @param {Uint8Array} payload */
  constructor(payload) {
    this.#view = new DataView(payload.buffer, payload.byteOffset, payload.byteLength);
  }

  /** The bytes that have not been read. */
  get left() {
    return this.#view.byteLength - this.#at;
  }

  /** @param {number} size In bytes. */
  uint(size) {
    let value = 0;
    for (let index = 0; index < size; index++) value += this.#view.getUint8(this.#at++) * 256 ** index;
    return value;
  }

  varint() {
    let value = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.uint(1);
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    throw new RangeError("a number has no end");
  }

  f32() {
    return this.#view.getFloat32((this.#at += 4) - 4, true);
  }

  vec3() {
    return { x: this.f32(), y: this.f32(), z: this.f32() };
  }

  /**
   * @template T
   * @param {() => T} readItem
   */
  list(readItem, count = this.varint()) {
    if (count > this.left) throw new RangeError("a list is longer than its message");
    return Array.from({ length: count }, readItem);
  }

  bytes() {
    const length = this.varint();
    if (length > this.left) throw new RangeError("a field is longer than its message");
    const start = this.#view.byteOffset + this.#at;
    this.#at += length;
    return new Uint8Array(this.#view.buffer, start, length).slice();
  }

  text() {
    return TEXT_DECODER.decode(this.bytes());
  }

  motion() {
    const xy = this.uint(5);
    const place = { x: (xy % 2 ** 20) / 64, y: Math.floor(xy / 2 ** 20) / 64, z: this.uint(2) / 64 };
    return {
      ...place,
      heading: this.uint(1) * STEP_OF_TURN,
      speed: this.uint(1) / 4,
      facing: this.uint(1) * STEP_OF_TURN,
    };
  }

  condition() {
    const flags = this.uint(1);
    const faction = this.uint(1);
    const partner = this.varint();
    const statuses = this.list(() => this.varint(), this.uint(1));
    return { dead: (flags & 1) !== 0, idle: (flags & 2) !== 0, faction, partner, statuses };
  }
}

/** @param {Reader} input */
const readCharacter = (input) => ({
  id: input.text(),
  name: input.text(),
  class: input.text(),
  map: input.text(),
  preview: input.bytes(),
});

/** @param {Reader} input */
const readMaxHealth = (input) => (input.left > 0 ? input.varint() : 0);

/** @param {Reader} input */
const readEvent = (input) => ({ id: input.varint(), sequence: input.uint(1), tick: input.uint(2) });

/**
 * Returns `undefined` for a kind that is not the map server's, is newer than this module, or is a short form, which
 * only a `MapClient` can expand.
 * @param {number} kind
 * @param {Uint8Array} payload
 */
// prettier-ignore
export function decode(kind, payload) {
  const r = new Reader(payload);
  /** @type {<Name extends string, Fields>(type: Name, fields: Fields) => { type: Name } & Fields} */
  const as = (type, fields) => ({ type, ...fields });
  switch (kind) {
    case 16: return as("welcome", { id: r.varint(), tick: r.uint(4), epoch: r.uint(1), position: r.vec3(),
      map: r.text() });
    case 17: return as("catalog", { last: r.uint(1) === 1, part: r.bytes() });
    case 18: return as("spawn", { id: r.varint(), tick: r.uint(2), sequence: r.uint(1), archetype: r.varint(),
      motion: r.motion(), health: r.varint(), condition: r.condition(), name: r.text(),
      data: r.left > 0 ? r.bytes() : new Uint8Array(), maxHealth: readMaxHealth(r) });
    case 19: return as("despawn", { id: r.varint() });
    case 20: return as("moved", { id: r.varint(), tick: r.uint(2), motion: r.motion() });
    case 21: return as("corrected", { epoch: r.uint(1), position: r.vec3() });
    case 22: return as("vitals", { speed: r.f32(), ammo: r.varint(), cooling: r.list(() => [r.varint(), r.varint()]) });
    case 23: return as("refused", { kind: r.varint(), reason: r.uint(1) });
    case 24: return as("pong", { nonce: r.uint(4), tick: r.uint(4) });
    case 26: return as("characters", { limit: r.varint(), classes: r.list(() => r.text()),
      characters: r.list(() => readCharacter(r)) });
    case 27: return as("selectionRefused", { kind: r.varint(), reason: r.uint(1), detail: r.text() });
    case 28: return as("snapshot", readSnapshot(r));
    case 29: return as("demoted", { id: r.varint(), keep: r.uint(1) });
    case 30: return as("castCancelled", { id: r.varint(), tick: r.uint(2) });
    case 31: return as("doors", { tick: r.uint(2), open: r.bytes() });
    case 32: return as("casting", { ...readEvent(r), skill: r.varint(), aim: r.vec3() });
    case 33: return as("hurt", { ...readEvent(r), amount: r.varint(), health: r.varint(), source: r.varint() });
    case 34: return as("healed", { ...readEvent(r), amount: r.varint(), health: r.varint() });
    case 35: return as("changed", { ...readEvent(r), condition: r.condition(), maxHealth: readMaxHealth(r) });
    case 36: return as("said", { ...readEvent(r), text: r.text() });
    case 37: return as("shot", { ...readEvent(r), skill: r.varint(), origin: r.vec3(), velocity: r.vec3(), range: r.f32() });
    case 38: return as("named", { ...readEvent(r), name: r.text() });
    case 39: return as("public", { ...readEvent(r), data: r.bytes() });
  }
}

/** @type {(value: number) => number[]} */
const varint = (value) => (value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >>> 7)]);

/** @param {number[]} values */
function floats(...values) {
  const view = new DataView(new ArrayBuffer(4 * values.length));
  for (const [index, value] of values.entries()) view.setFloat32(4 * index, value, true);
  return new Uint8Array(view.buffer);
}

/** @type {(value: number) => number[]} */
const uint32 = (value) => [value, value >> 8, value >> 16, value >> 24];

/** A tick with its fraction, or nothing. @type {(tick?: number) => number[]} */
const moment = (tick) => (tick === undefined ? [] : [Math.floor(tick), Math.floor(tick) >> 8, Math.floor(tick * 256)]);

/** @type {(bytes: Uint8Array) => number[]} */
const bytesField = (bytes) => [...varint(bytes.length), ...bytes];

/** @type {(text: string) => number[]} */
const textField = (text) => bytesField(new TextEncoder().encode(text));

/** @type {(kind: number, ...fields: Iterable<number>[]) => Outgoing} */
const outgoing = (kind, ...fields) => [kind, Uint8Array.from(fields.flatMap((field) => [...field]))];

export const encode = {
  /** @param {number} epoch @param {Motion} motion @param {number} [newestTick] */
  move: (epoch, { x, y, z, heading, speed, facing }, newestTick) =>
    outgoing(1, [epoch], floats(x, y, z, heading, speed, facing), moment(newestTick)),
  /** @param {number} skill @param {Vec3} aim @param {{ newest: number, drawn: number }} [ticks] */
  cast: (skill, { x, y, z }, ticks) =>
    outgoing(2, varint(skill), floats(x, y, z), moment(ticks?.newest), moment(ticks?.drawn)),
  /** @param {string} text Of at most 256 bytes. */
  say: (text) => outgoing(3, textField(text)),
  /** @param {number} usage */
  use: (usage) => outgoing(4, [usage]),
  /** @param {number} nonce */
  ping: (nonce) => outgoing(5, uint32(nonce)),
  getCatalog: () => outgoing(6),
  switchCharacter: () => outgoing(8),
  /** @param {string} id */
  chooseCharacter: (id) => outgoing(9, textField(id)),
  /** @param {string} name @param {string} className @param {Uint8Array} options */
  createCharacter: (name, className, options) =>
    outgoing(10, textField(name), textField(className), bytesField(options)),
  /** @param {string} id @param {string} name */
  renameCharacter: (id, name) => outgoing(11, textField(id), textField(name)),
  /** @param {string} id */
  deleteCharacter: (id) => outgoing(12, textField(id)),
  /** @param {number} tick That of a pong. */
  echo: (tick) => outgoing(13, uint32(tick)),
  acceptBackground: () => outgoing(14),
  watchDoors: () => outgoing(15),
  watchCatalog: () => outgoing(60),
};
