// The Fangate client for browsers and Node. It knows no game message and depends on nothing.

const SUBPROTOCOL = "fangate.v1";
const [HEARTBEAT, GREETING, CLOSE, GO_AWAY, MESSAGE, ROUTE_UP, ROUTE_DOWN, TRANSFERRED] = [0, 1, 2, 3, 4, 5, 6, 7];
const MAX_FRAME_BYTES = 16 << 20;
const MAX_KIND = 2 ** 32 - 1;
/** A message's type, route and kind, at their longest. */
const MESSAGE_HEADER_BYTES = 7;
/** For the name look-up, the connection, TLS and the welcome together. */
const LOGIN_TIMEOUT_MS = 30_000;
/** The longest wait between looks at a connection's deadlines, and so the most that one suspension counts for. */
const MAX_CHECK_INTERVAL_MS = 10_000;
/** How long messages that waited for a frozen page have to arrive, since it wakes with its timers ahead of them. */
const GRACE_MS = 100;
/** A session that lasts this long, or as long as the longest delay, shows that all is well again. */
const LASTING_MS = 30_000;
/** Three runs of Base64 with dots between. The gateway judges all the rest. */
const TOKEN_FORM = /^[\w+/=-]*\.[\w+/=-]*\.[\w+/=-]*$/;
/** A timer that is set any later fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** The reasons that Fangate defines. Those from 1000 to 2999 are the game's own. */
export const Reason = Object.freeze({
  NORMAL: 1,
  PROTOCOL_ERROR: 2,
  UNSUPPORTED_VERSION: 3,
  UNKNOWN_KEY: 4,
  HANDSHAKE_FAILED: 5,
  BAD_TOKEN: 6,
  FRAME_TOO_LARGE: 7,
  KICKED: 8,
  REPLACED: 9,
  NAME_NOT_ALLOWED: 10,
  TOO_MANY_CHANNELS: 11,
  TRANSFERRED: 12,
  TRANSFER_REFUSED: 13,
  CONNECTION_LOST: 100,
  BAD_RECORD: 101,
  HANDSHAKE_TIMEOUT: 102,
  IDLE_TIMEOUT: 103,
  TOO_SLOW: 104,
  RATE_LIMITED: 105,
  TOKEN_EXPIRED: 106,
  GATEWAY_FULL: 107,
  TOO_MANY_CONNECTIONS: 108,
  OUT_OF_MEMORY: 109,
  GOING_AWAY: 110,
  RESTARTING: 111,
  NAME_IN_USE: 112,
  LINK_LOST: 113,
  STALLED: 114,
  BACKEND_ABSENT: 115,
  TRANSFER_TIMEOUT: 116,
  TRANSFER_IN_PROGRESS: 117,
});

/**
 * A reason's short name, such as `too_slow`.
 * @param {number} reason
 * @returns {string}
 */
export function reasonName(reason) {
  const known = Object.entries(Reason).find(([, code]) => code === reason);
  return known?.[0].toLowerCase() ?? (reason >= 1000 && reason < 3000 ? "custom" : "unknown");
}

/** Why a connection ended, or could not be made. */
export class ClosedError extends Error {
  /**
   * @param {number} reason
   * @param {string} [detail]
   * @param {number} [retryAfterMs]
   */
  constructor(reason, detail = "", retryAfterMs = 0) {
    super(`${reasonName(reason)} (${reason})${detail && `: ${JSON.stringify(detail)}`}`);
    this.name = "ClosedError";
    /** One of {@link Reason}, or the game's own. */
    this.reason = reason;
    /** Words for people. They may be a backend's, so show them as text. */
    this.detail = detail;
    /** The least time to wait before connecting again. */
    this.retryAfterMs = retryAfterMs;
    /** Whether connecting again, later and with a fresh token, may succeed. */
    this.shouldRetry = (reason >= 100 && reason < 200) || (reason >= 2000 && reason < 3000);
  }
}

