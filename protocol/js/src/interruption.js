// The time between a session's connections: when to dial, and when to give up.
import { ANSWER_MS } from "./connection.js";
import { CloseStatus, closeSocket, onSocketEnd } from "./socket.js";

/** For this long after an interruption dials start at a steady pace, and then they back off. */
const BURST_MS = 5000;
const DIAL_PAUSE_MS = 200;
const LONGEST_DIAL_PAUSE_MS = 2000;
/** A browser delays each new WebSocket by more, the more of them are connecting. */
const MAX_DIALS = 4;
const LONGEST_ANSWER_MS = 15_000;

/**
 * @typedef {object} Gateways
 * @property {string} url The gateway that has the session.
 * @property {string[]} others
 * @property {(url: string) => WebSocket} dial
 */

export class Interruption {
  #gateways;
  #windowMs;
  #listener;
  #beganAt = performance.now();
  /** @type {Map<WebSocket, { deadline: number, fail: () => void }>} The sockets that are connecting. */
  #dials = new Map();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /**
   * How long the gateway may take to answer a resume. This doubles with each socket that opens, so that a gateway which
   * is slow to answer a crowd gets through.
   */
  #answerMs = ANSWER_MS;
  /** When another gateway was first reached, which shows that the network is there. */
  #otherReachedAt = Infinity;
  #hasGivenUp = false;

  /**
   * @param {Gateways} gateways
   * @param {number} windowMs
   * @param {{ opened: (socket: WebSocket, answerMs: number) => void, giveUp: () => void }} listener
   */
  constructor(gateways, windowMs, listener) {
    this.#gateways = gateways;
    this.#windowMs = windowMs;
    this.#listener = listener;
    this.#timer = setTimeout(() => this.#dial(), 0);
  }

  /** Dials again, since the socket that opened has failed. */
  dialAgain() {
    this.#timer = setTimeout(() => this.#dial(), DIAL_PAUSE_MS);
  }

  stop() {
    clearTimeout(this.#timer);
    for (const socket of this.#dials.keys()) this.#drop(socket);
  }

  #giveUp() {
    this.#hasGivenUp = true;
    this.#listener.giveUp();
  }

  /** Even a page that was frozen for the whole window dials once, since the gateway may have noticed late. */
  #dial() {
    const now = performance.now();
    for (const { deadline, fail } of this.#dials.values()) {
      if (now >= deadline) fail();
    }
    if (this.#hasGivenUp) return;

    const lateMs = Math.max(now - this.#beganAt - BURST_MS, 0);
    const pauseMs = Math.min(DIAL_PAUSE_MS + lateMs / 2, LONGEST_DIAL_PAUSE_MS) * (1.1 - Math.random() / 5);
    const isLast = now + pauseMs >= this.#beganAt + this.#windowMs;
    this.#timer = setTimeout(() => (isLast ? this.#giveUp() : this.#dial()), pauseMs);
    if (this.#dials.size >= MAX_DIALS) return;

    const deadline = now + this.#answerMs + lateMs / 2;
    const { others } = this.#gateways;
    const mayTryOther = lateMs > 0 && !isLast && others.length > 0 && this.#otherReachedAt === Infinity;
    try {
      if (mayTryOther && Math.random() < 0.5)
        this.#tryOther(others[Math.floor(Math.random() * others.length)], deadline);
      else this.#tryOwn(deadline, now > this.#otherReachedAt);
    } catch {
      // The runtime refuses the address that the gateway advertised.
      this.#giveUp();
    }
  }

  /**
   * @param {number} deadline
   * @param {boolean} isDecisive Whether its failure shows that the gateway is gone.
   */
  #tryOwn(deadline, isDecisive) {
    const socket = this.#open(this.#gateways.url, deadline, () => isDecisive && this.#giveUp());
    socket.onopen = () => {
      const answerMs = this.#answerMs;
      this.#answerMs = Math.min(2 * answerMs, LONGEST_ANSWER_MS);
      this.#dials.delete(socket);
      this.stop();
      this.#listener.opened(socket, answerMs);
    };
  }

  /**
   * @param {string} url
   * @param {number} deadline
   */
  #tryOther(url, deadline) {
    const socket = this.#open(url, deadline, () => {});
    socket.onopen = () => {
      this.#otherReachedAt = performance.now();
      this.#drop(socket);
    };
  }

  /**
   * @param {string} url
   * @param {number} deadline
   * @param {() => void} onFailure Called if the socket fails, or has not opened by the deadline.
   */
  #open(url, deadline, onFailure) {
    const socket = this.#gateways.dial(url);
    const fail = () => {
      this.#drop(socket);
      onFailure();
    };
    onSocketEnd(socket, fail);
    this.#dials.set(socket, { deadline, fail });
    return socket;
  }

  /** @param {WebSocket} socket */
  #drop(socket) {
    this.#dials.delete(socket);
    closeSocket(socket, CloseStatus.ABANDONED);
  }
}
