// Generated from the game's Rust types by its `types` subcommand. Change those, and not this file.
/* eslint-disable */

export const CLIENT_KIND = 126;
export const SERVER_KIND = 127;

function $readMessage(r) {
  return $read0(r);
}

function $writeMessage(w, value) {
  $write0(w, value, "a message");
}

function $read0(r) {
  const end = r.open();
  let value;
  const variant = r.tag();
  switch (variant) {
    case 0x377264: value = { type: "hero", value: $read1(r) }; break;
    case 0xe8bedc: value = { type: "prices", value: $read2(r) }; break;
    case 0x3682f4: value = { type: "offered", value: $read3(r) }; break;
    case 0x2a564c: r.unit(); value = { type: "traded" }; break;
    case 0x31b164: value = { type: "trade_failed", value: r.text() }; break;
    case 0x198fe4: value = { type: "invited", value: r.text() }; break;
    case 0xf21844: value = { type: "party", value: $read4(r) }; break;
    case 0xf7804c: value = { type: "parcel", value: $read5(r) }; break;
    case 0x61b13c: value = { type: "parcel_returned", value: $read5(r) }; break;
    case 0xf61da4: value = { type: "guild_invitation", value: r.text() }; break;
    case 0x4be5d4: {
      const fieldsEnd = r.open();
      let f0, f1, f2;
      while (r.hasMore()) {
        const tag = r.tag();
        switch (tag) {
          case 0x37e5f4: f0 = r.text(); break;
          case 0x93774: f1 = $read4(r); break;
          case 0x62d854: f2 = $read2(r); break;
          default: r.skip(tag);
        }
      }
      value = { type: "guild", value: { name: f0 ?? "", members: f1 ?? [], bank: f2 ?? new Map() } };
      r.close(fieldsEnd);
      break;
    }
    case 0x5db64c: {
      const fieldsEnd = r.open();
      let f0, f1;
      while (r.hasMore()) {
        const tag = r.tag();
        switch (tag) {
          case 0x47813c: f0 = r.text(); break;
          case 0x2f8d2c: f1 = r.text(); break;
          default: r.skip(tag);
        }
      }
      value = { type: "guild_chat", value: { from: f0 ?? "", text: f1 ?? "" } };
      r.close(fieldsEnd);
      break;
    }
    case 0x1adb2c: {
      const fieldsEnd = r.open();
      let f0, f1;
      while (r.hasMore()) {
        const tag = r.tag();
        switch (tag) {
          case 0x37e5f4: f0 = r.text(); break;
          case 0x253244: f1 = $read6(r); break;
          default: r.skip(tag);
        }
      }
      value = { type: "friend", value: { name: f0 ?? "", place: f1 } };
      r.close(fieldsEnd);
      break;
    }
    case 0xc8aaa4: value = { type: "listed", value: $read7(r) }; break;
    case 0xa553d4: value = { type: "lots", value: $read8(r) }; break;
    case 0x3b8ab4: value = { type: "top", value: $read9(r) }; break;
    case 0x43534c: value = { type: "own_rank", value: $read10(r) }; break;
    case 0xd7db74: {
      const fieldsEnd = r.open();
      let f0, f1;
      while (r.hasMore()) {
        const tag = r.tag();
        switch (tag) {
          case 0x37e5f4: f0 = r.text(); break;
          case 0xd04801: f1 = r.unsigned(4294967295); break;
          default: r.skip(tag);
        }
      }
      value = { type: "profile", value: { name: f0 ?? "", level: f1 ?? 0 } };
      r.close(fieldsEnd);
      break;
    }
    case 0x640afc: value = { type: "failed", value: $read11(r) }; break;
    default: r.skip(variant); value = { type: "$unknown" };
  }
  r.close(end);
  return value;
}

function $read1(r) {
  const end = r.open();
  let f0, f1, f2, f3;
  while (r.hasMore()) {
    const tag = r.tag();
    switch (tag) {
      case 0x7be1c9: f0 = r.unsigned(4294967295); break;
      case 0x827bec: f1 = $read2(r); break;
      case 0x4be5d4: f2 = $read6(r); break;
      case 0x51cac: f3 = $read12(r); break;
      default: r.skip(tag);
    }
  }
  const value = { experience: f0 ?? 0, inventory: f1 ?? new Map(), guild: f2, friends: f3 ?? new Map() };
  r.close(end);
  return value;
}

function $read2(r) {
  const end = r.open();
  const value = new Map();
  while (r.hasMore()) value.set(r.text(), r.unsigned64());
  r.close(end);
  return value;
}

