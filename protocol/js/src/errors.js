// The errors that a client throws or reports.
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
