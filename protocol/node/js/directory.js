// The gateways of a cluster, as NATS lists them.
import { EventEmitter } from "node:events";

import { addon } from "./addon.js";
import { failingAs } from "./errors.js";
import { keepAlive } from "./keep-alive.js";
import { refuseUnknown } from "./options.js";

/**
 * @typedef {object} NatsOptions
 * @property {string[]} urls Every server of one NATS cluster, each as `nats://host:port` or `tls://host:port`.
 * @property {string} [cluster] The gateways' `nats_cluster`. The default is `fangate`.
 * @property {string | Buffer} [credentials] What a `.creds` file holds, or an NKey seed, `user:password` or a token.
 * @property {string | Buffer} [ca] Requires TLS, and trusts these PEM certificates in place of the system's.
 * @property {{ chain: string | Buffer, key: string | Buffer }} [certificate] Requires TLS, and shows this PEM chain.
 */

/**
 * @typedef {object} Gateway What a gateway announces.
 * @property {string} linkAddress Where backends connect.
 * @property {string[]} addresses Where native clients connect.
 * @property {string[]} websocketUrls Where browsers connect.
 * @property {string} publicKey What native clients connect with.
 * @property {"ready" | "draining" | "no_backends" | "full" | "no_keys" | "unknown"} state Whether it takes clients.
 * @property {number} clients
 * @property {number} maxClients
 * @property {number} cpu The share of the last second that its busiest worker was busy, from 0 to 1.
 * @property {string[]} backends The names of those that are linked.
 * @property {string} host
 * @property {number} pid
 * @property {number} startedMs When it started, in milliseconds since 1970.
 * @property {string} version
 */

/** @typedef {{ change: [] }} DirectoryEvents */

/**
 * Gives a backend the add-on's side of a directory.
 *
 * @type {(directory: Directory) => unknown}
 */
export let nativeOf;

/**
 * The gateways of a cluster, kept up to date until `close`. It emits `change` when one has come, gone or changed its
 * state. While NATS cannot be reached the list stays as it was.
 *
 * @extends {EventEmitter<DirectoryEvents>}
 */
export class Directory extends EventEmitter {
  #native;
  #letExit;

  static {
    nativeOf = (directory) => directory.#native;
  }

  /**
   * Starts watching, and does not wait for NATS. The list is empty until NATS answers.
   *
   * @param {NatsOptions} options
   */
  constructor(options) {
    super();
    const nats = toNative(options);
    const look = () => {
      while (this.#native.hasChanged()) process.nextTick(() => this.emit("change"));
    };
    this.#native = failingAs("setup", () => new addon.NativeDirectory(nats, look));
    this.#letExit = keepAlive();
    look();
  }

  /**
   * Why the list may be out of date, for people to read. It is `undefined` while the list is current.
   *
   * @returns {string | undefined}
   */
  get problem() {
    return this.#native.problem() ?? undefined;
  }

  /** Every gateway that is announced, whatever its state. */
  gateways() {
    return parseGateways(this.#native.gateways());
  }

  /**
   * Returns the ready gateways to which all of `backends` are linked, the least loaded first. Call this once for each
   * login: each call counts one more client on the first gateway, until that gateway next reports.
   *
   * @param {string[]} backends
   */
  choose(backends) {
    return parseGateways(this.#native.choose(backends));
  }

  /**
   * Connects again if the options differ, as with new credentials. The list is kept meanwhile.
   *
   * @param {NatsOptions} options
   */
  setNats(options) {
    const nats = toNative(options);
    failingAs("setup", () => this.#native.setNats(nats));
  }

  /** Stops keeping the process alive. A backend that discovers gateways through this directory continues to do so. */
  close() {
    this.#native.close();
    this.#letExit();
  }
}

/** @param {NatsOptions} options */
function toNative({ urls, cluster, credentials, ca, certificate, ...unknown }) {
  refuseUnknown("a directory", unknown);
  return {
    urls,
    cluster,
    credentials: credentials?.toString(),
    ca: ca?.toString(),
    certificate: certificate && { chain: certificate.chain.toString(), key: certificate.key.toString() },
  };
}

/**
 * @param {string} json
 * @returns {Gateway[]}
 */
function parseGateways(json) {
  const camelCase = (/** @type {string} */ name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return JSON.parse(json).map((/** @type {object} */ gateway) =>
    Object.fromEntries(Object.entries(gateway).map(([name, value]) => [camelCase(name), value])),
  );
}
