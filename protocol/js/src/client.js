// The caller's side of the client: its methods, and the logins that follow one another.
import { Backoff } from "./backoff.js";
import { ClosedError, SendError } from "./errors.js";
import { Listeners } from "./events.js";
import { FrameType, encodeFrame, toBytes } from "./frames.js";
import { MAX_TIMER_MS, withDefaults } from "./options.js";
import { Reason } from "./reasons.js";
import { Session } from "./session.js";
import { SUBPROTOCOL } from "./socket.js";
import { TokenFetcher } from "./token-fetcher.js";

/** @import { Events, Welcome } from "./events.js" */
/** @import { Options } from "./options.js" */

const MAX_KIND = 2 ** 32 - 1;

/** A player's connection to a gateway. */
export class Client {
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
