// Where each login's token comes from.
import { MAX_TIMER_MS } from "./options.js";

/** Three runs of Base64 with dots between. The gateway judges all the rest. */
const TOKEN_FORM = /^[\w+/=-]*\.[\w+/=-]*\.[\w+/=-]*$/;

/** Calls the user's token function, with a deadline. */
export class TokenFetcher {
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
