// The errors that a client gives to its caller.
import { Reason } from "./reasons.js";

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