function $read3(r) {
  const end = r.open();
  let f0, f1, f2;
  while (r.hasMore()) {
    const tag = r.tag();
    switch (tag) {
      case 0x47813c: f0 = r.text(); break;
      case 0x6eeb04: f1 = $read2(r); break;
      case 0x455f0c: f2 = $read2(r); break;
      default: r.skip(tag);
    }
  }
  const value = { from: f0 ?? "", give: f1 ?? new Map(), want: f2 ?? new Map() };
  r.close(end);
  return value;
}

function $read4(r) {
  const end = r.open();
  const value = [];
  while (r.hasMore()) value.push(r.text());
  r.close(end);
  return value;
}

function $read5(r) {
  const end = r.open();
  let f0, f1, f2;
  while (r.hasMore()) {
    const tag = r.tag();
    switch (tag) {
      case 0x47813c: f0 = r.text(); break;
      case 0x2f8d2c: f1 = r.text(); break;
      case 0x4e75dc: f2 = $read2(r); break;
      default: r.skip(tag);
    }
  }
  const value = { from: f0 ?? "", text: f1 ?? "", goods: f2 ?? new Map() };
  r.close(end);
  return value;
}

function $read6(r) {
  const end = r.open();
  const value = r.hasMore() ? r.text() : undefined;
  r.close(end);
  return value;
}

function $read7(r) {
  const end = r.open();
  let f0, f1, f2, f3;
  while (r.hasMore()) {
    const tag = r.tag();
    switch (tag) {
      case 0x729349: f0 = r.unsigned64(); break;
      case 0x8b79b4: f1 = r.text(); break;
      case 0xc70061: f2 = r.unsigned64(); break;
      case 0xe678e1: f3 = r.unsigned64(); break;
      default: r.skip(tag);
    }
  }
  const value = { number: f0 ?? 0n, item: f1 ?? "", count: f2 ?? 0n, price: f3 ?? 0n };
  r.close(end);
  return value;
}

function $read8(r) {
  const end = r.open();
  const value = [];
  while (r.hasMore()) value.push($read7(r));
  r.close(end);
  return value;
}

function $read9(r) {
  const end = r.open();
  const value = [];
  while (r.hasMore()) value.push($read13(r));
  r.close(end);
  return value;
}

function $read10(r) {
  const end = r.open();
  const value = r.hasMore() ? r.unsigned64() : undefined;
  r.close(end);
  return value;
}

function $read11(r) {
  const end = r.open();
  let value;
  const variant = r.tag();
  switch (variant) {
    case 0xb2e9e4: r.unit(); value = "no_such_character"; break;
    case 0x6aa09c: r.unit(); value = "bad_name"; break;
    case 0xff60b4: r.unit(); value = "not_enough"; break;
    case 0x924cdc: r.unit(); value = "not_allowed"; break;
    case 0x689524: r.unit(); value = "full"; break;
    case 0x5c69d4: r.unit(); value = "try_later"; break;
    default: r.skip(variant); value = "$unknown";
  }
  r.close(end);
  return value;
}

function $read12(r) {
  const end = r.open();
  const value = new Map();
  while (r.hasMore()) value.set(r.text(), r.text());
  r.close(end);
  return value;
}

function $read13(r) {
  const end = r.open();
  let f0, f1, f2;
  while (r.hasMore()) {
    const tag = r.tag();
    switch (tag) {
      case 0xdff9f1: f0 = r.unsigned64(); break;
      case 0x37e5f4: f1 = $read6(r); break;
      case 0x7be1c9: f2 = r.signed64(); break;
      default: r.skip(tag);
    }
  }
  const value = { rank: f0 ?? 0n, name: f1, experience: f2 ?? 0n };
  r.close(end);
  return value;
}