/** Why a message was not sent. The connection is none the worse for it. */
export class SendError extends Error {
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

/**
 * @typedef {object} Welcome
 * @property {string} user The token's `sub`.
 * @property {{ name: string, up: boolean }[]} routes The routes that the client may send on.
 * @property {number} maxPayloadBytes The longest payload that the gateway accepts.
 */

/**
 * @typedef {object} Events
 * @property {Welcome} connected The login succeeded. After a reconnection, forget what backends said before.
 * @property {{ kind: number, payload: Uint8Array }} message A backend's message. The payload is yours to keep.
 * @property {{ route: string }} routeUp The route's backend has the client again, as a new attachment.
 * @property {{ route: string, reason: number }} routeDown The route lost its backend. The others go on.
 * @property {{ route: string }} transferred The route moved to another backend at this point among the messages.
 * @property {{ deadlineMs: number, retryAfterMs: number }} goAway The gateway will close at the deadline.
 * @property {{ cause: ClosedError, delayMs: number }} reconnecting The client will try again by itself.
 * @property {ClosedError} closed The end. No event follows.
 */

/**
 * @typedef {object} Options
 * @property {string | (() => string | Promise<string>)} token A string is good for one attempt. A function is
 *   called before each attempt and turns reconnection on. If it throws or gives text that is no JWT, that attempt fails.
 * @property {number} [tokenTimeoutMs] How long an attempt waits for the token function. The default is 15,000.
 * @property {new (url: string, protocol: string) => object} [WebSocket] For a runtime without a global one, such
 *   as Node 20: the class from the package `ws`.
 * @property {number} [minBackoffMs] The first delay before a reconnection. It doubles, up to half of it is taken
 *   off at random, and any delay that the gateway asked for is added. The default is 500. The delay starts
 *   again from here once the client has stayed logged in for 30 s, or for `maxBackoffMs` if that is less.
 * @property {number} [maxBackoffMs] Where the doubling stops. The default is 30,000.
 * @property {number} [maxAttempts] How many attempts in a row may fail. By default there is no limit.
 * @property {number} [maxSendBytes] How many unsent bytes make `send` fail as `full`. The default is 1 MiB.
 */

/** A player's connection to a gateway. */
export class Client {
  /** @type {string[]} */
  #urls;
  #options;
  /** @type {Map<keyof Events, Set<(event: any) => void>>} */
  #listeners = new Map();
  /** @type {Connection | undefined} */
  #connection;
  /** @type {ClosedError | undefined} */
  #closed;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retryTimer;
  #attempts = 0;
  /** Attempts in a row that did not log in. */
  #failures = 0;
  /** Reconnections since a session last lasted. A login alone proves nothing, since a backend may kick each one. */
  #retries = 0;
  /** @type {TokenFetcher | undefined} */
  #tokens;

  /**
   * Starts to connect. No event comes before the calling code has had its turn to add listeners.
   * @param {string | string[]} url `wss://host:port`, or several, which are tried in turn.
   * @param {Options} options
   */
  constructor(url, options) {
    this.#urls = [url].flat();
    if (this.#urls.length === 0 || !this.#urls.every((each) => /^wss?:\/\/./.test(each))) {
      throw new TypeError(`${JSON.stringify(url)} is no gateway address: write wss://host:port`);
    }
    this.#options = withDefaults(options);
    const { token, tokenTimeoutMs } = this.#options;
    if (typeof token === "function") this.#tokens = new TokenFetcher(token, tokenTimeoutMs);
    void this.#attempt();
  }

