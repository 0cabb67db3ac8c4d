// The events that a backend receives, and how to read them from the chunks that ../src/events.rs writes.

/** @import { Handle } from "./values.js" */

/**
 * @typedef {object} Attachment A client as this backend sees it.
 * @property {Handle} handle Identifies the client in commands and later events.
 * @property {"login" | "transfer" | "reattach"} cause How it came. `reattach` means that its route had been down.
 * @property {string} user The token's `sub`.
 * @property {string} route The name of the route that leads here.
 * @property {string} instance What follows the `/` in the route's address. Empty if there is none.
 * @property {string} address Where it connects from, as `ip:port`.
 * @property {string} data The token's `data` claim as JSON. Empty if there is none.
 * @property {Buffer} state The source's state in a transfer. Empty if there is none.
 * @property {number} loginTimeMs When it logged in, in milliseconds since 1970 by its gateway's clock.
 * @property {string} source In a transfer, the address that it comes from. Otherwise empty.
 */

/**
 * @typedef {object} Member A user in a named channel.
 * @property {string} user The token's `sub`.
 * @property {string} data The token's `data` claim as JSON. Empty if there is none.
 */

/**
 * @typedef {object} EventFields
 * @property {{ handle: Handle, kind: number, payload: Buffer }} message A client sent a message. The payload shares
 *   memory with up to 64 KiB of other events, so copy what you keep for long.
 * @property {Attachment} attached A client was attached.
 * @property {{ handle: Handle, reason: number, origin: "gateway" | "sdk" }} detached A client has gone. With the origin
 *   `sdk`, a transfer that was under way may have happened.
 * @property {Attachment} transferOffered Answer with `acceptTransfer` or `refuseTransfer`.
 * @property {{ handle: Handle }} transferCancelled An offered transfer was cancelled.
 * @property {{ handle: Handle, reason: number, detail: string }} transferFailed The client stays attached.
 * @property {{ link: number, gateway: string }} linkUp A gateway has accepted this backend.
 * @property {{ link: number, deadlineMs: number }} goAway A gateway is draining. Its link works until the deadline.
 * @property {{ link: number | undefined, gateway: string, reason: number, detail: string, retrying: boolean,
 *   notListening: boolean }} linkDown A link has ended. Without `link`, a dial has failed.
 * @property {{ handle: Handle }} away A client has lost its connection, and may resume. `awayEvents` asks for this.
 * @property {{ handle: Handle, silenceMs: number }} back A client that was away has resumed.
 * @property {{ handle: Handle, delayMs: number, bytesPerSecond: number }} clientLag A client is behind. This comes about
 *   four times a second for as long as it is. `lagEvents` asks for it.
 * @property {{ link: number, delayMs: number }} linkLag A gateway is behind with the commands. It repeats likewise.
 * @property {{ id: number, channel: string, members: Member[], isLast: boolean }} members A page of a list or a watch.
 * @property {{ id: number, channel: string, member: Member }} memberJoined A user has joined a watched channel.
 * @property {{ id: number, channel: string, user: string }} memberLeft A user has left a watched channel.
 * @property {{ id: number, channel: string, link: number, detail: string }} presenceFailed One gateway cannot serve
 *   a list or a watch, which goes on with the others.
 */

/** @typedef {{ [Type in keyof EventFields]: { type: Type } & EventFields[Type] }} EventsByType */
/** @typedef {EventsByType[keyof EventFields]} BackendEvent */

/**
 * A reader for each type of event. The readers and their fields are in the order in which ../src/events.rs writes them.
 *
 * @type {{ [Type in keyof EventFields]: (chunk: Chunk) => EventsByType[Type] }}
 */