function $write0(w, value, place) {
  const start = w.open();
  w.object(value, place);
  switch (value.type) {
    case "pick_up": w.tag(0x5e1ef9); w.unsigned(value.value, 4294967295, "Request.pick_up"); break;
    case "drink": w.tag(0x570014); w.text(value.value, "Request.drink"); break;
    case "prices": w.tag(0xe8bedc); w.push(0); break;
    case "buy": w.tag(0xba0afc); w.text(value.value, "Request.buy"); break;
    case "sell": w.tag(0x8f31e4); w.text(value.value, "Request.sell"); break;
    case "offer": {
      w.object(value.value, "Request.offer");
      w.tag(0x6d8c4);
      const fieldsStart = w.open();
      w.tag(0x771094); w.text(value.value["to"], "Request.offer.to");
      w.tag(0x6eeb04); $write1(w, value.value["give"], "Request.offer.give");
      w.tag(0x455f0c); $write1(w, value.value["want"], "Request.offer.want");
      w.close(fieldsStart);
      break;
    }
    case "accept": w.tag(0xfa729c); $write2(w, value.value, "Request.accept"); break;
    case "invite": w.tag(0xcbf3ac); w.text(value.value, "Request.invite"); break;
    case "join": w.tag(0x1aaeb4); w.text(value.value, "Request.join"); break;
    case "leave_party": w.tag(0xa4a414); w.push(0); break;
    case "mail": {
      w.object(value.value, "Request.mail");
      w.tag(0x9618c4);
      const fieldsStart = w.open();
      w.tag(0x771094); w.text(value.value["to"], "Request.mail.to");
      w.tag(0x2f8d2c); w.text(value.value["text"], "Request.mail.text");
      w.tag(0x4e75dc); $write1(w, value.value["goods"], "Request.mail.goods");
      w.close(fieldsStart);
      break;
    }
    case "found_guild": w.tag(0xed6c9c); w.text(value.value, "Request.found_guild"); break;
    case "invite_to_guild": w.tag(0x6800dc); w.text(value.value, "Request.invite_to_guild"); break;
    case "join_guild": w.tag(0xfe0d7c); w.text(value.value, "Request.join_guild"); break;
    case "leave_guild": w.tag(0xd883ec); w.push(0); break;
    case "expel": w.tag(0x94ebb4); w.text(value.value, "Request.expel"); break;
    case "guild_say": w.tag(0xd7ab74); w.text(value.value, "Request.guild_say"); break;
    case "deposit": w.tag(0xab9434); $write1(w, value.value, "Request.deposit"); break;
    case "withdraw": w.tag(0xf56c9c); $write1(w, value.value, "Request.withdraw"); break;
    case "befriend": w.tag(0x3c03c4); w.text(value.value, "Request.befriend"); break;
    case "unfriend": w.tag(0xb9d544); w.text(value.value, "Request.unfriend"); break;
    case "auction": {
      w.object(value.value, "Request.auction");
      w.tag(0x2e2a9c);
      const fieldsStart = w.open();
      w.tag(0x8b79b4); w.text(value.value["item"], "Request.auction.item");
      w.tag(0xc70061); w.unsigned64(value.value["count"], "Request.auction.count");
      w.tag(0xe678e1); w.unsigned64(value.value["price"], "Request.auction.price");
      w.close(fieldsStart);
      break;
    }
    case "browse": w.tag(0x595399); w.unsigned64(value.value, "Request.browse"); break;
    case "buy_lot": {
      w.object(value.value, "Request.buy_lot");
      w.tag(0xc631f4);
      const fieldsStart = w.open();
      w.tag(0xec2339); w.unsigned64(value.value["lot"], "Request.buy_lot.lot");
      w.tag(0xe678e1); w.unsigned64(value.value["price"], "Request.buy_lot.price");
      w.close(fieldsStart);
      break;
    }
    case "ranks": w.tag(0xa9effc); w.push(0); break;
    case "inspect": w.tag(0xecda2c); w.text(value.value, "Request.inspect"); break;
    default: w.fail(place, "a variant of Request");
  }
  w.close(start);
}

function $write1(w, value, place) {
  const start = w.open();
  if (!(value instanceof Map)) w.fail(place, "a Map");
  for (const entry of value) {
    w.text(entry[0], place);
    w.unsigned64(entry[1], place);
  }
  w.close(start);
}

function $write2(w, value, place) {
  const start = w.open();
  w.object(value, place);
  w.tag(0x47813c); w.text(value["from"], "Offer.from");
  w.tag(0x6eeb04); $write1(w, value["give"], "Offer.give");
  w.tag(0x455f0c); $write1(w, value["want"], "Offer.want");
  w.close(start);
}

const $MAX_DEPTH = 64;
/** Up to this length, a loop over ASCII is faster than a call of the engine's UTF-8 codec. */
const $SHORT_TEXT = 24;
const $utf8Decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const $utf8Encoder = new TextEncoder();
const $float = new DataView(new ArrayBuffer(8));

class $Reader {
  bytes;
  at = 0;
  /** Where the innermost container ends. */
  end;
  depth = 0;

  constructor(bytes) {
    this.bytes = bytes;
    this.end = bytes.length;
  }

  fail(fault) {
    throw new RangeError(`the message has ${fault}`);
  }

  hasMore() {
    return this.at < this.end;
  }

