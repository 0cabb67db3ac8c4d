// The Fangate client for browsers and Node. It knows no game message and depends on nothing.

const SUBPROTOCOL = "fangate.v1";
const [HEARTBEAT, GREETING, CLOSE, GO_AWAY, MESSAGE, ROUTE_UP, ROUTE_DOWN, TRANSFERRED] = [0, 1, 2, 3, 4, 5, 6, 7];
const [ACK, SEEK, SESSION] = [0x20, 0x21, 0x22];
/** The capability bit. */
const RESUME = 2;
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
/** How much the gateway may send ahead of the acknowledgements. */
const WINDOW_BYTES = 512 << 10;
/** How long an acknowledgement may wait. */
const ACK_DELAY_MS = 250;
/** How long the gateway's answer may take, beyond the round trip. */
const ANSWER_MS = 2000;
/** A client that falls quiet probes after this long, while its radio is awake, and then ever more rarely. */
const FIRST_PROBE_MS = 1000;
/** Stamps count tenths of a millisecond, and start again at this number. */
const STAMP_PERIOD = 2 ** 21;
/** For this long after an interruption dials start at a steady pace, and then they back off. */
const BURST_MS = 5000;
const DIAL_PAUSE_MS = 200;
const LONGEST_DIAL_PAUSE_MS = 2000;
/** A browser delays each new WebSocket by more, the more of them are connecting. */
const MAX_DIALS = 4;
/** How long a session that was closed goes on sending what is queued. */
const LEAVE_MS = 10_000;
/** A WebSocket's close status. Only with the first does the gateway end the session. */
const [LEFT, ABANDONED] = [1000, 4000];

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
  SESSION_UNKNOWN: 118,
  BAD_POSITION: 119,
});

/** @type {number[]} A session outlives a connection that ends for one of these. */
const PATH_FAILURES = [Reason.CONNECTION_LOST, Reason.IDLE_TIMEOUT, Reason.RESTARTING];
/** @type {number[]} A resume that ends for one of these was turned away before anybody looked at its ticket. */
const DELAYS = [Reason.HANDSHAKE_TIMEOUT, Reason.RATE_LIMITED, Reason.GATEWAY_FULL, Reason.TOO_MANY_CONNECTIONS];
/** @type {number[]} How a gateway that knows no resume refuses one. */
const MISUNDERSTANDINGS = [Reason.BAD_TOKEN, Reason.PROTOCOL_ERROR];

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
 * @property {{ cause: ClosedError }} interrupted The connection failed, and the session tries to resume. Sends still work.
 * @property {{}} resumed The session goes on. Nothing was lost in either direction.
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
 * @property {boolean} [resume] Whether a client with a token function resumes its session where the gateway
 *   allows, so that a lost connection loses nothing. It is on by default.
 */

/** A player's connection to a gateway. */
export class Client {
  /** @type {string[]} */
  #urls;
  #options;
  /** @type {Map<keyof Events, Set<(event: any) => void>>} */
  #listeners = new Map();
  /** @type {Session | undefined} */
  #session;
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
    return structuredClone(this.#session?.welcome);
  }

