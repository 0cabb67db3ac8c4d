// The part of each generated module that is the same for all games. A comment that opens with a tilde holds what only
// TypeScript gets. Names start with `$`, and built-in types are reached through `globalThis`, since a game's type may
// have any other name.
/* global CLIENT_KIND, SERVER_KIND, $readMessage, $writeMessage */

const $MAX_DEPTH = 64;
/** Up to this length, a loop over ASCII is faster than a call of the engine's UTF-8 codec. */
const $SHORT_TEXT = 24;
const $utf8Decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const $utf8Encoder = new TextEncoder();
const $float = new DataView(new ArrayBuffer(8));

class $Reader {
  bytes /*~: globalThis.Uint8Array*/;
  at = 0;
  /** Where the innermost container ends. */
  end /*~: number*/;
  depth = 0;

  constructor(bytes /*~: globalThis.Uint8Array*/) {
    this.bytes = bytes;
    this.end = bytes.length;
  }

  fail(fault /*~: string*/) /*~: never*/ {
    throw new RangeError(`the message has ${fault}`);
  }

  hasMore() {
    return this.at < this.end;
  }

  byte() {
    if (this.at >= this.end) this.fail("a value that is cut short");
    return this.bytes[this.at++] /*~!*/;
  }

  bool() {
    const byte = this.byte();
    return byte <= 1 ? byte === 1 : this.fail("a boolean that is neither 0 nor 1");
  }

  /** Exact up to 2 ** 53. */
  varint() {
    let byte = this.byte();
    let value = byte & 0x7f;
    for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.byte();
      if (scale === 2 ** 63 && byte > 1) this.fail("a number of over 64 bits");
      value += (byte & 0x7f) * scale;
    }
    return value;
  }

  unsigned(max /*~: number*/) {
    const value = this.varint();
    return value <= max ? value : this.fail("a number that does not fit its type");
  }

  signed(max /*~: number*/) {
    const zigzag = this.unsigned(max * 2 + 1);
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  unsigned64() {
    const start = this.at;
    const rounded = this.varint();
    if (rounded <= Number.MAX_SAFE_INTEGER) return BigInt(rounded);
    let value = 0n;
    for (let at = this.at - 1; at >= start; at--) value = (value << 7n) | BigInt(this.bytes[at] /*~!*/ & 0x7f);
    return value;
  }

  signed64() {
    const zigzag = this.unsigned64();
    return (zigzag >> 1n) ^ -(zigzag & 1n);
  }

  float() {
    for (let index = 0; index < 4; index++) $float.setUint8(index, this.byte());
    return $float.getFloat32(0, true);
  }

  double() {
    for (let index = 0; index < 8; index++) $float.setUint8(index, this.byte());
    return $float.getFloat64(0, true);
  }

  /** Passes over a length and that many bytes, and gives their start. */
  sized() {
    const length = this.varint();
    if (length > this.end - this.at) this.fail("a value that is cut short");
    this.at += length;
    return this.at - length;
  }

  unit() {
    this.sized();
    return null;
  }

  copy() {
    // Node's `Buffer` has a `slice` that does not copy.
    return new Uint8Array(this.bytes.subarray(this.sized(), this.at));
  }

  text() {
    const start = this.sized();
    if (this.at - start <= $SHORT_TEXT) {
      let text = "";
      let at = start;
      while (at < this.at && this.bytes[at] /*~!*/ < 0x80) text += String.fromCharCode(this.bytes[at++] /*~!*/);
      if (at === this.at) return text;
    }
    try {
      return $utf8Decoder.decode(this.bytes.subarray(start, this.at));
    } catch {
      return this.fail("text that is not UTF-8");
    }
  }

  /** Enters a container, and gives what `close` needs. */
  open() {
    if (this.depth++ === $MAX_DEPTH) this.fail("values that are nested too deeply");
    const outerEnd = this.end;
    const start = this.sized();
    this.end = this.at;
    this.at = start;
    return outerEnd;
  }

  close(outerEnd /*~: number*/) {
    if (this.hasMore()) this.fail("bytes after the end of a value");
    this.end = outerEnd;
    this.depth--;
  }

  tag() {
    return this.byte() | (this.byte() << 8) | (this.byte() << 16);
  }

  skip(tag /*~: number*/) {
    const form = tag & 7;
    if (form === 0) this.byte();
    else if (form === 1) this.varint();
    else if (form === 2) this.float();
    else if (form === 3) this.double();
    else if (form === 4) this.sized();
    else this.fail("a value of no known form");
  }
}

