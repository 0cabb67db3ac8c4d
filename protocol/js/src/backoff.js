// How long a client waits before it logs in again.

/** A session that lasts this long, or as long as the longest delay, resets the delay to the shortest. */
const LASTING_MS = 30_000;

/** A delay that doubles until a session has lasted. A login alone proves nothing, since a backend may kick each one. */
export class Backoff {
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
