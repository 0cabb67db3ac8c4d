export type Handle = bigint;
export type Channel = string | number | bigint;
export type Message = {
    /**
     * The game's number for this kind of message. Below 128 it costs one byte.
     */
    kind: number;
    /**
     * A string is sent as UTF-8.
     */
    payload: Uint8Array | string;
    /**
     * What may happen to it when a client falls behind.
     * The default is `reliable`.
     */
    delivery?: "reliable" | "droppable" | "latest";
    /**
     * Needed with `latest`: in a backlog, a newer message with this key replaces it.
     */
    latestKey?: number | bigint;
    /**
     * Lets a gateway keep it this long, up to 255 ms, so that it shares a packet with later ones.
     */
    waitMs?: number;
};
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
export declare const MAX_U16: number;
export declare const MAX_U32: number;
/**
 * The link that a client is behind, as `linkUp` numbers it.
 *
 * @param {Handle} handle
 */
export declare function linkOf(handle: Handle): number;
/**
 * A reason's short name, such as `link_lost`.
 *
 * @param {number} reason
 * @returns {string}
 */
export declare function reasonName(reason: number): string;
/**
 * One of the game's own reasons for a kick.
 *
 * @param {number} number From 0 to 999.
 * @param {{ retry?: boolean }} [options] With `retry`, the client's SDK connects again.
 */
export declare function customReason(number: number, { retry }?: {
    retry?: boolean;
}): number;
/**
 * @param {string} name
 * @param {number} value
 * @param {number} max
 */
export declare function checkInteger(name: string, value: number, max: number): number;
/**
 * @template {number | bigint} T
 * @param {string} name
 * @param {T} value
 */
export declare function checkU64<T extends number | bigint>(name: string, value: T): T;
/** @param {Handle} handle */
export declare function checkHandle(handle: Handle): bigint;
/**
 * A duration, rounded up to whole milliseconds.
 *
 * @param {string} name
 * @param {number} value
 * @param {number} max
 */
export declare function checkMilliseconds(name: string, value: number, max: number): number;