  byte() {
    if (this.at >= this.end) this.fail("a value that is cut short");
    return this.bytes[this.at++];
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

  unsigned(max) {
    const value = this.varint();
    return value <= max ? value : this.fail("a number that does not fit its type");
  }

  signed(max) {
    const zigzag = this.unsigned(max * 2 + 1);
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  unsigned64() {
    const start = this.at;
    const rounded = this.varint();
    if (rounded <= Number.MAX_SAFE_INTEGER) return BigInt(rounded);
    let value = 0n;
    for (let at = this.at - 1; at >= start; at--) value = (value << 7n) | BigInt(this.bytes[at] & 0x7f);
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
      while (at < this.at && this.bytes[at] < 0x80) text += String.fromCharCode(this.bytes[at++]);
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

  close(outerEnd) {
    if (this.hasMore()) this.fail("bytes after the end of a value");
    this.end = outerEnd;
    this.depth--;
  }

  tag() {
    return this.byte() | (this.byte() << 8) | (this.byte() << 16);
  }

  skip(tag) {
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

  fail(place, wanted) {
    throw new TypeError(`${place} must be ${wanted}`);
  }

  reserve(count) {
    if (this.length + count <= this.bytes.length) return;
    const larger = new Uint8Array(2 * (this.length + count));
    larger.set(this.bytes);
    this.bytes = larger;
  }

  push(byte) {
    this.reserve(1);
    this.bytes[this.length++] = byte;
  }

  varint(value) {
    // `&` takes the low 32 bits, which are exact in any safe integer.
    for (; value >= 0x80; value = Math.floor(value / 0x80)) this.push((value & 0x7f) | 0x80);
    this.push(value);
  }

  within(value, min, max, place) {
    const fits = Number.isInteger(value) && value >= min && value <= max;
    return fits ? value : this.fail(place, `a whole number from ${min} to ${max}`);
  }

  byte(value, place) {
    this.push(this.within(value, 0, 255, place));
  }

  bool(value, place) {
    this.push(typeof value === "boolean" ? Number(value) : this.fail(place, "a boolean"));
  }

  unsigned(value, max, place) {
    this.varint(this.within(value, 0, max, place));
  }

  signed(value, max, place) {
    this.varint(this.within(value, -max - 1, max, place) < 0 ? -2 * value - 1 : 2 * value);
  }

  big(value, place) {
    if (typeof value === "bigint") return value;
    return Number.isSafeInteger(value) ? BigInt(value) : this.fail(place, "a bigint");
  }

  unsigned64(value, place) {
    let rest = this.big(value, place);
    if (BigInt.asUintN(64, rest) !== rest) this.fail(place, "from 0 to 2 ** 64 - 1");
    for (; rest > 0x1fffffffffffffn; rest >>= 7n) this.push(Number(rest & 0x7fn) | 0x80);
    this.varint(Number(rest));
  }

  signed64(value, place) {
    const big = this.big(value, place);
    if (BigInt.asIntN(64, big) !== big) this.fail(place, "from -(2 ** 63) to 2 ** 63 - 1");
    this.unsigned64((big << 1n) ^ (big >> 63n), place);
  }

  float(value, place) {
    if (typeof value !== "number" || !Number.isFinite(Math.fround(value))) this.fail(place, "a finite number");
    $float.setFloat32(0, value, true);
    for (let index = 0; index < 4; index++) this.push($float.getUint8(index));
  }

  double(value, place) {
    if (!Number.isFinite(value)) this.fail(place, "a finite number");
    $float.setFloat64(0, value, true);
    for (let index = 0; index < 8; index++) this.push($float.getUint8(index));
  }

  /** A `length` of -1 allows any, here and in `array`. */
  copy(value, length, place) {
    if (!(value instanceof Uint8Array)) this.fail(place, "a Uint8Array");
    if (length >= 0 && value.length !== length) this.fail(place, `${length} bytes`);
    this.varint(value.length);
    this.reserve(value.length);
    this.bytes.set(value, this.length);
    this.length += value.length;
  }

  array(value, length, place) {
    if (!Array.isArray(value)) this.fail(place, "an array");
    if (length >= 0 && value.length !== length) this.fail(place, `an array of ${length}`);
  }

  object(value, place) {
    if (typeof value !== "object" || value === null) this.fail(place, "an object");
  }

  /** Reads a field whose name every object inherits, such as `constructor`. */
  own(value, name) {
    return Object.getOwnPropertyDescriptor(value, name)?.value;
  }

  text(value, place) {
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

  tag(tag) {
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

  close(start) {
    this.depth--;
    this.fillInLength(start);
  }

  /** Puts the length of all from `start` on in the byte before it, and makes room if it needs more. */
  fillInLength(start) {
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
function $encode(message) {
  $writer.length = 0;
  $writer.depth = 0;
  $writeMessage($writer, message);
  return $writer.bytes.subarray(0, $writer.length);
}

/** Gives the payload of a message to the rules. Throws a `TypeError` that names a wrong value's place. */
export function encode(message) {
  return $encode(message).slice();
}

/** Reads a payload from the rules. Throws a `RangeError` if it is no message of theirs. */
export function decode(payload) {
  const reader = new $Reader(payload);
  const message = $readMessage(reader);
  reader.close(0);
  return message;
}

/** Gives each message from the rules to `onMessage`, and returns the means to send to them. */
export function connect(
  client,
  onMessage,
  { route = "world", onError } = {},
) {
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
