// One WebSocket to a gateway: its frames, its heartbeats and its deadlines.
import { ClosedError } from "./errors.js";
import { FrameSplitter, FrameType, concatenate, encodeFrame } from "./frames.js";
import { Reason } from "./reasons.js";
import { closeSocket, onSocketEnd } from "./socket.js";

/** @import { Streams } from "./streams.js" */

/** For the name look-up, the connection, TLS and the WebSocket's own handshake together. */
const DIAL_TIMEOUT_MS = 15_000;
/** How long the gateway's answer may take, beyond the round trip. */
export const ANSWER_MS = 2000;
/** A client that falls quiet probes after this long, while its radio is awake, and then ever more rarely. */
const FIRST_PROBE_MS = 1000;
/** The longest wait between looks at the deadlines, and so the most that one suspension counts for. */
const MAX_CHECK_INTERVAL_MS = 5000;
/** How long messages that waited for a frozen page have to arrive, since it wakes with its timers ahead of them. */
const GRACE_MS = 100;

export class Connection {
  /**
   * The session's streams, once the connection carries them. It then probes in place of sending heartbeats.
   * @type {Streams | undefined}
   */
  streams;
  /** @type {"dialling" | "greeting" | "welcomed" | "closed"} */
  #state = "dialling";
  #socket;
  #listener;
  #frames = new FrameSplitter();
  #heartbeatMs = Infinity;
  /** The longest WebSocket message that the gateway accepts. The stream may be split between messages anywhere. */
  #maxMessageBytes = Infinity;
  /** How long the present state may last, or once it is welcomed how long the gateway may be silent. */
  #silenceLimitMs = DIAL_TIMEOUT_MS;
  #sentAt = performance.now();
  /** When the state began, or once it is welcomed when bytes last came. Time in a frozen page moves it forward. */
  #heardAt = performance.now();
  /** Since when the gateway owes an answer. */
  #awaitedAt = Infinity;
  #answerMs = ANSWER_MS;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #timerDueAt = Infinity;

