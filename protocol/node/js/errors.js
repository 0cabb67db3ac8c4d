// What can go wrong, besides an argument of the wrong type or range.

/**
 * - `setup`: a name, an address, a key or a NATS option is not valid.
 * - `notLinked`: too few links were up when the wait ended. Dialling goes on.
 * - `rejected`: a command was left out because a gateway would not take it. The others were sent.
 * - `full`: too many flushes are waiting. Nothing was taken from the batch.
 * - `shutDown`: the backend has shut down.
 *
 * @typedef {"setup" | "notLinked" | "rejected" | "full" | "shutDown"} ErrorCode
 */

export class BackendError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "BackendError";
    /** @readonly */
    this.code = code;
  }
}

/**
 * Calls the add-on, and rethrows any error as a `BackendError` with `code`.
 *
 * @template T
 * @param {ErrorCode} code
 * @param {() => T} call
 * @returns {T}
 */
export function failingAs(code, call) {
  try {
    return call();
  } catch (error) {
    throw new BackendError(code, /** @type {Error} */ (error).message);
  }
}

export function shutDownError() {
  return new BackendError("shutDown", "the backend has shut down");
}