/** Each method that takes a `place` checks its value, since JavaScript's callers have no compiler to do so. */
class $Writer {
  bytes = new Uint8Array(256);
  length = 0;
  depth = 0;

  fail(place /*~: string*/, wanted /*~: string*/) /*~: never*/ {
    throw new TypeError(`${place} must be ${wanted}`);
  }

  reserve(count /*~: number*/) {
    if (this.length + count <= this.bytes.length) return;
    const larger = new Uint8Array(2 * (this.length + count));
    larger.set(this.bytes);
    this.bytes = larger;
  }

  push(byte /*~: number*/) {
    this.reserve(1);
    this.bytes[this.length++] = byte;
  }

  varint(value /*~: number*/) {
    // `&` takes the low 32 bits, which are exact in any safe integer.
    for (; value >= 0x80; value = Math.floor(value / 0x80)) this.push((value & 0x7f) | 0x80);
    this.push(value);
  }

  within(value /*~: number*/, min /*~: number*/, max /*~: number*/, place /*~: string*/) {
    const fits = Number.isInteger(value) && value >= min && value <= max;
    return fits ? value : this.fail(place, `a whole number from ${min} to ${max}`);
  }

  byte(value /*~: number*/, place /*~: string*/) {
    this.push(this.within(value, 0, 255, place));
  }

  bool(value /*~: boolean*/, place /*~: string*/) {
    this.push(typeof value === "boolean" ? Number(value) : this.fail(place, "a boolean"));
  }

  unsigned(value /*~: number*/, max /*~: number*/, place /*~: string*/) {
    this.varint(this.within(value, 0, max, place));
  }

  signed(value /*~: number*/, max /*~: number*/, place /*~: string*/) {
    this.varint(this.within(value, -max - 1, max, place) < 0 ? -2 * value - 1 : 2 * value);
  }

  big(value /*~: bigint*/, place /*~: string*/) {
    if (typeof value === "bigint") return value;
    return Number.isSafeInteger(value) ? BigInt(value) : this.fail(place, "a bigint");
  }

  unsigned64(value /*~: bigint*/, place /*~: string*/) {
    let rest = this.big(value, place);
    if (BigInt.asUintN(64, rest) !== rest) this.fail(place, "from 0 to 2 ** 64 - 1");
    for (; rest > 0x1fffffffffffffn; rest >>= 7n) this.push(Number(rest & 0x7fn) | 0x80);
    this.varint(Number(rest));
  }

  signed64(value /*~: bigint*/, place /*~: string*/) {
    const big = this.big(value, place);
    if (BigInt.asIntN(64, big) !== big) this.fail(place, "from -(2 ** 63) to 2 ** 63 - 1");
    this.unsigned64((big << 1n) ^ (big >> 63n), place);
  }

  float(value /*~: number*/, place /*~: string*/) {
    if (typeof value !== "number" || !Number.isFinite(Math.fround(value))) this.fail(place, "a finite number");
    $float.setFloat32(0, value, true);
    for (let index = 0; index < 4; index++) this.push($float.getUint8(index));
  }

  double(value /*~: number*/, place /*~: string*/) {
    if (!Number.isFinite(value)) this.fail(place, "a finite number");
    $float.setFloat64(0, value, true);
    for (let index = 0; index < 8; index++) this.push($float.getUint8(index));
  }