const READERS = {
  message: (chunk) => ({ type: "message", handle: chunk.handle(), kind: chunk.number(), payload: chunk.bytes() }),
  attached: (chunk) => ({ type: "attached", ...readAttachment(chunk) }),
  detached: (chunk) => ({
    type: "detached",
    handle: chunk.handle(),
    reason: chunk.number(),
    origin: /** @type {"gateway" | "sdk"} */ (chunk.text()),
  }),
  transferOffered: (chunk) => ({ type: "transferOffered", ...readAttachment(chunk) }),
  transferCancelled: (chunk) => ({ type: "transferCancelled", handle: chunk.handle() }),
  transferFailed: (chunk) => ({
    type: "transferFailed",
    handle: chunk.handle(),
    reason: chunk.number(),
    detail: chunk.text(),
  }),
  linkUp: (chunk) => ({ type: "linkUp", link: chunk.number(), gateway: chunk.text() }),
  goAway: (chunk) => ({ type: "goAway", link: chunk.number(), deadlineMs: chunk.number() }),
  linkDown: (chunk) => ({
    type: "linkDown",
    link: chunk.boolean() ? chunk.number() : undefined,
    gateway: chunk.text(),
    reason: chunk.number(),
    detail: chunk.text(),
    retrying: chunk.boolean(),
    notListening: chunk.boolean(),
  }),
  away: (chunk) => ({ type: "away", handle: chunk.handle() }),
  back: (chunk) => ({ type: "back", handle: chunk.handle(), silenceMs: chunk.number() }),
  clientLag: (chunk) => ({
    type: "clientLag",
    handle: chunk.handle(),
    delayMs: chunk.number(),
    bytesPerSecond: chunk.number(),
  }),
  linkLag: (chunk) => ({ type: "linkLag", link: chunk.number(), delayMs: chunk.number() }),
  members: (chunk) => ({
    type: "members",
    id: chunk.number(),
    channel: chunk.text(),
    members: Array.from({ length: chunk.number() }, () => readMember(chunk)),
    isLast: chunk.boolean(),
  }),
  memberJoined: (chunk) => ({
    type: "memberJoined",
    id: chunk.number(),
    channel: chunk.text(),
    member: readMember(chunk),
  }),
  memberLeft: (chunk) => ({ type: "memberLeft", id: chunk.number(), channel: chunk.text(), user: chunk.text() }),
  presenceFailed: (chunk) => ({
    type: "presenceFailed",
    id: chunk.number(),
    channel: chunk.text(),
    link: chunk.number(),
    detail: chunk.text(),
  }),
};

const READERS_BY_NUMBER = Object.values(READERS);

export const EVENT_TYPES = /** @type {(keyof EventFields)[]} */ (Object.keys(READERS));

/**
 * @param {Chunk} chunk
 * @returns {Attachment}
 */
function readAttachment(chunk) {
  return {
    handle: chunk.handle(),
    cause: /** @type {Attachment["cause"]} */ (chunk.text()),
    user: chunk.text(),
    route: chunk.text(),
    instance: chunk.text(),
    address: chunk.text(),
    data: chunk.text(),
    // The state is copied, since a caller that keeps the attachment would otherwise keep the whole chunk.
    state: Buffer.from(chunk.bytes()),
    loginTimeMs: chunk.number(),
    source: chunk.text(),
  };
}

/**
 * @param {Chunk} chunk
 * @returns {Member}
 */
function readMember(chunk) {
  return { user: chunk.text(), data: chunk.text() };
}

/** Events that have crossed from the add-on together. Each becomes an object only when it is asked for. */
export class Chunk {
  #buffer;
  #view;
  #position = 0;

  /** @param {Buffer} buffer */
  constructor(buffer) {
    this.#buffer = buffer;
    this.#view = new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
    /** Whether this is the last chunk of the events that the add-on took from its queue together. */
    this.isLast = this.boolean();
  }

  get hasEvent() {
    return this.#position < this.#buffer.length;
  }

  /** @returns {BackendEvent} */
  nextEvent() {
    return READERS_BY_NUMBER[this.number()](this);
  }

  /** Reads a varint: seven bits in each byte, the lowest first. */
  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 0x80) {
      const byte = this.#view.getUint8(this.#position++);
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  boolean() {
    return this.number() === 1;
  }

  /** @returns {Buffer} */
  bytes() {
    const start = this.#skipField();
    return this.#buffer.subarray(start, this.#position);
  }

  text() {
    const start = this.#skipField();
    return this.#buffer.toString("utf8", start, this.#position);
  }

  /** @returns {Handle} */
  handle() {
    const start = this.#skipField();
    return (BigInt(this.#view.getUint32(start + 8, true)) << 64n) | this.#view.getBigUint64(start, true);
  }

  /** Skips a length and that many bytes, and returns the position of the first of them. */
  #skipField() {
    const length = this.number();
    this.#position += length;
    return this.#position - length;
  }
}
