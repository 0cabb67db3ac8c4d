// The events that a client emits.

/** @import { ClosedError } from "./errors.js" */

/**
 * @typedef {object} Welcome
 * @property {string} user The token's `sub`.
 * @property {{ name: string, up: boolean }[]} routes The routes that the client may send on.
 * @property {number} maxPayloadBytes The longest payload that the gateway accepts.
 */

/**
 * @typedef {object} Events
 * @property {Welcome} connected The login succeeded. After a reconnection, discard what backends sent before.
 * @property {{ kind: number, payload: Uint8Array }} message A backend's message. The payload is yours to keep.
 * @property {{ route: string }} routeUp The route's backend has the client again, as a new attachment.
 * @property {{ route: string, reason: number }} routeDown The route lost its backend. The others go on.
 * @property {{ route: string }} transferred The route moved to another backend at this point among the messages.
 * @property {{ deadlineMs: number, retryAfterMs: number }} goAway The gateway will close at the deadline.
 * @property {{ cause: ClosedError }} interrupted The connection failed, and the session tries to resume. Sends still work.
 * @property {{}} resumed The session goes on. Nothing was lost in either direction.
 * @property {{ cause: ClosedError, delayMs: number }} reconnecting The client will try again by itself.
 * @property {ClosedError} closed The client has ended. No event follows.
 */

/** The caller's listeners for each event. */
export class Listeners {
  /** @type {Map<keyof Events, Set<(event: any) => void>>} */
  #byName = new Map();

  /**
   * @param {keyof Events} name
   * @param {(event: any) => void} listener
   * @returns {() => void} Removes the listener.
   */
  add(name, listener) {
    const listeners = this.#byName.get(name) ?? new Set();
    listeners.add(listener);
    this.#byName.set(name, listeners);
    return () => void listeners.delete(listener);
  }

  /**
   * @param {keyof Events} name
   * @param {Events[keyof Events]} event
   */
  emit(name, event) {
    for (const listener of this.#byName.get(name) ?? []) {
      try {
        listener(event);
      } catch (error) {
        // The error is rethrown later as uncaught, so that the remaining listeners and frames are still handled.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }

  /** Removes every listener, even those of an event that is being emitted. */
  clear() {
    for (const listeners of this.#byName.values()) listeners.clear();
  }
}