  /** A `length` of -1 allows any, here and in `array`. */
  copy(value /*~: globalThis.Uint8Array*/, length /*~: number*/, place /*~: string*/) {
    if (!(value instanceof Uint8Array)) this.fail(place, "a Uint8Array");
    if (length >= 0 && value.length !== length) this.fail(place, `${length} bytes`);
    this.varint(value.length);
    this.reserve(value.length);
    this.bytes.set(value, this.length);
    this.length += value.length;
  }

  array(value /*~: unknown[]*/, length /*~: number*/, place /*~: string*/) {
    if (!Array.isArray(value)) this.fail(place, "an array");
    if (length >= 0 && value.length !== length) this.fail(place, `an array of ${length}`);
  }

  object(value /*~: unknown*/, place /*~: string*/) {
    if (typeof value !== "object" || value === null) this.fail(place, "an object");
  }

  /** Reads a field whose name every object inherits, such as `constructor`. */
  own(value /*~: object*/, name /*~: string*/) {
    return Object.getOwnPropertyDescriptor(value, name)?.value;
  }

  text(value /*~: string*/, place /*~: string*/) {
    if (typeof value !== "string") this.fail(place, "a string");
    this.push(0);
    const start = this.length;
    this.reserve(3 * value.length);
    let count = 0;
    if (value.length <= $SHORT_TEXT) {
      for (; count < value.length && value.charCodeAt(count) < 0x80; count++) {
        this.bytes[start + count] = value.charCodeAt(count);
      }
    }
    if (count < value.length) count = $utf8Encoder.encodeInto(value, this.bytes.subarray(start)).written;
    this.length += count;
    this.fillInLength(start);
  }

  tag(tag /*~: number*/) {
    this.push(tag & 0xff);
    this.push((tag >> 8) & 0xff);
    this.push(tag >> 16);
  }

  /** Starts a container, and gives what `close` needs. */
  open() {
    if (this.depth++ === $MAX_DEPTH) this.fail("a message", `at most ${$MAX_DEPTH} levels deep`);
    this.push(0);
    return this.length;
  }

  close(start /*~: number*/) {
    this.depth--;
    this.fillInLength(start);
  }

  /** Puts the length of all from `start` on in the byte before it, and makes room if it needs more. */
  fillInLength(start /*~: number*/) {
    const length = this.length - start;
    let added = 0;
    for (let rest = length >>> 7; rest > 0; rest >>>= 7) added++;
    if (added > 0) {
      this.reserve(added);
      this.bytes.copyWithin(start + added, start, this.length);
    }
    this.length = start - 1;
    this.varint(length);
    this.length += length;
  }
}

const $writer = new $Writer();

/** Gives a view of the shared buffer, which the next call overwrites. */
function $encode(message /*~: $ClientMessage*/) {
  $writer.length = 0;
  $writer.depth = 0;
  $writeMessage($writer, message);
  return $writer.bytes.subarray(0, $writer.length);
}

/** Gives the payload of a message to the rules. Throws a `TypeError` that names a wrong value's place. */
export function encode(message /*~: $ClientMessage*/) /*~: globalThis.Uint8Array*/ {
  return $encode(message).slice();
}

/** Reads a payload from the rules. Throws a `RangeError` if it is no message of theirs. */
export function decode(payload /*~: globalThis.Uint8Array*/) /*~: $ServerMessage*/ {
  const reader = new $Reader(payload);
  const message = $readMessage(reader);
  reader.close(0);
  return message;
}

/** Gives each message from the rules to `onMessage`, and returns the means to send to them. */
export function connect(
  client /*~: $Client*/,
  onMessage /*~: (message: $ServerMessage) => void*/,
  { route = "world", onError } /*~: $Options*/ = {},
) /*~: $Connection*/ {
  const disconnect = client.on("message", ({ kind, payload }) => {
    if (kind !== SERVER_KIND) return;
    let message;
    try {
      message = decode(payload);
    } catch (error) {
      if (!onError) throw error;
      onError(error);
      return;
    }
    onMessage(message);
  });
  return { send: (message) => client.send(route, CLIENT_KIND, $encode(message)), disconnect };
}
