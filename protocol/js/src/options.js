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
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** @param {Options} options */
export function withDefaults(options) {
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
