// The Fangate client for browsers and Node. It knows no game message and depends on nothing.
// Generated from the modules in protocol/js/src by `.ci/js --write`.

// How long a client waits before it logs in again.

/** A session that lasts this long, or as long as the longest delay, resets the delay to the shortest. */
const LASTING_MS = 30_000;

/** A delay that doubles until a session has lasted. A login alone proves nothing, since a backend may kick each one. */
class Backoff {
  #shortestMs;
  #longestMs;
  #doublings = 0;

  /**
   * @param {number} shortestMs
   * @param {number} longestMs
   */
  constructor(shortestMs, longestMs) {
    this.#shortestMs = shortestMs;
    this.#longestMs = longestMs;
  }

  /**
   * The delay after an attempt that was logged in for `lastedMs`.
   * @param {number} lastedMs
   * @param {number} random From 0 to 1.
   */
  nextDelayMs(lastedMs, random) {
    if (lastedMs >= Math.min(LASTING_MS, this.#longestMs)) this.#doublings = 0;
    const fullMs = Math.min(this.#shortestMs * 2 ** this.#doublings, this.#longestMs);
    this.#doublings += 1;
    return fullMs * (1 - random / 2);
  }
}

// Generated from protocol/wire/src/reason.rs by protocol/wire/tests/reasons.rs.

/** The reasons that Fangate defines. Those from 1000 to 2999 are the game's own. */
const Reason = Object.freeze({
  /** The peer chose to leave. */
  NORMAL: 1,
  /** The bytes were not the Fangate protocol. */
  PROTOCOL_ERROR: 2,
  /** The gateway does not speak this protocol version. */
  UNSUPPORTED_VERSION: 3,
  /** The gateway does not have the key that the peer used. */
  UNKNOWN_KEY: 4,
  /** The handshake message did not authenticate. */
  HANDSHAKE_FAILED: 5,
  /** The token is malformed, wrongly signed or not meant for this gateway. */
  BAD_TOKEN: 6,
  /** A frame was longer than the limit. */
  FRAME_TOO_LARGE: 7,
  /** A backend or an operator removed the client. */
  KICKED: 8,
  /** A newer login of this user, or a takeover of this name, took its place. */
  REPLACED: 9,
  /** The link key may not use this backend name. */
  NAME_NOT_ALLOWED: 10,
  /** A join would have put the client over its channel limit. */
  TOO_MANY_CHANNELS: 11,
  /** The route moved to another backend. */
  TRANSFERRED: 12,
  /** The target refused the transfer. */
  TRANSFER_REFUSED: 13,
  /** The connection ended without a close frame. */
  CONNECTION_LOST: 100,
  /** A record was altered, replayed or reordered. */
  BAD_RECORD: 101,
  /** The login was not finished in time. */
  HANDSHAKE_TIMEOUT: 102,
  /** Nothing arrived in time, not even a heartbeat. */
  IDLE_TIMEOUT: 103,
  /** The peer read too slowly and its backlog filled. */
  TOO_SLOW: 104,
  /** The peer sent or connected too often. */
  RATE_LIMITED: 105,
  /** The token has expired or is not valid yet; fetch a fresh one. */
  TOKEN_EXPIRED: 106,
  /** The gateway is at its limit of clients, links or handshakes. */
  GATEWAY_FULL: 107,
  /** This address is at its limit of connections. */
  TOO_MANY_CONNECTIONS: 108,
  /** The gateway's memory budget ran out, and this client held the most. */
  OUT_OF_MEMORY: 109,
  /** The peer is draining or stopping. */
  GOING_AWAY: 110,
  /** The gateway is changing to a new binary. */
  RESTARTING: 111,
  /** Another link has this backend name. */
  NAME_IN_USE: 112,
  /** The link between gateway and backend ended. */
  LINK_LOST: 113,
  /** The backend did not read this client's messages in time. */
  STALLED: 114,
  /** No backend of that name is linked. */
  BACKEND_ABSENT: 115,
  /** The target did not answer the transfer in time. */
  TRANSFER_TIMEOUT: 116,
  /** An earlier transfer of this route is not decided yet. */
  TRANSFER_IN_PROGRESS: 117,
  /** The session has ended or is on another gateway, or its ticket is out of date. */
  SESSION_UNKNOWN: 118,
  /** The session cannot go on from the position that the client gave. */
  BAD_POSITION: 119,
});

// The errors that a client throws or reports.

/**
 * A reason's short name, such as `too_slow`.
 * @param {number} reason
 * @returns {string}
 */
function reasonName(reason) {
  const known = Object.entries(Reason).find(([, code]) => code === reason);
  return known?.[0].toLowerCase() ?? (reason >= 1000 && reason < 3000 ? "custom" : "unknown");
}

/** Why a connection ended, or could not be made. */
class ClosedError extends Error {
  /**
   * @param {number} reason
   * @param {string} [detail]
   * @param {number} [retryAfterMs]
   */
  constructor(reason, detail = "", retryAfterMs = 0) {
    super(`${reasonName(reason)} (${reason})${detail && `: ${JSON.stringify(detail)}`}`);
    this.name = "ClosedError";
    /** One of {@link Reason}, or one of the game's own reasons. */
    this.reason = reason;
    /** A description for people to read. A backend may have written it, so show it as plain text, never as HTML. */
    this.detail = detail;
    /** The least time to wait before connecting again. */
    this.retryAfterMs = retryAfterMs;
    /** Whether connecting again, later and with a fresh token, may succeed. */
    this.shouldRetry = (reason >= 100 && reason < 200) || (reason >= 2000 && reason < 3000);
  }
}

/** Why a message was not sent. None of these errors affects the connection. */
class SendError extends Error {
  /**
   * @param {"not_connected" | "unknown_route" | "route_down" | "too_large" | "full"} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "SendError";
    this.code = code;
  }
}

// The events that a client emits.

/**
 * @typedef {object} Welcome
 * @property {string} user The token's `sub`.
 * @property {{ name: string, up: boolean }[]} routes The routes that the client may send on.
 * @property {number} maxPayloadBytes The longest payload that the gateway accepts.
 */

/**
 * @typedef {object} Events
 * @property {Welcome} connected The login succeeded. After a reconnection, discard what backends sent before.
 * @property {{ kind: number, payload: Uint8Array }} message A backend's message. The payload is yours to keep.
 * @property {{ route: string }} routeUp The route's backend has the client again, as a new attachment.
 * @property {{ route: string, reason: number }} routeDown The route lost its backend. The others go on.
 * @property {{ route: string }} transferred The route moved to another backend at this point among the messages.
 * @property {{ deadlineMs: number, retryAfterMs: number }} goAway The gateway will close at the deadline.
 * @property {{ cause: ClosedError }} interrupted The connection failed, and the session tries to resume. Sends still work.
 * @property {{}} resumed The session goes on. Nothing was lost in either direction.
 * @property {{ cause: ClosedError, delayMs: number }} reconnecting The client will try again by itself.
 * @property {ClosedError} closed The client has ended. No event follows.
 */

/** The caller's listeners for each event. */
class Listeners {
  /** @type {Map<keyof Events, Set<(event: any) => void>>} */
  #byName = new Map();

  /**
   * @param {keyof Events} name
   * @param {(event: any) => void} listener
   * @returns {() => void} Removes the listener.
   */
  add(name, listener) {
    const listeners = this.#byName.get(name) ?? new Set();
    listeners.add(listener);
    this.#byName.set(name, listeners);
    return () => void listeners.delete(listener);
  }

  /**
   * @param {keyof Events} name
   * @param {Events[keyof Events]} event
   */
  emit(name, event) {
    for (const listener of this.#byName.get(name) ?? []) {
      try {
        listener(event);
      } catch (error) {
        // The error is rethrown later as uncaught, so that the remaining listeners and frames are still handled.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }

  /** Removes every listener, even those of an event that is being emitted. */
  clear() {
    for (const listeners of this.#byName.values()) listeners.clear();
  }
}

// Reads and writes the protocol's frames.

const FrameType = Object.freeze({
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
function isInStream(type) {
  return type > FrameType.CLOSE && (type < 0x20 || type > 0x3f);
}

/** Cuts the gateway's bytes into frames, wherever its WebSocket messages end. */
class FrameSplitter {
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
class FieldReader {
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
function encodeNumber(value) {
  const bytes = [];
  for (; value > 0x7f; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
  return [...bytes, value];
}

/**
 * @param {number} type
 * @param {(number | Uint8Array)[]} [fields] A number is encoded, and bytes are copied as they are.
 * @returns {Uint8Array}
 */
function encodeFrame(type, fields = []) {
  const parts = [type, ...fields].map((field) => (typeof field === "number" ? encodeNumber(field) : field));
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return join([encodeNumber(length), ...parts]);
}

/**
 * Like {@link join}, but returns a single part without copying it.
 * @param {Uint8Array[]} parts
 */
function concatenate(parts) {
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
function toBytes(payload) {
  if (typeof payload === "string") return encoder.encode(payload);
  if (ArrayBuffer.isView(payload)) return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
  if (payload instanceof ArrayBuffer) return new Uint8Array(payload);
  throw new TypeError("a payload is a string, an ArrayBuffer or a view of one");
}

// A client's options, their defaults and their checks.

/**
 * @typedef {object} Options
 * @property {string | (() => string | Promise<string>)} token A string is good for one login. A function is called
 *   before each login and turns reconnection on. If it throws or gives text that is no JWT, that attempt fails.
 * @property {number} [tokenTimeoutMs] How long an attempt waits for the token function. The default is 15,000.
 * @property {new (url: string, protocol: string) => object} [WebSocket] For a runtime without a global one, such
 *   as Node 20: the class from the package `ws`.
 * @property {number} [minBackoffMs] The first delay before a reconnection. It doubles, up to half of it is taken
 *   off at random, and any delay that the gateway asked for is added. The default is 500. The delay starts
 *   again from here once the client has stayed logged in for 30 s, or for `maxBackoffMs` if that is less.
 * @property {number} [maxBackoffMs] Where the doubling stops. The default is 30,000.
 * @property {number} [maxAttempts] How many attempts in a row may fail. By default there is no limit.
 * @property {number} [maxSendBytes] How many unsent bytes make `send` fail as `full`. The default is 1 MiB.
 * @property {boolean} [resume] Whether the session outlives a lost connection where the gateway allows, so that
 *   nothing is lost. It is on by default.
 */

/** The longest delay that `setTimeout` accepts. With a longer one, the timer fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** @param {Options} options */
function withDefaults(options) {
  const {
    token,
    tokenTimeoutMs = 15_000,
    minBackoffMs = 500,
    maxBackoffMs = 30_000,
    maxAttempts = Infinity,
    maxSendBytes = 1 << 20,
    resume = true,
  } = options ?? {};
  if (typeof token !== "string" && typeof token !== "function") {
    throw new TypeError("options.token must be a string, or a function that gives one");
  }
  const limits = { tokenTimeoutMs, minBackoffMs, maxBackoffMs, maxAttempts, maxSendBytes };
  for (const [name, value] of Object.entries(limits)) {
    if (typeof value !== "number" || !(value > 0)) {
      throw new RangeError(`options.${name} must be above 0, not ${value}`);
    }
  }
  const WebSocket = /** @type {typeof globalThis.WebSocket} */ (options.WebSocket ?? globalThis.WebSocket);
  if (!WebSocket) throw new TypeError('this runtime has no WebSocket: pass the one from "ws" as options.WebSocket');
  return { token, WebSocket, resume, ...limits };
}

// The few uses of a WebSocket in which runtimes differ.

const SUBPROTOCOL = "fangate.v1";

/** A WebSocket's close status. The gateway ends the session for `LEFT`, and keeps it for `ABANDONED`. */
const CloseStatus = Object.freeze({ LEFT: 1000, ABANDONED: 4000 });

/**
 * Calls `listener` when the socket fails or closes. The listener must call {@link closeSocket}.
 *
 * The standard has `close` follow each `error`, but Node 22 emits only `error` for a dial that fails.
 * @param {WebSocket} socket
 * @param {(problem: string) => void} listener
 */
function onSocketEnd(socket, listener) {
  // A browser shows the cause only in its console, so the event may have no message.
  socket.onerror = (event) => listener(("message" in event && String(event.message)) || "the WebSocket failed");
  socket.onclose = ({ reason }) => listener(reason);
}

/**
 * Closes a socket in any state. None of its listeners is called afterwards.
 * @param {WebSocket} socket
 * @param {number} status
 */
function closeSocket(socket, status) {
  socket.onopen = null;
  socket.onmessage = null;
  socket.onclose = null;
  // Closing a socket that is connecting is an error, and the package `ws` throws one that has no listener.
  socket.onerror = () => {};
  socket.close(status);
}

// One WebSocket to a gateway: its frames, its heartbeats and its deadlines.

/** For the name look-up, the connection, TLS and the WebSocket's own handshake together. */
const DIAL_TIMEOUT_MS = 15_000;
/** How long the gateway's answer may take, beyond the round trip. */
const ANSWER_MS = 2000;
/** A client that falls quiet probes after this long, while its radio is awake, and then ever more rarely. */
const FIRST_PROBE_MS = 1000;
/** The longest wait between looks at the deadlines, and so the most that one suspension counts for. */
const MAX_CHECK_INTERVAL_MS = 5000;
/** How long messages that waited for a frozen page have to arrive, since it wakes with its timers ahead of them. */
const GRACE_MS = 100;

class Connection {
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

// The time between a session's connections: when to dial, and when to give up.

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

class Interruption {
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

// The two streams of a session that can resume: what has arrived, and what must be kept for sending again.

/** How much the gateway may send ahead of the acknowledgements. */
const WINDOW_BYTES = 512 << 10;
/** How long an acknowledgement may wait. */
const ACK_DELAY_MS = 250;
/** Stamps count tenths of a millisecond, and start again at this number. */
const STAMP_PERIOD = 2 ** 21;
/** An echo that seems older than this is taken for a stamp that has wrapped. */
const MAX_ROUND_TRIP_MS = 60_000;
const PROBE_FLAG = 1;

/** The client's end of a session's two streams. A position counts the bytes of a stream's frames. */
class Streams {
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

// One login, over however many connections.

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

class Session {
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

// Where each login's token comes from.

/** Three runs of Base64 with dots between. The gateway judges all the rest. */
const TOKEN_FORM = /^[\w+/=-]*\.[\w+/=-]*\.[\w+/=-]*$/;

/** Calls the user's token function, with a deadline. */
class TokenFetcher {
  #call;
  #timeoutMs;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /**
   * The attempt that waits for a token, if any. Any call of the token function may answer it, so a function that is
   * always slow still gets through.
   * @type {((token: string) => void) | undefined}
   */
  #answer;
  /**
   * A token that came between attempts.
   * @type {string | undefined}
   */
  #spare;

  /**
   * @param {() => string | Promise<string>} call
   * @param {number} timeoutMs
   */
  constructor(call, timeoutMs) {
    this.#call = call;
    this.#timeoutMs = Math.min(timeoutMs, MAX_TIMER_MS);
  }

  /** @returns {Promise<string>} */
  async fetch() {
    const spare = this.#spare;
    this.#spare = undefined;
    if (spare) return spare;
    // The function is called through a variable, so that it does not get this object as its `this`.
    const call = this.#call;
    try {
      return await new Promise((resolve, reject) => {
        const timeOut = () => reject(new Error(`the token function did not answer within ${this.#timeoutMs} ms`));
        this.#timer = setTimeout(timeOut, this.#timeoutMs);
        this.#answer = resolve;
        Promise.resolve()
          .then(() => call())
          .then((text) => this.#accept(text))
          .catch(reject);
      });
    } finally {
      this.stop();
    }
  }

  /** Ends the wait, if there is one. */
  stop() {
    clearTimeout(this.#timer);
    this.#answer = undefined;
  }

  /** @param {unknown} text */
  #accept(text) {
    if (typeof text !== "string") throw new TypeError("the token function gave no string");
    if (!TOKEN_FORM.test(text.trim())) {
      // The text stays out of the message, since it may hold a secret.
      throw new TypeError(
        `the ${text.length} characters given are no JWT; the login service may have sent an error page`,
      );
    }
    if (this.#answer) this.#answer(text);
    else this.#spare = text;
  }
}

// The caller's side of the client: its methods, and the logins that follow one another.

const MAX_KIND = 2 ** 32 - 1;

/** A player's connection to a gateway. */
class Client {
  /** @type {string[]} */
  #urls;
  #options;
  #listeners = new Listeners();
  /** @type {Session | undefined} */
  #session;
  /** @type {ClosedError | undefined} */
  #closed;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retryTimer;
  #attempts = 0;
  /** Attempts in a row that did not log in. */
  #failures = 0;
  #backoff;
  /** @type {TokenFetcher | undefined} */
  #tokens;

  /**
   * Starts to connect. No event is emitted before the calling code has had its turn to add listeners.
   * @param {string | string[]} url `wss://host:port`, or several, which are tried in turn.
   * @param {Options} options
   */
  constructor(url, options) {
    this.#urls = [url].flat();
    if (this.#urls.length === 0 || !this.#urls.every((each) => /^wss?:\/\/./.test(each))) {
      throw new TypeError(`${JSON.stringify(url)} is no gateway address: write wss://host:port`);
    }
    this.#options = withDefaults(options);
    const { token, tokenTimeoutMs, minBackoffMs, maxBackoffMs } = this.#options;
    this.#backoff = new Backoff(minBackoffMs, maxBackoffMs);
    if (typeof token === "function") this.#tokens = new TokenFetcher(token, tokenTimeoutMs);
    void this.#attempt();
  }

  /**
   * The user and the routes as they are now, or `undefined` unless logged in.
   * @returns {Welcome | undefined}
   */
  get welcome() {
    return structuredClone(this.#session?.welcome);
  }

  /**
   * The round-trip time to the gateway. It is `undefined` before the first sample, and if the session cannot resume.
   * @returns {number | undefined}
   */
  get roundTripMs() {
    return this.#session?.roundTripMs;
  }

  /**
   * Adds a listener, and returns the function that removes it.
   * @template {keyof Events} Name
   * @param {Name} name
   * @param {(event: Events[Name]) => void} listener
   * @returns {() => void}
   */
  on(name, listener) {
    return this.#listeners.add(name, listener);
  }

  /**
   * Waits until the client is logged in, or fails with the {@link ClosedError} that ended it.
   * Add listeners first: messages may arrive together with the login.
   * @returns {Promise<Welcome>}
   */
  ready() {
    const welcome = this.welcome;
    if (welcome) return Promise.resolve(welcome);
    if (this.#closed) return Promise.reject(this.#closed);
    /** @type {(() => void)[]} */
    let removers = [];
    return new Promise((resolve, reject) => {
      removers = [this.on("connected", resolve), this.on("closed", reject)];
    }).finally(() => removers.forEach((remove) => remove()));
  }

  /**
   * Queues a message for the backend on `route`, or throws a {@link SendError}.
   * @param {string} route
   * @param {number} kind The game's number for this kind of message, of at most 32 bits.
   * @param {string | ArrayBuffer | ArrayBufferView} [payload] A string is sent as UTF-8.
   */
  send(route, kind, payload = "") {
    if (!Number.isInteger(kind) || kind < 0 || kind > MAX_KIND) {
      throw new RangeError(`a kind is a whole number from 0 to ${MAX_KIND}, not ${kind}`);
    }
    const session = this.#session;
    if (!session?.welcome) throw new SendError("not_connected", "the client is not logged in");
    const { routes, maxPayloadBytes } = session.welcome;
    const number = routes.findIndex(({ name }) => name === route);
    const bytes = toBytes(payload);
    if (number < 0) throw new SendError("unknown_route", `the token has no route ${JSON.stringify(route)}`);
    if (bytes.length > maxPayloadBytes) {
      throw new SendError("too_large", `a payload of ${bytes.length} bytes is over the limit of ${maxPayloadBytes}`);
    }
    if (!routes[number].up) throw new SendError("route_down", `the route ${JSON.stringify(route)} is down`);
    if (session.unsentBytes > this.#options.maxSendBytes) {
      throw new SendError("full", "the send queue is full; send again later");
    }
    session.send(encodeFrame(FrameType.MESSAGE, [number, kind, bytes]));
  }

  /**
   * Closes the client, which never reconnects afterwards. The `closed` event follows at once, and queued messages have
   * 10 s to be delivered.
   */
  close() {
    this.#session?.leave();
    this.#finish(new ClosedError(Reason.NORMAL));
  }

  async #attempt() {
    const { token, WebSocket, resume } = this.#options;
    const url = this.#urls[this.#attempts++ % this.#urls.length];
    try {
      const fresh = await (this.#tokens?.fetch() ?? String(token));
      if (this.#closed) return;
      const dial = (/** @type {string} */ address) => new WebSocket(address, SUBPROTOCOL);
      const gateways = { url, others: this.#urls.filter((other) => other !== url), dial };
      this.#session = new Session(gateways, { token: fresh, resume }, (name, event) => {
        if (name === "connected") this.#failures = 0;
        if (event instanceof ClosedError) this.#lose(event);
        else this.#listeners.emit(name, event);
      });
    } catch (error) {
      this.#lose(new ClosedError(Reason.CONNECTION_LOST, String(error)));
    }
  }

  /** @param {ClosedError} cause */
  #lose(cause) {
    if (this.#closed) return;
    const loggedInAt = this.#session?.loggedInAt;
    this.#session = undefined;
    if (loggedInAt === undefined) this.#failures += 1;
    if (!this.#tokens || !cause.shouldRetry || this.#failures >= this.#options.maxAttempts) {
      this.#finish(cause);
      return;
    }
    const lastedMs = loggedInAt === undefined ? 0 : performance.now() - loggedInAt;
    const delayMs = Math.min(cause.retryAfterMs + this.#backoff.nextDelayMs(lastedMs, Math.random()), MAX_TIMER_MS);
    this.#retryTimer = setTimeout(() => this.#attempt(), delayMs);
    this.#listeners.emit("reconnecting", { cause, delayMs });
  }

  /** @param {ClosedError} cause */
  #finish(cause) {
    if (this.#closed) return;
    clearTimeout(this.#retryTimer);
    this.#tokens?.stop();
    this.#closed = cause;
    this.#session = undefined;
    this.#listeners.emit("closed", cause);
    this.#listeners.clear();
  }
}

export { Client, ClosedError, Reason, SendError, reasonName };