  /**
   * The user and the routes as they are now, or `undefined` unless logged in.
   * @returns {Welcome | undefined}
   */
  get welcome() {
    return structuredClone(this.#connection?.welcome);
  }

  /**
   * Adds a listener, and returns the function that removes it.
   * @template {keyof Events} Name
   * @param {Name} name
   * @param {(event: Events[Name]) => void} listener
   * @returns {() => void}
   */
  on(name, listener) {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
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
    const connection = this.#connection;
    if (!connection?.welcome) throw new SendError("not_connected", "the client is not logged in");
    const { routes, maxPayloadBytes } = connection.welcome;
    const number = routes.findIndex(({ name }) => name === route);
    const bytes = toBytes(payload);
    if (number < 0) throw new SendError("unknown_route", `the token has no route ${JSON.stringify(route)}`);
    if (!routes[number].up) throw new SendError("route_down", `the route ${JSON.stringify(route)} is down`);
    if (bytes.length > maxPayloadBytes) {
      throw new SendError("too_large", `a payload of ${bytes.length} bytes is over the limit of ${maxPayloadBytes}`);
    }
    if (connection.unsentBytes > this.#options.maxSendBytes) {
      throw new SendError("full", "the send queue is full; send again later");
    }
    connection.send(MESSAGE, [number, kind], bytes);
  }

  /** Sends what is queued and leaves for good. The `closed` event follows at once. */
  close() {
    this.#connection?.leave();
    this.#finish(new ClosedError(Reason.NORMAL));
  }

  async #attempt() {
    const { token, WebSocket } = this.#options;
    const url = this.#urls[this.#attempts++ % this.#urls.length];
    try {
      const fresh = await (this.#tokens?.fetch() ?? String(token));
      if (this.#closed) return;
      this.#connection = new Connection(new WebSocket(url, SUBPROTOCOL), fresh, (name, event) => {
        if (name === "connected") this.#failures = 0;
        if (event instanceof ClosedError) this.#lose(event);
        else this.#emit(name, event);
      });
    } catch (error) {
      this.#lose(new ClosedError(Reason.CONNECTION_LOST, String(error)));
    }
  }

