// The two streams of a session that can resume: what has arrived, and what must be kept for sending again.
import { FrameType, encodeFrame, encodeNumber } from "./frames.js";

/** @import { FieldReader } from "./frames.js" */

/** How much the gateway may send ahead of the acknowledgements. */
export const WINDOW_BYTES = 512 << 10;
/** How long an acknowledgement may wait. */
const ACK_DELAY_MS = 250;
/** Stamps count tenths of a millisecond, and start again at this number. */
const STAMP_PERIOD = 2 ** 21;
/** An echo that seems older than this is taken for a stamp that has wrapped. */
const MAX_ROUND_TRIP_MS = 60_000;
const PROBE_FLAG = 1;

/** The client's end of a session's two streams. A position counts the bytes of a stream's frames. */
export class Streams {
  /** Every byte of the gateway's stream before this has been taken. */
  received = 0;
  /** @type {number | undefined} */
  roundTripMs;
  /** When stream frames last came or left. */
  activeAt;
  /** When the gateway is owed an `Ack`. */
  ackDueAt = Infinity;
  /** Where the connection's next stream frame starts. */
  #cursor = 0;
  #receivedAtLastAck = 0;
  /** @type {{ stamp: number, at: number } | undefined} The gateway's last stamp, until it is echoed. */
  #held;

  /** @type {Uint8Array[]} The frames from `#acknowledged` on. The first `#sentFrames` have been sent. */
  #frames = [];
  #sentFrames = 0;
  #acknowledged = 0;
  #sent = 0;
  #end = 0;
  /** No frame may start here or later. */
  #limit = 0;
  #needsSeek = false;

  /** @param {number} now */
  constructor(now) {
    this.activeAt = now;
  }

  get unsentBytes() {
    return this.#end - this.#sent;
  }

  get awaitsAck() {
    return this.#sent > this.#acknowledged;
  }

  /** Whether the gateway is known to have every frame that was queued. */
  get isDelivered() {
    return this.#acknowledged === this.#end;
  }

  /**
   * Starts on a new connection, where all that the gateway lacks is sent again.
   * @param {number} position
   * @param {number} window
   */
  connect(position, window) {
    this.#acknowledge(position, window);
    this.#sent = this.#acknowledged;
    this.#sentFrames = 0;
    this.#needsSeek = this.#sent > 0;
    this.#cursor = 0;
    // Until the gateway hears an acknowledgement, the last ticket stays good.
    this.ackDueAt = 0;
  }

  /** @param {Uint8Array} frame */
  queue(frame) {
    this.#frames.push(frame);
    this.#end += frame.length;
  }

  /**
   * The frames that may leave now.
   * @param {number} now
   */
  takeSendable(now) {
    const frames = this.#needsSeek ? [encodeFrame(FrameType.SEEK, [this.#sent])] : [];
    this.#needsSeek = false;
    while (this.#sent < Math.min(this.#end, this.#limit)) {
      const frame = this.#frames[this.#sentFrames];
      frames.push(frame);
      this.#sentFrames += 1;
      this.#sent += frame.length;
      this.activeAt = now;
    }
    return frames;
  }

  /**
   * Counts a stream frame from the connection. Returns false if the frame is a duplicate.
   * @param {number} length
   * @param {number} now
   */
  takeFrame(length, now) {
    const isNew = this.#cursor >= this.received;
    this.#cursor += encodeNumber(length).length + length;
    this.received = Math.max(this.received, this.#cursor);
    this.activeAt = now;
    const isWindowLow = this.received - this.#receivedAtLastAck >= WINDOW_BYTES / 4;
    this.ackDueAt = isWindowLow ? 0 : Math.min(this.ackDueAt, now + ACK_DELAY_MS);
    return isNew;
  }

  /** @param {number} position */
  seek(position) {
    if (position > this.received) throw new RangeError(`the stream has a gap before position ${position}`);
    this.#cursor = position;
  }

  /**
   * @param {FieldReader} fields
   * @param {number} now
   */
  takeAck(fields, now) {
    const position = fields.number();
    const window = fields.number();
    const flags = fields.number();
    const stamp = fields.number();
    const echo = fields.number();
    this.#acknowledge(position, window);
    if (flags & PROBE_FLAG) this.ackDueAt = 0;
    if (stamp !== 0) this.#held = { stamp, at: now };
    const sampleMs = ((toStamp(now) - echo + STAMP_PERIOD) % STAMP_PERIOD) / 10;
    if (echo !== 0 && sampleMs < MAX_ROUND_TRIP_MS) {
      // The weights are those of TCP's smoothed round trip (RFC 6298, section 2).
      this.roundTripMs = (7 * (this.roundTripMs ?? sampleMs) + sampleMs) / 8;
    }
  }

  /**
   * @param {boolean} isProbe
   * @param {number} now
   */
  makeAck(isProbe, now) {
    const echo = this.#held ? (this.#held.stamp + toStamp(now - this.#held.at)) % STAMP_PERIOD : 0;
    this.#held = undefined;
    this.ackDueAt = Infinity;
    this.#receivedAtLastAck = this.received;
    return encodeFrame(FrameType.ACK, [this.received, WINDOW_BYTES, isProbe ? PROBE_FLAG : 0, toStamp(now), echo]);
  }

  /**
   * @param {number} position
   * @param {number} window
   */
  #acknowledge(position, window) {
    if (position > this.#end) throw new RangeError(`position ${position} is acknowledged, but was never sent`);
    this.#limit = Math.max(this.#limit, position + window);
    if (position <= this.#acknowledged) return;
    let count = 0;
    for (; this.#acknowledged < position; count++) this.#acknowledged += this.#frames[count].length;
    if (this.#acknowledged !== position) throw new RangeError(`position ${position} is in the middle of a frame`);
    this.#frames.splice(0, count);
    this.#sentFrames = Math.max(this.#sentFrames - count, 0);
    this.#sent = Math.max(this.#sent, this.#acknowledged);
  }
}

/** @param {number} ms */
function toStamp(ms) {
  return Math.floor(ms * 10) % STAMP_PERIOD;
}
