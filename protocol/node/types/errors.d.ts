export type ErrorCode = "setup" | "notLinked" | "rejected" | "full" | "shutDown";
/**
 * - `setup`: a name, an address, a key or a NATS option is not valid.
 * - `notLinked`: too few links were up when the wait ended. Dialling goes on.
 * - `rejected`: a command was left out because a gateway would not take it. The others were sent.
 * - `full`: too many flushes are waiting. Nothing was taken from the batch.
 * - `shutDown`: the backend has shut down.
 *
 * @typedef {"setup" | "notLinked" | "rejected" | "full" | "shutDown"} ErrorCode
 */
export declare class BackendError extends Error {
    /** @readonly */
    readonly code: ErrorCode;
    /**
     * @param {ErrorCode} code
     * @param {string} message
     */
    constructor(code: ErrorCode, message: string);
}
/**
 * Calls the add-on, and rethrows any error as a `BackendError` with `code`.
 *
 * @template T
 * @param {ErrorCode} code
 * @param {() => T} call
 * @returns {T}
 */
export declare function failingAs<T>(code: ErrorCode, call: () => T): T;
export declare function shutDownError(): BackendError;
