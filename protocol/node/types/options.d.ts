import type { Directory } from "./directory.js";
export type BackendOptions = {
    /**
     * The gateways' backend listeners, each as `host:port` or `unix:PATH`.
     */
    gateways?: string[];
    /**
     * Also dials every gateway that this directory lists, now or later.
     */
    discover?: Directory;
    /**
     * What link.key holds. Without it only Unix sockets can be dialled, in the clear.
     */
    key?: string | Buffer;
    /**
     * Replaces a backend that has this name. By default this one waits until it is free.
     */
    takeover?: boolean;
    /**
     * Lets your database decide who has the name.
     */
    claim?: {
        authority: number | bigint;
        epoch: number | bigint;
    };
    /**
     * Whether a user who was transferred here comes back here at its next login.
     * It is on by default.
     */
    rememberRoutes?: boolean;
    /**
     * The first delay before a redial, which doubles. The default is 100.
     */
    minRedialMs?: number;
    /**
     * Where the doubling stops. The default is 5,000.
     */
    maxRedialMs?: number;
    /**
     * Events that may wait for you before the links stop reading. The default is 16 MiB.
     */
    maxEventBytes?: number;
    /**
     * Commands that may wait for one link before a flush waits. The default is 16 MiB.
     */
    maxCommandBytes?: number;
    /**
     * Drops a link whose queue is full, in place of waiting for it.
     */
    dropSlowLinks?: boolean;
    /**
     * Asks for the events `away` and `back`.
     */
    awayEvents?: boolean;
    /**
     * Asks for the events `clientLag` and `linkLag`.
     */
    lagEvents?: boolean;
    /**
     * Whether to try io_uring for the links. It is on by default.
     */
    ioUring?: boolean;
};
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
export declare function withDefaults({ gateways, discover, key, takeover, claim, rememberRoutes, minRedialMs, maxRedialMs, maxEventBytes, maxCommandBytes, dropSlowLinks, awayEvents, lagEvents, ioUring, ...unknown }: BackendOptions): {
    gateways: string[];
    discover: Directory | undefined;
    key: string | undefined;
    takeover: boolean;
    claim: {
        authority: bigint;
        epoch: bigint;
    } | undefined;
    rememberRoutes: boolean;
    minRedialMs: number;
    maxRedialMs: number;
    maxEventBytes: number;
    maxCommandBytes: number;
    dropSlowLinks: boolean;
    awayEvents: boolean;
    lagEvents: boolean;
    ioUring: boolean;
};
/**
 * Throws for an unknown option, since a misspelt one would otherwise silently leave its default in force.
 *
 * @param {string} owner
 * @param {object} unknown
 */
export declare function refuseUnknown(owner: string, unknown: object): void;