  /** @param {ClosedError} cause */
  #lose(cause) {
    if (this.#closed) return;
    const { token, minBackoffMs, maxBackoffMs, maxAttempts } = this.#options;
    const loggedInAt = this.#connection?.loggedInAt;
    if (loggedInAt === undefined) this.#failures += 1;
    else if (performance.now() - loggedInAt >= Math.min(LASTING_MS, maxBackoffMs)) this.#retries = 0;
    this.#connection = undefined;
    if (typeof token === "string" || !cause.shouldRetry || this.#failures >= maxAttempts) return this.#finish(cause);
    const backoffMs = Math.min(minBackoffMs * 2 ** this.#retries, maxBackoffMs);
    this.#retries += 1;
    const delayMs = Math.min(cause.retryAfterMs + backoffMs * (1 - Math.random() / 2), MAX_TIMER_MS);
    this.#retryTimer = setTimeout(() => this.#attempt(), delayMs);
    this.#emit("reconnecting", { cause, delayMs });
  }

  /** @param {ClosedError} cause */
  #finish(cause) {
    if (this.#closed) return;
    clearTimeout(this.#retryTimer);
    this.#tokens?.stop();
    this.#closed = cause;
    this.#connection = undefined;
    this.#emit("closed", cause);
    this.#listeners.forEach((listeners) => listeners.clear());
  }

  /**
   * @param {keyof Events} name
   * @param {Events[keyof Events]} event
   */
  #emit(name, event) {
    for (const listener of this.#listeners.get(name) ?? []) {
      try {
        listener(event);
      } catch (error) {
        // Reported as uncaught, without costing the frames behind this one.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

/** Calls the user's token function, with a deadline. */
class TokenFetcher {
  #call;
  #timeoutMs;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /**
   * Present while an attempt waits. Any call may answer it, so a function that is always slow still gets through.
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
    // Called bare, so that its `this` is none of ours.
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

/** One WebSocket, from its opening to its end. */
class Connection {
  /** @type {Welcome | undefined} */
  welcome;
  /** @type {number | undefined} */
  loggedInAt;
  #socket;
  #emit;
  #frames = new FrameSplitter();
  #ended = false;
  /** From a go-away, for an end that does not repeat it. */
  #retryAfterMs = 0;
  #heartbeatMs = Infinity;
  #idleMs = LOGIN_TIMEOUT_MS;
  #sentAt = performance.now();
  /** When the login began, and after it when bytes last came. Time for which the page did not run moves it forward. */
  #heardAt = performance.now();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /**
   * @param {WebSocket} socket
   * @param {string} token
   * @param {<Name extends keyof Events>(name: Name, event: Events[Name]) => void} emit
   */
  constructor(socket, token, emit) {
    this.#socket = socket;
    this.#emit = emit;
    let problem = "";
    const hello = encoder.encode(token.trim());
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.send(GREETING, [0, hello.length], hello);
    socket.onmessage = ({ data }) => this.#receive(data);
    // Browsers keep the cause to their console.
    socket.onerror = (event) => (problem = "message" in event ? String(event.message) : "the WebSocket failed");
    socket.onclose = ({ reason }) => this.#end(new ClosedError(Reason.CONNECTION_LOST, problem || reason));
    this.#checkDeadlines();
  }

  get unsentBytes() {
    return this.#socket.bufferedAmount;
  }

  /**
   * @param {number} type
   * @param {number[]} [numbers]
   * @param {Uint8Array} [rest]
   */
  send(type, numbers = [], rest = new Uint8Array()) {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    const head = [type, ...numbers.flatMap(encodeNumber)];
    head.unshift(...encodeNumber(head.length + rest.length));
    const frame = new Uint8Array(head.length + rest.length);
    frame.set(head);
    frame.set(rest, head.length);
    this.#socket.send(frame);
    this.#sentAt = performance.now();
  }

  leave() {
    this.send(CLOSE, [Reason.NORMAL, 0, 0]);
    this.#ended = true;
    clearTimeout(this.#timer);
    this.#socket.close(1000);
  }

  /** @param {ClosedError} cause */
  #end(cause) {
    if (this.#ended) return;
    this.leave();
    cause.retryAfterMs = Math.max(cause.retryAfterMs, this.#retryAfterMs);
    this.#emit("closed", cause);
  }

  #checkDeadlines() {
    const now = performance.now();
    const heardAt = this.#heardAt;
    const leftMs = heardAt + this.#idleMs - now;
    if (leftMs <= 0) {
      const expired = new ClosedError(this.welcome ? Reason.IDLE_TIMEOUT : Reason.HANDSHAKE_TIMEOUT);
      const judge = () => (this.#heardAt === heardAt ? this.#end(expired) : this.#checkDeadlines());
      this.#timer = setTimeout(judge, GRACE_MS);
      return;
    }
    if (now - this.#sentAt >= this.#heartbeatMs / 2) this.send(HEARTBEAT);
    const waitMs = Math.min(this.#heartbeatMs / 2, leftMs, MAX_CHECK_INTERVAL_MS);
    this.#timer = setTimeout(() => this.#wake(now + waitMs), waitMs);
  }

  /**
   * A timer is late by the time for which the page was frozen or throttled, which is not the gateway's silence.
   * @param {number} dueAt
   */
  #wake(dueAt) {
    const now = performance.now();
    const lateMs = Math.max(now - dueAt, 0);
    this.#heardAt = Math.min(this.#heardAt + lateMs, now);
    this.#checkDeadlines();
  }

  /** @param {unknown} data */
  #receive(data) {
    if (this.#ended) return;
    const now = performance.now();
    if (this.welcome) this.#heardAt = now;
    // A hidden tab's timers may fire only once a minute, but its messages arrive on time.
    if (now - this.#sentAt >= this.#heartbeatMs / 2) this.send(HEARTBEAT);
    try {
      if (typeof data === "string") throw new RangeError("a text message");
      for (const frame of this.#frames.split(new Uint8Array(/** @type {ArrayBuffer} */ (data)))) {
        if (!this.#ended) this.#handle(new Fields(frame));
      }
    } catch (error) {
      this.#end(new ClosedError(Reason.PROTOCOL_ERROR, String(error)));
    }
  }

  /** @param {Fields} fields */
  #handle(fields) {
    const [type] = fields.take(1);
    if (type === MESSAGE) {
      this.#emit("message", { kind: fields.number(), payload: fields.rest() });
    } else if (type === GREETING) {
      this.#greet(fields);
    } else if (type === CLOSE) {
      const [reason, retryAfterMs] = [fields.number(), fields.number()];
      this.#end(new ClosedError(reason, fields.text(), retryAfterMs));
    } else if (type === GO_AWAY) {
      const deadlineMs = fields.number();
      this.#retryAfterMs = fields.number();
      this.#emit("goAway", { deadlineMs, retryAfterMs: this.#retryAfterMs });
    } else if (type === ROUTE_UP || type === ROUTE_DOWN || type === TRANSFERRED) {
      const route = this.welcome?.routes[fields.number()];
      if (!route) throw new RangeError("a route that the login did not list");
      route.up = type !== ROUTE_DOWN;
      if (type === ROUTE_DOWN) this.#emit("routeDown", { route: route.name, reason: fields.number() });
      else this.#emit(type === ROUTE_UP ? "routeUp" : "transferred", { route: route.name });
    }
  }

  /** @param {Fields} fields */
  #greet(fields) {
    const [, heartbeatMs, idleMs, maxFrameBytes] = Array.from({ length: 4 }, () => fields.number());
    const user = fields.text();
    const routes = [];
    for (let left = fields.number(); left > 0; left--) routes.push({ name: fields.text(), up: fields.number() === 1 });
    this.welcome = { user, routes, maxPayloadBytes: maxFrameBytes - MESSAGE_HEADER_BYTES };
    this.#heartbeatMs = heartbeatMs;
    this.#idleMs = idleMs;
    this.loggedInAt = performance.now();
    this.#heardAt = this.loggedInAt;
    clearTimeout(this.#timer);
    this.#checkDeadlines();
    this.#emit("connected", structuredClone(this.welcome));
  }
}

/** Cuts the stream into frames, wherever its WebSocket messages end. */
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
    let rest = this.#joined();
    for (;;) {
      const start = rest.findIndex((byte, index) => byte < 0x80 || index === 9) + 1;
      const length = start && new Fields(rest).number();
      if (length > MAX_FRAME_BYTES) throw new RangeError(`a frame of ${length} bytes`);
      this.#neededBytes = start + length;
      if (start === 0 || rest.length < this.#neededBytes) break;
      yield rest.subarray(start, start + length);
      rest = rest.subarray(start + length);
    }
    this.#parts = rest.length > 0 ? [rest] : [];
    this.#heldBytes = rest.length;
  }

  #joined() {
    if (this.#parts.length === 1) return this.#parts[0];
    const joined = new Uint8Array(this.#heldBytes);
    let at = 0;
    for (const part of this.#parts) {
      joined.set(part, at);
      at += part.length;
    }
    return joined;
  }
}

/** Reads a frame's fields from left to right. */
class Fields {
  #bytes;
  #at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** @param {number} count */
  take(count) {
    if (count > this.#bytes.length - this.#at) throw new RangeError("a frame ends in the middle of a field");
    return this.#bytes.subarray(this.#at, (this.#at += count));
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

  text() {
    return decoder.decode(this.take(this.number()));
  }

  rest() {
    return this.#bytes.subarray(this.#at);
  }
}

/** @param {number} value */
function encodeNumber(value) {
  const bytes = [];
  for (; value > 0x7f; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
  return [...bytes, value];
}

/** @param {string | ArrayBuffer | ArrayBufferView} payload */
function toBytes(payload) {
  if (typeof payload === "string") return encoder.encode(payload);
  if (ArrayBuffer.isView(payload)) return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
  if (payload instanceof ArrayBuffer) return new Uint8Array(payload);
  throw new TypeError("a payload is a string, an ArrayBuffer or a view of one");
}

/** @param {Options} options */
function withDefaults(options) {
  const {
    token,
    tokenTimeoutMs = 15_000,
    minBackoffMs = 500,
    maxBackoffMs = 30_000,
    maxAttempts = Infinity,
    maxSendBytes = 1 << 20,
  } = options ?? {};
  if (typeof token !== "string" && typeof token !== "function") {
    throw new TypeError("options.token must be a string, or a function that gives one");
  }
  const limits = { tokenTimeoutMs, minBackoffMs, maxBackoffMs, maxAttempts, maxSendBytes };
  for (const [name, value] of Object.entries(limits)) {
    if (typeof value !== "number" || !(value > 0))
      throw new RangeError(`options.${name} must be above 0, not ${value}`);
  }
  const WebSocket = /** @type {typeof globalThis.WebSocket} */ (options.WebSocket ?? globalThis.WebSocket);
  if (!WebSocket) throw new TypeError('this runtime has no WebSocket: pass the one from "ws" as options.WebSocket');
  return { token, WebSocket, ...limits };
}