  /**
   * The time to the gateway and back. It is `undefined` before the first sample, and if the session cannot resume.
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
    const session = this.#session;
    if (!session?.welcome) throw new SendError("not_connected", "the client is not logged in");
    const { routes, maxPayloadBytes } = session.welcome;
    const number = routes.findIndex(({ name }) => name === route);
    const bytes = toBytes(payload);
    if (number < 0) throw new SendError("unknown_route", `the token has no route ${JSON.stringify(route)}`);
    if (!routes[number].up) throw new SendError("route_down", `the route ${JSON.stringify(route)} is down`);
    if (bytes.length > maxPayloadBytes) {
      throw new SendError("too_large", `a payload of ${bytes.length} bytes is over the limit of ${maxPayloadBytes}`);
    }
    if (session.unsentBytes > this.#options.maxSendBytes) {
      throw new SendError("full", "the send queue is full; send again later");
    }
    session.send(encodeFrame(MESSAGE, [number, kind], bytes));
  }

  /** Sends what is queued and leaves for good. The `closed` event follows at once. */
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
      this.#session = new Session(gateways, fresh, resume && typeof token === "function", (name, event) => {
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
    const loggedInAt = this.#session?.loggedInAt;
    if (loggedInAt === undefined) this.#failures += 1;
    else if (performance.now() - loggedInAt >= Math.min(LASTING_MS, maxBackoffMs)) this.#retries = 0;
    this.#session = undefined;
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
    this.#session = undefined;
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

/**
 * @typedef {object} Gateways
 * @property {string} url The one that has the session.
 * @property {string[]} others
 * @property {(url: string) => WebSocket} dial
 */

/** One login, over however many connections. */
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
   * Present exactly if the gateway has agreed on resumes.
   * @type {Streams | undefined}
   */
  #streams;
  /**
   * Present exactly from the end of one connection until the next has its answer.
   * @type {Interruption | undefined}
   */
  #interruption;
  /** @type {Uint8Array} */
  #ticket = new Uint8Array();
  #resumeWindowMs = 0;
  /** From a go-away, for an end that does not repeat it. */
  #retryAfterMs = 0;
  /**
   * Present once the caller has left, while queued messages still wait for the gateway's window.
   * @type {ReturnType<typeof setTimeout> | undefined}
   */
  #leaveTimer;

  /**
   * @param {Gateways} gateways
   * @param {string} token
   * @param {boolean} offersResume
   * @param {<Name extends keyof Events>(name: Name, event: Events[Name]) => void} emit
   */
  constructor(gateways, token, offersResume, emit) {
    this.#gateways = gateways;
    this.#emit = emit;
    const text = encoder.encode(token.trim());
    const request = offersResume ? [0, 0, WINDOW_BYTES].flatMap(encodeNumber) : [];
    const hello = encodeFrame(
      GREETING,
      [offersResume ? RESUME : 0, text.length],
      concatenate([text, Uint8Array.from(request)]),
    );
    const socket = gateways.dial(gateways.url);
    const connection = this.#connect(socket, LOGIN_TIMEOUT_MS);
    socket.onopen = () => connection.send(hello);
  }

  get unsentBytes() {
    return (this.#connection?.unsentBytes ?? 0) + (this.#streams?.unsentBytes ?? 0);
  }

  get roundTripMs() {
    return this.#streams?.roundTripMs;
  }

  /** @param {Uint8Array} frame */
  send(frame) {
    if (!this.#streams) return this.#connection?.send(frame);
    this.#streams.queue(frame);
    this.#flush();
  }

  leave() {
    this.#emit = () => {};
    if (!this.#streams?.unsentBytes) this.#stop();
    else this.#leaveTimer = setTimeout(() => this.#stop(), LEAVE_MS);
  }

  #stop() {
    clearTimeout(this.#leaveTimer);
    this.#interruption?.stop();
    this.#connection?.send(encodeFrame(CLOSE, [Reason.NORMAL, 0, 0]));
    this.#connection?.close(LEFT);
    this.#connection = undefined;
  }

  /** @param {ClosedError} cause */
  #end(cause) {
    this.#stop();
    cause.retryAfterMs = Math.max(cause.retryAfterMs, this.#retryAfterMs);
    this.#emit("closed", cause);
  }

  /**
   * @param {WebSocket} socket
   * @param {number} answerMs How long the answer to its `Hello` may take.
   */
  #connect(socket, answerMs) {
    this.#connection = new Connection(socket, answerMs, {
      frame: (frame) => this.#handle(frame),
      endOfInput: () => this.#flush(),
      end: (cause) => this.#lose(cause),
    });
    return this.#connection;
  }

