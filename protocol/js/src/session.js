// One login, over however many connections.
import { Connection } from "./connection.js";
import { ClosedError } from "./errors.js";
import { FieldReader, FrameType, encodeFrame, isInStream, toBytes } from "./frames.js";
import { Interruption } from "./interruption.js";
import { Reason } from "./reasons.js";
import { CloseStatus } from "./socket.js";
import { Streams, WINDOW_BYTES } from "./streams.js";

/** @import { Events, Welcome } from "./events.js" */
/** @import { Gateways } from "./interruption.js" */

const RESUME_CAPABILITY = 2;
/** The most bytes that a message's type, route and kind take together. */
const MESSAGE_HEADER_BYTES = 7;
/** How long the gateway may take to answer a login, once the socket is open. */
const WELCOME_TIMEOUT_MS = 15_000;
/** How long a session that was closed goes on delivering what is queued. */
const LEAVE_MS = 10_000;

/** @type {number[]} A session outlives a connection that ends for one of these. */
const PATH_FAILURES = [Reason.CONNECTION_LOST, Reason.BAD_RECORD, Reason.IDLE_TIMEOUT, Reason.RESTARTING];
/**
 * @type {number[]} A resume that ends for one of these was refused before its ticket was checked, and may be retried.
 */
const DELAYS = [Reason.HANDSHAKE_TIMEOUT, Reason.RATE_LIMITED, Reason.GATEWAY_FULL, Reason.TOO_MANY_CONNECTIONS];

export class Session {
  /** @type {Welcome | undefined} */
  welcome;
  /** @type {number | undefined} */
  loggedInAt;
  #gateways;
  #emit;
  /** @type {Connection | undefined} */
  #connection;
  /**
   * The session's streams, if the gateway has agreed on resumes.
   * @type {Streams | undefined}
   */
  #streams;
  /**
   * The resume that is under way, from the loss of a connection until the gateway answers on a new one.
   * @type {Interruption | undefined}
   */
  #interruption;
  /** @type {Uint8Array} */
  #ticket = new Uint8Array();
  #resumeWindowMs = 0;
  /** The delay from the last go-away, which also applies to a close that does not repeat it. */
  #retryAfterMs = 0;
  /**
   * Set once the caller has left, while its last messages are not acknowledged.
   * @type {ReturnType<typeof setTimeout> | undefined}
   */
  #leaveTimer;

