import { EventEmitter } from "node:events";
export type NatsOptions = {
    /**
     * Every server of one NATS cluster, each as `nats://host:port` or `tls://host:port`.
     */
    urls: string[];
    /**
     * The gateways' `nats_cluster`. The default is `fangate`.
     */
    cluster?: string;
    /**
     * What a `.creds` file holds, or an NKey seed, `user:password` or a token.
     */
    credentials?: string | Buffer;
    /**
     * Requires TLS, and trusts these PEM certificates in place of the system's.
     */
    ca?: string | Buffer;
    /**
     * Requires TLS, and shows this PEM chain.
     */
    certificate?: {
        chain: string | Buffer;
        key: string | Buffer;
    };
};
export type Gateway = {
    /**
     * Where backends connect.
     */
    linkAddress: string;
    /**
     * Where native clients connect.
     */
    addresses: string[];
    /**
     * Where browsers connect.
     */
    websocketUrls: string[];
    /**
     * What native clients connect with.
     */
    publicKey: string;
    /**
     * Whether it takes clients.
     */
    state: "ready" | "draining" | "no_backends" | "full" | "no_keys" | "unknown";
    clients: number;
    maxClients: number;
    /**
     * The share of the last second that its busiest worker was busy, from 0 to 1.
     */
    cpu: number;
    /**
     * The names of those that are linked.
     */
    backends: string[];
    host: string;
    pid: number;
    /**
     * When it started, in milliseconds since 1970.
     */
    startedMs: number;
    version: string;
};
export type DirectoryEvents = {
    change: [];
};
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
export declare let nativeOf: (directory: Directory) => unknown;
/**
 * The gateways of a cluster, kept up to date until `close`. It emits `change` when one has come, gone or changed its
 * state. While NATS cannot be reached the list stays as it was.
 *
 * @extends {EventEmitter<DirectoryEvents>}
 */
export declare class Directory extends EventEmitter<DirectoryEvents> {
    #private;
    /**
     * Starts watching, and does not wait for NATS. The list is empty until NATS answers.
     *
     * @param {NatsOptions} options
     */
    constructor(options: NatsOptions);
    /**
     * Why the list may be out of date, for people to read. It is `undefined` while the list is current.
     *
     * @returns {string | undefined}
     */
    get problem(): string | undefined;
    /** Every gateway that is announced, whatever its state. */
    gateways(): Gateway[];
    /**
     * Returns the ready gateways to which all of `backends` are linked, the least loaded first. Call this once for each
     * login: each call counts one more client on the first gateway, until that gateway next reports.
     *
     * @param {string[]} backends
     */
    choose(backends: string[]): Gateway[];
    /**
     * Connects again if the options differ, as with new credentials. The list is kept meanwhile.
     *
     * @param {NatsOptions} options
     */
    setNats(options: NatsOptions): void;
    /** Stops keeping the process alive. A backend that discovers gateways through this directory continues to do so. */
    close(): void;
}