  /** @param {ClosedError} cause Why the connection is of no more use. */
  #lose(cause) {
    const interruption = this.#interruption;
    const canGoOn = PATH_FAILURES.includes(cause.reason) || (interruption && DELAYS.includes(cause.reason));
    if (interruption && MISUNDERSTANDINGS.includes(cause.reason)) {
      return this.#end(new ClosedError(Reason.SESSION_UNKNOWN, `the resume was refused as ${cause.message}`));
    }
    if (!canGoOn || this.#ticket.length === 0) return this.#end(cause);
    this.#connection?.close(ABANDONED);
    this.#connection = undefined;
    if (interruption) return interruption.goOn();
    this.#interruption = new Interruption(this.#gateways, this.#resumeWindowMs, {
      opened: (socket, answerMs) => this.#resume(socket, answerMs),
      giveUp: () => this.#end(cause),
    });
    this.#emit("interrupted", { cause });
  }

  /**
   * @param {WebSocket} socket
   * @param {number} answerMs
   */
  #resume(socket, answerMs) {
    const request = [this.#streams?.received ?? 0, WINDOW_BYTES].flatMap(encodeNumber);
    const hello = encodeFrame(GREETING, [RESUME, 0, this.#ticket.length], Uint8Array.of(...this.#ticket, ...request));
    this.#connect(socket, answerMs).send(hello);
  }

  #flush() {
    if (this.#connection?.streams) this.#connection.flush();
    if (this.#leaveTimer !== undefined && !this.#streams?.unsentBytes) this.#stop();
  }

  /** @param {Uint8Array} frame */
  #handle(frame) {
    const fields = new Fields(frame);
    const [type] = fields.take(1);
    const isInStream = type > CLOSE && (type < 0x20 || type > 0x3f);
    if (isInStream && this.#streams && !this.#streams.takeFrame(frame.length)) return;
    if (type === MESSAGE) {
      this.#emit("message", { kind: fields.number(), payload: fields.rest() });
    } else if (type === ACK) {
      this.#streams?.takeAck(fields);
    } else if (type === SEEK) {
      this.#streams?.seek(fields.number());
    } else if (type === GREETING) {
      this.#greet(fields);
    } else if (type === SESSION) {
      this.#startStreams(fields);
    } else if (type === CLOSE) {
      const reason = fields.number();
      const retryAfterMs = fields.number();
      this.#lose(new ClosedError(reason, fields.text(), retryAfterMs));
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
    const [capabilities, heartbeatMs, idleMs, maxFrameBytes] = Array.from({ length: 4 }, () => fields.number());
    this.#connection?.setTerms(heartbeatMs, idleMs, maxFrameBytes);
    // A resume's `Welcome` is ahead of the stream, which tells of the routes in order.
    if (this.welcome) return;
    const user = fields.text();
    const routes = [];
    for (let left = fields.number(); left > 0; left--) routes.push({ name: fields.text(), up: fields.number() === 1 });
    this.welcome = { user, routes, maxPayloadBytes: maxFrameBytes - MESSAGE_HEADER_BYTES };
    this.loggedInAt = performance.now();
    if (capabilities & RESUME) this.#streams = new Streams();
    this.#emit("connected", structuredClone(this.welcome));
  }

  /** @param {Fields} fields */
  #startStreams(fields) {
    if (!this.#streams || !this.#connection) return;
    const position = fields.number();
    this.#streams.connect(position, fields.number());
    this.#ticket = fields.take(fields.number()).slice();
    this.#resumeWindowMs = fields.number();
    this.#gateways.url = fields.text() || this.#gateways.url;
    this.#connection.streams = this.#streams;
    if (!this.#interruption) return;
    this.#interruption = undefined;
    this.#emit("resumed", {});
  }
}

/** The time between a session's connections: when to dial, and when to give up. */
class Interruption {
  #gateways;
  #windowMs;
  #listener;
  #beganAt = performance.now();
  /** @type {Map<WebSocket, number>} The sockets that are connecting, and when each is given up. */
  #dials = new Map();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** It doubles with each socket that opens, so that a gateway which is slow to answer a crowd gets through. */
  #answerMs = ANSWER_MS;
  /** When another gateway was first reached, which shows that the network is there. */
  #otherReachedAt = Infinity;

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

  /** The socket that opened has failed. */
  goOn() {
    this.#timer = setTimeout(() => this.#dial(), DIAL_PAUSE_MS);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#dials.forEach((_, socket) => this.#drop(socket));
  }

  /** Even a page that was frozen for the whole window dials once, since the gateway may have noticed late. */
  #dial() {
    const now = performance.now();
    const { url, others } = this.#gateways;
    const lateMs = Math.max(now - this.#beganAt - BURST_MS, 0);
    const pauseMs = Math.min(DIAL_PAUSE_MS + lateMs / 2, LONGEST_DIAL_PAUSE_MS) * (1.1 - Math.random() / 5);
    const isLast = now + pauseMs >= this.#beganAt + this.#windowMs;
    this.#timer = setTimeout(() => (isLast ? this.#listener.giveUp() : this.#dial()), pauseMs);
    for (const [socket, deadline] of this.#dials) {
      if (now >= deadline) socket.close(ABANDONED);
    }
    if (this.#dials.size >= MAX_DIALS) return;
    const deadline = now + this.#answerMs + lateMs / 2;
    const isOthersTurn = lateMs > 0 && others.length > 0 && this.#otherReachedAt === Infinity && Math.random() < 0.5;
    try {
      if (isOthersTurn) this.#tryOther(others[Math.floor(Math.random() * others.length)], deadline);
      else this.#tryOwn(url, deadline, now > this.#otherReachedAt);
    } catch {
      // The runtime refuses the address that the gateway advertised.
      this.#listener.giveUp();
    }
  }

  /**
   * @param {string} url
   * @param {number} deadline
   * @param {boolean} isDecisive Whether its failure shows that the gateway is gone.
   */
  #tryOwn(url, deadline, isDecisive) {
    const socket = this.#open(url, deadline);
    socket.onclose = () => (isDecisive ? this.#listener.giveUp() : this.#dials.delete(socket));
    socket.onopen = () => {
      const answerMs = this.#answerMs;
      this.#answerMs = Math.min(2 * answerMs, LOGIN_TIMEOUT_MS);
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
    const socket = this.#open(url, deadline);
    socket.onclose = () => this.#dials.delete(socket);
    socket.onopen = () => {
      this.#otherReachedAt = performance.now();
      this.#drop(socket);
    };
  }

  /**
   * @param {string} url
   * @param {number} deadline
   */
  #open(url, deadline) {
    const socket = this.#gateways.dial(url);
    socket.onerror = () => {};
    this.#dials.set(socket, deadline);
    return socket;
  }

  /** @param {WebSocket} socket */
  #drop(socket) {
    this.#dials.delete(socket);
    socket.onopen = null;
    socket.onclose = null;
    socket.close(ABANDONED);
  }
}

/** The client's end of a session's two streams. A position counts the bytes of a stream's frames. */
class Streams {
  /** Every byte of the gateway's stream before this has been taken. */
  received = 0;
  /** @type {number | undefined} */
  roundTripMs;
  /** When stream frames last came or left. */
  activeAt = performance.now();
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

  get unsentBytes() {
    return this.#end - this.#sent;
  }

  get awaitsAck() {
    return this.#sent > this.#acknowledged;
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

  /** The frames that may leave now. */
  takeSendable() {
    const frames = this.#needsSeek ? [encodeFrame(SEEK, [this.#sent])] : [];
    this.#needsSeek = false;
    while (this.#sent < Math.min(this.#end, this.#limit)) {
      const frame = this.#frames[this.#sentFrames];
      frames.push(frame);
      this.#sentFrames += 1;
      this.#sent += frame.length;
      this.activeAt = performance.now();
    }
    return frames;
  }

  /**
   * Counts a stream frame from the connection. False if it has come before.
   * @param {number} length
   */
  takeFrame(length) {
    const isNew = this.#cursor >= this.received;
    this.#cursor += encodeNumber(length).length + length;
    this.received = Math.max(this.received, this.#cursor);
    this.activeAt = performance.now();
    const isWindowLow = this.received - this.#receivedAtLastAck >= WINDOW_BYTES / 4;
    this.ackDueAt = isWindowLow ? 0 : Math.min(this.ackDueAt, this.activeAt + ACK_DELAY_MS);
    return isNew;
  }

  /** @param {number} position */
  seek(position) {
    if (position > this.received) throw new RangeError(`the stream has a gap before position ${position}`);
    this.#cursor = position;
  }

  /** @param {Fields} fields */
  takeAck(fields) {
    const [position, window, flags, stamp, echo] = Array.from({ length: 5 }, () => fields.number());
    const now = performance.now();
    this.#acknowledge(position, window);
    if (flags & 1) this.ackDueAt = 0;
    if (stamp !== 0) this.#held = { stamp, at: now };
    const sampleMs = ((toStamp(now) - echo + STAMP_PERIOD) % STAMP_PERIOD) / 10;
    if (echo !== 0 && sampleMs < 60_000) this.roundTripMs = (7 * (this.roundTripMs ?? sampleMs) + sampleMs) / 8;
  }

  /** @param {boolean} isProbe */
  makeAck(isProbe) {
    const now = performance.now();
    const echo = this.#held ? (this.#held.stamp + toStamp(now - this.#held.at)) % STAMP_PERIOD : 0;
    this.#held = undefined;
    this.ackDueAt = Infinity;
    this.#receivedAtLastAck = this.received;
    return encodeFrame(ACK, [this.received, WINDOW_BYTES, Number(isProbe), toStamp(now), echo]);
  }

  /**
   * @param {number} position
   * @param {number} window
   */
  #acknowledge(position, window) {
    if (position > this.#end) throw new RangeError(`position ${position} is acknowledged, but was never sent`);
    this.#limit = Math.max(this.#limit, position + window);
    let count = 0;
    for (; this.#acknowledged < position; count++) this.#acknowledged += this.#frames[count].length;
    this.#frames.splice(0, count);
    this.#sentFrames = Math.max(this.#sentFrames - count, 0);
    this.#sent = Math.max(this.#sent, this.#acknowledged);
  }
}

/** One WebSocket: its frames, its heartbeats and its deadlines. */
class Connection {
  /**
   * Present once it carries a session's streams. It then probes in place of sending heartbeats.
   * @type {Streams | undefined}
   */
  streams;
  #socket;
  #listener;
  #frames = new FrameSplitter();
  #isClosed = false;
  #isWelcome = false;
  #heartbeatMs = Infinity;
  /** The gateway takes no longer WebSocket message. The stream may be cut anywhere. */
  #maxMessageBytes = Infinity;
  #idleMs;
  #sentAt = performance.now();
  /** When it began, and after its welcome when bytes last came. Time for which the page did not run moves it forward. */
  #heardAt = performance.now();
  /** Since when the gateway owes an answer. */
  #awaitedAt = Infinity;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #timerDueAt = Infinity;

  /**
   * @param {WebSocket} socket
   * @param {number} answerMs How long its welcome may take.
   * @param {{ frame: (frame: Uint8Array) => void, endOfInput: () => void, end: (cause: ClosedError) => void }} listener
   */
  constructor(socket, answerMs, listener) {
    this.#socket = socket;
    this.#idleMs = answerMs;
    this.#listener = listener;
    let problem = "";
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#receive(data);
    // Browsers keep the cause to their console.
    socket.onerror = (event) => (problem = "message" in event ? String(event.message) : "the WebSocket failed");
    socket.onclose = ({ reason }) => this.#end(new ClosedError(Reason.CONNECTION_LOST, problem || reason));
    this.#setTimer();
  }

  get unsentBytes() {
    return this.#socket.bufferedAmount;
  }

  /**
   * @param {number} heartbeatMs
   * @param {number} idleMs
   * @param {number} maxFrameBytes
   */
  setTerms(heartbeatMs, idleMs, maxFrameBytes) {
    this.#maxMessageBytes = maxFrameBytes;
    this.#isWelcome = true;
    this.#heartbeatMs = heartbeatMs;
    this.#idleMs = idleMs;
    this.#heardAt = performance.now();
  }

  /** @param {Uint8Array} frame */
  send(frame) {
    if (this.#socket.readyState !== this.#socket.OPEN) return;
    this.#socket.send(/** @type {Uint8Array<ArrayBuffer>} */ (frame));
    this.#sentAt = performance.now();
  }

  /** Sends what is due: frames of the stream, an acknowledgement, a probe or a heartbeat. */
  flush() {
    const { streams } = this;
    const now = performance.now();
    const isProbeDue = now >= this.#nextProbeAt();
    if (streams) {
      const frames = streams.takeSendable();
      if (isProbeDue || now >= streams.ackDueAt) frames.push(streams.makeAck(isProbeDue));
      const bytes = concatenate(frames);
      for (let at = 0; at < bytes.length; at += this.#maxMessageBytes) {
        this.send(bytes.subarray(at, at + this.#maxMessageBytes));
      }
      if (isProbeDue || streams.awaitsAck) this.#awaitedAt = Math.min(this.#awaitedAt, now);
    } else if (isProbeDue) {
      this.send(encodeFrame(HEARTBEAT));
      this.#sentAt = now;
    }
    this.#setTimer();
  }

  /** @param {number} status */
  close(status) {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#socket.close(status);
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

  /** When it counts as dead, unless bytes come. */
  #deadline() {
    return Math.min(this.#heardAt + this.#idleMs, this.#awaitedAt + ANSWER_MS + (this.streams?.roundTripMs ?? 0));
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
      return this.flush();
    }
    this.#timer = setTimeout(() => this.#judge(now), GRACE_MS);
  }

  /** @param {number} expiredAt */
  #judge(expiredAt) {
    this.#timerDueAt = Infinity;
    if (this.#deadline() > expiredAt) this.flush();
    else if (this.streams) this.#end(new ClosedError(Reason.CONNECTION_LOST, "the gateway did not answer in time"));
    else this.#end(new ClosedError(this.#isWelcome ? Reason.IDLE_TIMEOUT : Reason.HANDSHAKE_TIMEOUT));
  }

  /** @param {unknown} data */
  #receive(data) {
    if (this.#isClosed) return;
    if (this.#isWelcome) this.#heardAt = performance.now();
    this.#awaitedAt = Infinity;
    try {
      if (typeof data === "string") throw new RangeError("a text message");
      for (const frame of this.#frames.split(new Uint8Array(/** @type {ArrayBuffer} */ (data)))) {
        if (!this.#isClosed) this.#listener.frame(frame);
      }
    } catch (error) {
      this.#end(new ClosedError(Reason.PROTOCOL_ERROR, String(error)));
    }
    if (this.#isClosed) return;
    // A hidden tab's timers may fire only once a minute, but its messages arrive on time.
    this.flush();
    this.#listener.endOfInput();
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
    let rest = concatenate(this.#parts);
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

/**
 * A position can pass 32 bits, which shifts would cut off.
 * @param {number} value
 */
function encodeNumber(value) {
  const bytes = [];
  for (; value > 0x7f; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
  return [...bytes, value];
}

/**
 * @param {number} type
 * @param {number[]} [numbers]
 * @param {Uint8Array} [rest]
 * @returns {Uint8Array}
 */
function encodeFrame(type, numbers = [], rest = new Uint8Array()) {
  const head = [type, ...numbers.flatMap(encodeNumber)];
  return concatenate([Uint8Array.of(...encodeNumber(head.length + rest.length), ...head), rest]);
}

/** @param {Uint8Array[]} parts */
function concatenate(parts) {
  if (parts.length === 1) return parts[0];
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}

/** @param {number} ms */
function toStamp(ms) {
  return Math.floor(ms * 10) % STAMP_PERIOD;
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
    resume = true,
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
  return { token, WebSocket, resume, ...limits };
}
