// Reads and writes the protocol's frames.
import { ClosedError } from "./errors.js";
import { Reason } from "./reasons.js";

export const FrameType = Object.freeze({
  HEARTBEAT: 0,
  /** `Hello` from the client, and `Welcome` from the gateway. */
  GREETING: 1,
  CLOSE: 2,
  GO_AWAY: 3,
  MESSAGE: 4,
  ROUTE_UP: 5,
  ROUTE_DOWN: 6,
  TRANSFERRED: 7,
  ACK: 0x20,
  SEEK: 0x21,
  SESSION: 0x22,
});

const MAX_FRAME_BYTES = 16 << 20;
const MAX_NUMBER_BYTES = 10;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Whether frames of this type belong to the session's stream, and not to one connection.
 * @param {number} type
 */
export function isInStream(type) {
  return type > FrameType.CLOSE && (type < 0x20 || type > 0x3f);
}

/** Cuts the gateway's bytes into frames, wherever its WebSocket messages end. */
export class FrameSplitter {
  /** @type {Uint8Array[]} */
  #parts = [];
  #heldBytes = 0;
  #neededBytes = 0;

  /** @param {Uint8Array} data */
  *split(data) {
    this.#parts.push(data);
    this.#heldBytes += data.length;
    if (this.#heldBytes < this.#neededBytes) return;
    let rest = concatenate(this.#parts);
    for (;;) {
      // The frame starts behind the last byte of its length. This is 0 if that byte has not come.
      const start = rest.findIndex((byte, index) => byte < 0x80 || index === MAX_NUMBER_BYTES - 1) + 1;
      const length = start === 0 ? 0 : new FieldReader(rest).number();
      if (length > MAX_FRAME_BYTES) throw new ClosedError(Reason.FRAME_TOO_LARGE, `a frame of ${length} bytes`);
      this.#neededBytes = start + length;
      if (start === 0 || rest.length < this.#neededBytes) break;
      yield rest.subarray(start, start + length);
      rest = rest.subarray(start + length);
    }
    this.#parts = rest.length > 0 ? [rest] : [];
    this.#heldBytes = rest.length;
  }
}

/** Reads a frame's fields from left to right, and throws a `RangeError` for one that is cut off. */
export class FieldReader {
  #bytes;
  #at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** @param {number} count */
  take(count) {
    if (count > this.#bytes.length - this.#at) throw new RangeError("a frame ends in the middle of a field");
    const start = this.#at;
    this.#at += count;
    return this.#bytes.subarray(start, this.#at);
  }

  number() {
    let value = 0;
    for (let shift = 0; shift < 64; shift += 7) {
      const byte = this.#bytes[this.#at++];
      if (byte === undefined) break;
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    throw new RangeError("a number has no end");
  }

  bytes() {
    return this.take(this.number());
  }

  text() {
    return decoder.decode(this.bytes());
  }

  rest() {
    return this.#bytes.subarray(this.#at);
  }
}

/**
 * This divides in place of shifting, since a position can pass 32 bits.
 * @param {number} value
 */
export function encodeNumber(value) {
  const bytes = [];
  for (; value > 0x7f; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
  return [...bytes, value];
}

/**
 * @param {number} type
 * @param {(number | Uint8Array)[]} [fields] A number is encoded, and bytes are copied as they are.
 * @returns {Uint8Array}
 */
export function encodeFrame(type, fields = []) {
  const parts = [type, ...fields].map((field) => (typeof field === "number" ? encodeNumber(field) : field));
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return join([encodeNumber(length), ...parts]);
}

/**
 * Like {@link join}, but returns a single part without copying it.
 * @param {Uint8Array[]} parts
 */
export function concatenate(parts) {
  return parts.length === 1 ? parts[0] : join(parts);
}

/** @param {ArrayLike<number>[]} parts */
function join(parts) {
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}

/** @param {string | ArrayBuffer | ArrayBufferView} payload */
export function toBytes(payload) {
  if (typeof payload === "string") return encoder.encode(payload);
  if (ArrayBuffer.isView(payload)) return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
  if (payload instanceof ArrayBuffer) return new Uint8Array(payload);
  throw new TypeError("a payload is a string, an ArrayBuffer or a view of one");
}
