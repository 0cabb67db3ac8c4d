// The small values that commands and events share, and their checks.
import { inspect } from "node:util";

import { addon } from "./addon.js";

/**
 * Identifies one attachment of one client. A handle is never reused for another client, and can be the key of a `Map`.
 *
 * @typedef {bigint} Handle
 */

/**
 * A channel's name or number. All backends share a named channel, and a numbered one is private to this backend.
 *
 * @typedef {string | number | bigint} Channel
 */

/**
 * @typedef {object} Message
 * @property {number} kind The game's number for this kind of message. Below 128 it costs one byte.
 * @property {Uint8Array | string} payload A string is sent as UTF-8.
 * @property {"reliable" | "droppable" | "latest"} [delivery] What may happen to it when a client falls behind.
 *   The default is `reliable`.
 * @property {number | bigint} [latestKey] Needed with `latest`: in a backlog, a newer message with this key replaces it.
 * @property {number} [waitMs] Lets a gateway keep it this long, up to 255 ms, so that it shares a packet with later ones.
 */

export const MAX_U16 = 2 ** 16 - 1;
export const MAX_U32 = 2 ** 32 - 1;

/**
 * The link that a client is behind, as `linkUp` numbers it.
 *
 * @param {Handle} handle
 */
export function linkOf(handle) {
  return Number(handle >> 64n);
}

/**
 * A reason's short name, such as `link_lost`.
 *
 * @param {number} reason
 * @returns {string}
 */
export function reasonName(reason) {
  return addon.reasonName(checkInteger("reason", reason, MAX_U16));
}

/**
 * One of the game's own reasons for a kick.
 *
 * @param {number} number From 0 to 999.
 * @param {{ retry?: boolean }} [options] With `retry`, the client's SDK connects again.
 */
export function customReason(number, { retry = false } = {}) {
  return (retry ? 2000 : 1000) + checkInteger("a custom reason's number", number, 999);
}

/**
 * @param {string} name
 * @param {number} value
 * @param {number} max
 */
export function checkInteger(name, value, max) {
  if (!Number.isInteger(value) || value < 0 || value > max) {
    throw new RangeError(`${name} must be a whole number from 0 to ${max}, not ${inspect(value)}`);
  }
  return value;
}

/**
 * @template {number | bigint} T
 * @param {string} name
 * @param {T} value
 */
export function checkU64(name, value) {
  if (typeof value !== "bigint") {
    checkInteger(name, value, Number.MAX_SAFE_INTEGER);
  } else if (BigInt.asUintN(64, value) !== value) {
    throw new RangeError(`${name} must be from 0 to 2^64 - 1, not ${value}`);
  }
  return value;
}

/** @param {Handle} handle */
export function checkHandle(handle) {
  if (typeof handle !== "bigint") {
    throw new TypeError(`a handle must be the bigint from an event, not ${inspect(handle)}`);
  }
  return handle;
}

/**
 * A duration, rounded up to whole milliseconds.
 *
 * @param {string} name
 * @param {number} value
 * @param {number} max
 */
export function checkMilliseconds(name, value, max) {
  return checkInteger(name, typeof value === "number" ? Math.ceil(value) : value, max);
}