  /**
   * @param {Gateways} gateways
   * @param {{ token: string, resume: boolean }} login
   * @param {<Name extends keyof Events>(name: Name, event: Events[Name]) => void} emit
   */
  constructor(gateways, { token, resume }, emit) {
    this.#gateways = gateways;
    this.#emit = emit;
    const socket = gateways.dial(gateways.url);
    const connection = this.#connect(socket);
    socket.onopen = () => connection.greet(this.#makeHello(token.trim(), resume), WELCOME_TIMEOUT_MS);
  }

  get unsentBytes() {
    return (this.#connection?.unsentBytes ?? 0) + (this.#streams?.unsentBytes ?? 0);
  }

  get roundTripMs() {
    return this.#streams?.roundTripMs;
  }

  /** @param {Uint8Array} frame */
  send(frame) {
    if (this.#streams) {
      this.#streams.queue(frame);
      if (this.#connection?.streams) this.#connection.flush();
    } else {
      this.#connection?.send(frame);
    }
  }

  /** Ends the session once the gateway has every message, resuming for that if need be. No event follows. */
  leave() {
    this.#emit = () => {};
    if (!this.#streams || this.#streams.isDelivered) {
      this.#stop();
      return;
    }
    this.#leaveTimer = setTimeout(() => this.#stop(), LEAVE_MS);
    if (this.#connection?.streams) this.#connection.flush({ probe: true });
  }

  #stop() {
    clearTimeout(this.#leaveTimer);
    this.#interruption?.stop();
    this.#connection?.send(encodeFrame(FrameType.CLOSE, [Reason.NORMAL, 0, 0]));
    this.#connection?.close(CloseStatus.LEFT);
    this.#connection = undefined;
  }

  /** @param {ClosedError} cause */
  #end(cause) {
    this.#stop();
    cause.retryAfterMs = Math.max(cause.retryAfterMs, this.#retryAfterMs);
    this.#emit("closed", cause);
  }

  /**
   * @param {string} token Empty for a resume.
   * @param {boolean} offersResume
   */
  #makeHello(token, offersResume) {
    const text = toBytes(token);
    if (!offersResume) return encodeFrame(FrameType.GREETING, [0, text.length, text]);
    const request = [this.#ticket.length, this.#ticket, this.#streams?.received ?? 0, WINDOW_BYTES];
    return encodeFrame(FrameType.GREETING, [RESUME_CAPABILITY, text.length, text, ...request]);
  }

  /** @param {WebSocket} socket */
  #connect(socket) {
    this.#connection = new Connection(socket, {
      frame: (frame) => this.#handle(frame),
      endOfInput: () => {
        if (this.#leaveTimer !== undefined && this.#streams?.isDelivered) this.#stop();
      },
      end: (cause) => this.#lose(cause),
    });
    return this.#connection;
  }

  /** @param {ClosedError} cause Why the connection has failed. */
  #lose(cause) {
    const interruption = this.#interruption;
    const canGoOn = PATH_FAILURES.includes(cause.reason) || (interruption && DELAYS.includes(cause.reason));
    if (!canGoOn || this.#ticket.length === 0) {
      this.#end(cause);
      return;
    }
    this.#connection?.close(CloseStatus.ABANDONED);
    this.#connection = undefined;
    if (interruption) {
      interruption.dialAgain();
      return;
    }
    this.#interruption = new Interruption(this.#gateways, this.#resumeWindowMs, {
      opened: (socket, answerMs) => this.#connect(socket).greet(this.#makeHello("", true), answerMs),
      giveUp: () => this.#end(cause),
    });
    this.#emit("interrupted", { cause });
  }

  /** @param {Uint8Array} frame */
  #handle(frame) {
    const now = performance.now();
    const fields = new FieldReader(frame);
    const [type] = fields.take(1);
    if (isInStream(type) && this.#streams && !this.#streams.takeFrame(frame.length, now)) return;
    switch (type) {
      case FrameType.MESSAGE:
        this.#emit("message", { kind: fields.number(), payload: fields.rest() });
        break;
      case FrameType.ACK:
        this.#streams?.takeAck(fields, now);
        break;
      case FrameType.SEEK:
        this.#streams?.seek(fields.number());
        break;
      case FrameType.GREETING:
        this.#takeWelcome(fields, now);
        break;
      case FrameType.SESSION:
        this.#startStreams(fields);
        break;
      case FrameType.CLOSE: {
        const reason = fields.number();
        const retryAfterMs = fields.number();
        this.#lose(new ClosedError(reason, fields.text(), retryAfterMs));
        break;
      }
      case FrameType.GO_AWAY: {
        const deadlineMs = fields.number();
        this.#retryAfterMs = fields.number();
        // A draining gateway lets nobody resume, so this connection is the session's last.
        this.#ticket = new Uint8Array();
        this.#connection?.waitForLateAnswers();
        this.#emit("goAway", { deadlineMs, retryAfterMs: this.#retryAfterMs });
        break;
      }
      case FrameType.ROUTE_UP:
        this.#emit("routeUp", { route: this.#setRoute(fields.number(), { up: true }) });
        break;
      case FrameType.ROUTE_DOWN:
        this.#emit("routeDown", { route: this.#setRoute(fields.number(), { up: false }), reason: fields.number() });
        break;
      case FrameType.TRANSFERRED:
        this.#emit("transferred", { route: this.#setRoute(fields.number(), { up: true }) });
        break;
    }
  }

  /**
   * @param {number} number
   * @param {{ up: boolean }} state
   * @returns {string} The route's name.
   */
  #setRoute(number, { up }) {
    const route = this.welcome?.routes[number];
    if (!route) throw new RangeError(`there is no route ${number}`);
    route.up = up;
    return route.name;
  }

  /**
   * @param {FieldReader} fields
   * @param {number} now
   */
  #takeWelcome(fields, now) {
    const capabilities = fields.number();
    const terms = { heartbeatMs: fields.number(), idleMs: fields.number(), maxFrameBytes: fields.number() };
    this.#connection?.setTerms(terms);
    // A resume's `Welcome` shows the routes as they are now, so it is ignored: the stream reports their changes in
    // order.
    if (this.welcome) return;
    const user = fields.text();
    const routes = [];
    for (let left = fields.number(); left > 0; left--) routes.push({ name: fields.text(), up: fields.number() === 1 });
    this.welcome = { user, routes, maxPayloadBytes: terms.maxFrameBytes - MESSAGE_HEADER_BYTES };
    this.loggedInAt = now;
    if (capabilities & RESUME_CAPABILITY) this.#streams = new Streams(now);
    this.#emit("connected", structuredClone(this.welcome));
  }

  /** @param {FieldReader} fields */
  #startStreams(fields) {
    if (!this.#streams || !this.#connection) return;
    const position = fields.number();
    const window = fields.number();
    this.#streams.connect(position, window);
    this.#ticket = fields.bytes().slice();
    this.#resumeWindowMs = fields.number();
    this.#gateways.url = fields.text() || this.#gateways.url;
    this.#connection.streams = this.#streams;
    if (!this.#interruption) return;
    this.#interruption = undefined;
    this.#emit("resumed", {});
  }
}