  /**
   * @param {WebSocket} socket
   * @param {{ frame: (frame: Uint8Array) => void, endOfInput: () => void, end: (cause: ClosedError) => void }} listener
   */
  constructor(socket, listener) {
    this.#socket = socket;
    this.#listener = listener;
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#receive(data);
    onSocketEnd(socket, (problem) => this.#end(new ClosedError(Reason.CONNECTION_LOST, problem)));
    this.#setTimer();
  }

  get unsentBytes() {
    return this.#socket.bufferedAmount;
  }

  /**
   * Sends the first frame on a socket that has opened.
   * @param {Uint8Array} hello
   * @param {number} welcomeMs How long the answer may take.
   */
  greet(hello, welcomeMs) {
    this.#state = "greeting";
    this.#silenceLimitMs = welcomeMs;
    this.#heardAt = performance.now();
    this.send(hello);
    this.#setTimer();
  }

  /** @param {{ heartbeatMs: number, idleMs: number, maxFrameBytes: number }} terms From the gateway's `Welcome`. */
  setTerms({ heartbeatMs, idleMs, maxFrameBytes }) {
    this.#state = "welcomed";
    this.#maxMessageBytes = Math.max(maxFrameBytes, 1);
    this.#heartbeatMs = heartbeatMs;
    this.#silenceLimitMs = idleMs;
    this.#heardAt = performance.now();
  }

  /** Leaves a silent gateway to the idle timeout, since no other connection could replace this one. */
  waitForLateAnswers() {
    this.#answerMs = Infinity;
  }

  /** @param {Uint8Array} frame */
  send(frame) {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    this.#socket.send(/** @type {Uint8Array<ArrayBuffer>} */ (frame));
    this.#sentAt = performance.now();
  }

  /**
   * Sends what is due: frames of the stream, an acknowledgement, a probe or a heartbeat.
   * @param {{ probe?: boolean }} [wishes] With `probe`, the gateway is asked to acknowledge at once.
   */
  flush({ probe = false } = {}) {
    const { streams } = this;
    const now = performance.now();
    const isProbeDue = probe || now >= this.#nextProbeAt();
    if (streams) {
      const frames = streams.takeSendable(now);
      if (isProbeDue || now >= streams.ackDueAt) frames.push(streams.makeAck(isProbeDue, now));
      const bytes = concatenate(frames);
      for (let at = 0; at < bytes.length; at += this.#maxMessageBytes) {
        this.send(bytes.subarray(at, at + this.#maxMessageBytes));
      }
      if (isProbeDue || streams.awaitsAck) this.#awaitedAt = Math.min(this.#awaitedAt, now);
    } else if (isProbeDue) {
      this.send(encodeFrame(FrameType.HEARTBEAT));
      this.#sentAt = now;
    }
    this.#setTimer();
  }

  /** @param {number} status */
  close(status) {
    this.#state = "closed";
    clearTimeout(this.#timer);
    closeSocket(this.#socket, status);
  }

  get #isClosed() {
    return this.#state === "closed";
  }

  /** @param {ClosedError} cause */
  #end(cause) {
    if (!this.#isClosed) this.#listener.end(cause);
  }

  #nextProbeAt() {
    const heartbeatAt = this.#sentAt + this.#heartbeatMs / 2;
    if (!this.streams) return heartbeatAt;
    if (this.#awaitedAt !== Infinity) return Infinity;
    const quietMs = Math.max(this.#heardAt - this.streams.activeAt, FIRST_PROBE_MS);
    return Math.min(heartbeatAt, this.#heardAt + quietMs);
  }

  #answerDeadline() {
    return this.#awaitedAt + this.#answerMs + (this.streams?.roundTripMs ?? 0);
  }

  /** When the connection counts as dead, unless bytes arrive first. */
  #deadline() {
    return Math.min(this.#heardAt + this.#silenceLimitMs, this.#answerDeadline());
  }

  #setTimer() {
    const now = performance.now();
    const ackDueAt = this.streams?.ackDueAt ?? Infinity;
    const dueAt = Math.min(this.#deadline(), this.#nextProbeAt(), ackDueAt, now + MAX_CHECK_INTERVAL_MS);
    if (this.#isClosed || dueAt >= this.#timerDueAt) return;
    clearTimeout(this.#timer);
    this.#timerDueAt = Math.max(dueAt, now);
    this.#timer = setTimeout(() => this.#wake(), this.#timerDueAt - now);
  }

  /** A timer is late by the time for which the page was frozen or throttled, which is not the gateway's silence. */
  #wake() {
    const now = performance.now();
    const lateMs = Math.max(now - this.#timerDueAt, 0);
    this.#heardAt = Math.min(this.#heardAt + lateMs, now);
    this.#awaitedAt += lateMs;
    if (now < this.#deadline()) {
      this.#timerDueAt = Infinity;
      this.flush();
    } else {
      this.#timer = setTimeout(() => this.#endIfStillOverdue(now), GRACE_MS);
    }
  }

  /** @param {number} expiredAt */
  #endIfStillOverdue(expiredAt) {
    this.#timerDueAt = Infinity;
    if (this.#deadline() > expiredAt) {
      this.flush();
    } else if (this.#answerDeadline() <= expiredAt) {
      this.#end(new ClosedError(Reason.CONNECTION_LOST, "the gateway did not answer in time"));
    } else if (this.#state === "dialling") {
      this.#end(new ClosedError(Reason.CONNECTION_LOST, "connecting timed out"));
    } else {
      this.#end(new ClosedError(this.#state === "greeting" ? Reason.HANDSHAKE_TIMEOUT : Reason.IDLE_TIMEOUT));
    }
  }

  /** @param {unknown} data */
  #receive(data) {
    if (this.#state === "welcomed") this.#heardAt = performance.now();
    this.#awaitedAt = Infinity;
    try {
      if (typeof data === "string") throw new RangeError("a text message");
      for (const frame of this.#frames.split(new Uint8Array(/** @type {ArrayBuffer} */ (data)))) {
        if (!this.#isClosed) this.#listener.frame(frame);
      }
    } catch (error) {
      this.#end(error instanceof ClosedError ? error : new ClosedError(Reason.PROTOCOL_ERROR, String(error)));
    }
    if (this.#isClosed) return;
    // A hidden tab's timers may fire only once a minute, but its messages arrive on time.
    this.flush();
    this.#listener.endOfInput();
  }
}
