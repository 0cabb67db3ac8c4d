import type { Handle } from "./values.js";
export type Attachment = {
    /**
     * Identifies the client in commands and later events.
     */
    handle: Handle;
    /**
     * How it came. `reattach` means that its route had been down.
     */
    cause: "login" | "transfer" | "reattach";
    /**
     * The token's `sub`.
     */
    user: string;
    /**
     * The name of the route that leads here.
     */
    route: string;
    /**
     * What follows the `/` in the route's address. Empty if there is none.
     */
    instance: string;
    /**
     * Where it connects from, as `ip:port`.
     */
    address: string;
    /**
     * The token's `data` claim as JSON. Empty if there is none.
     */
    data: string;
    /**
     * The source's state in a transfer. Empty if there is none.
     */
    state: Buffer;
    /**
     * When it logged in, in milliseconds since 1970 by its gateway's clock.
     */
    loginTimeMs: number;
    /**
     * In a transfer, the address that it comes from. Otherwise empty.
     */
    source: string;
};
export type Member = {
    /**
     * The token's `sub`.
     */
    user: string;
    /**
     * The token's `data` claim as JSON. Empty if there is none.
     */
    data: string;
};
export type EventFields = {
    /**
     * A client sent a message. The payload shares
     * memory with up to 64 KiB of other events, so copy what you keep for long.
     */
    message: {
        handle: Handle;
        kind: number;
        payload: Buffer;
    };
    /**
     * A client was attached.
     */
    attached: Attachment;
    /**
     * A client has gone. With the origin
     * `sdk`, a transfer that was under way may have happened.
     */
    detached: {
        handle: Handle;
        reason: number;
        origin: "gateway" | "sdk";
    };
    /**
     * Answer with `acceptTransfer` or `refuseTransfer`.
     */
    transferOffered: Attachment;
    /**
     * An offered transfer was cancelled.
     */
    transferCancelled: {
        handle: Handle;
    };
    /**
     * The client stays attached.
     */
    transferFailed: {
        handle: Handle;
        reason: number;
        detail: string;
    };
    /**
     * A gateway has accepted this backend.
     */
    linkUp: {
        link: number;
        gateway: string;
    };
    /**
     * A gateway is draining. Its link works until the deadline.
     */
    goAway: {
        link: number;
        deadlineMs: number;
    };
    /**
     * A link has ended. Without `link`, a dial has failed.
     */
    linkDown: {
        link: number | undefined;
        gateway: string;
        reason: number;
        detail: string;
        retrying: boolean;
        notListening: boolean;
    };
    /**
     * A client has lost its connection, and may resume. `awayEvents` asks for this.
     */
    away: {
        handle: Handle;
    };
    /**
     * A client that was away has resumed.
     */
    back: {
        handle: Handle;
        silenceMs: number;
    };
    /**
     * A client is behind. This comes about
     * four times a second for as long as it is. `lagEvents` asks for it.
     */
    clientLag: {
        handle: Handle;
        delayMs: number;
        bytesPerSecond: number;
    };
    /**
     * A gateway is behind with the commands. It repeats likewise.
     */
    linkLag: {
        link: number;
        delayMs: number;
    };
    /**
     * A page of a list or a watch.
     */
    members: {
        id: number;
        channel: string;
        members: Member[];
        isLast: boolean;
    };
    /**
     * A user has joined a watched channel.
     */
    memberJoined: {
        id: number;
        channel: string;
        member: Member;
    };
    /**
     * A user has left a watched channel.
     */
    memberLeft: {
        id: number;
        channel: string;
        user: string;
    };
    /**
     * One gateway cannot serve
     * a list or a watch, which goes on with the others.
     */
    presenceFailed: {
        id: number;
        channel: string;
        link: number;
        detail: string;
    };
};
export type EventsByType = {
    [Type in keyof EventFields]: {
        type: Type;
    } & EventFields[Type];
};
export type BackendEvent = EventsByType[keyof EventFields];
export declare const EVENT_TYPES: (keyof EventFields)[];
/** Events that have crossed from the add-on together. Each becomes an object only when it is asked for. */
export declare class Chunk {
    #private;
    /** Whether this is the last chunk of the events that the add-on took from its queue together. */
    isLast: boolean;
    /** @param {Buffer} buffer */
    constructor(buffer: Buffer);
    get hasEvent(): boolean;
    /** @returns {BackendEvent} */
    nextEvent(): BackendEvent;
    /** Reads a varint: seven bits in each byte, the lowest first. */
    number(): number;
    boolean(): boolean;
    /** @returns {Buffer} */
    bytes(): Buffer;
    text(): string;
    /** @returns {Handle} */
    handle(): Handle;
}
