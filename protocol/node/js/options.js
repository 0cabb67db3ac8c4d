// A backend's options, their defaults and their checks.
import { MAX_U32, checkInteger, checkMilliseconds, checkU64 } from "./values.js";

/** @import { Directory } from "./directory.js" */

/**
 * @typedef {object} BackendOptions
 * @property {string[]} [gateways] The gateways' backend listeners, each as `host:port` or `unix:PATH`.
 * @property {Directory} [discover] Also dials every gateway that this directory lists, now or later.
 * @property {string | Buffer} [key] What link.key holds. Without it only Unix sockets can be dialled, in the clear.
 * @property {boolean} [takeover] Replaces a backend that has this name. By default this one waits until it is free.
 * @property {{ authority: number | bigint, epoch: number | bigint }} [claim] Lets your database decide who has the name.
 * @property {boolean} [rememberRoutes] Whether a user who was transferred here comes back here at its next login.
 *   It is on by default.
 * @property {number} [minRedialMs] The first delay before a redial, which doubles. The default is 100.
 * @property {number} [maxRedialMs] Where the doubling stops. The default is 5,000.
 * @property {number} [maxEventBytes] Events that may wait for you before the links stop reading. The default is 16 MiB.
 * @property {number} [maxCommandBytes] Commands that may wait for one link before a flush waits. The default is 16 MiB.
 * @property {boolean} [dropSlowLinks] Drops a link whose queue is full, in place of waiting for it.
 * @property {boolean} [awayEvents] Asks for the events `away` and `back`.
 * @property {boolean} [lagEvents] Asks for the events `clientLag` and `linkLag`.
 * @property {boolean} [ioUring] Whether to try io_uring for the links. It is on by default.
 */

/** @param {BackendOptions} options */
export function withDefaults({
  gateways = [],
  discover,
  key,
  takeover = false,
  claim,
  rememberRoutes = true,
  minRedialMs = 100,
  maxRedialMs = 5000,
  maxEventBytes = 16 << 20,
  maxCommandBytes = 16 << 20,
  dropSlowLinks = false,
  awayEvents = false,
  lagEvents = false,
  ioUring = true,
  ...unknown
}) {
  refuseUnknown("a backend", unknown);
  return {
    gateways,
    discover,
    key: key?.toString(),
    takeover,
    claim: claim && {
      authority: BigInt(checkU64("claim.authority", claim.authority)),
      epoch: BigInt(checkU64("claim.epoch", claim.epoch)),
    },
    rememberRoutes,
    minRedialMs: checkMilliseconds("minRedialMs", minRedialMs, MAX_U32),
    maxRedialMs: checkMilliseconds("maxRedialMs", maxRedialMs, MAX_U32),
    maxEventBytes: checkInteger("maxEventBytes", maxEventBytes, MAX_U32),
    maxCommandBytes: checkInteger("maxCommandBytes", maxCommandBytes, MAX_U32),
    dropSlowLinks,
    awayEvents,
    lagEvents,
    ioUring,
  };
}

/**
 * Throws for an unknown option, since a misspelt one would otherwise silently leave its default in force.
 *
 * @param {string} owner
 * @param {object} unknown
 */
export function refuseUnknown(owner, unknown) {
  const [name] = Object.keys(unknown);
  if (name !== undefined) throw new TypeError(`${owner} has no option ${JSON.stringify(name)}: check its spelling`);
}
