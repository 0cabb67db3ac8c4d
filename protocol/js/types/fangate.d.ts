/** The reasons that Fangate defines. Those from 1000 to 2999 are the game's own. */
declare const Reason: Readonly<{
    NORMAL: 1;
    PROTOCOL_ERROR: 2;
    UNSUPPORTED_VERSION: 3;
    UNKNOWN_KEY: 4;
    HANDSHAKE_FAILED: 5;
    BAD_TOKEN: 6;
    FRAME_TOO_LARGE: 7;
    KICKED: 8;
    REPLACED: 9;
    NAME_NOT_ALLOWED: 10;
    TOO_MANY_CHANNELS: 11;
    TRANSFERRED: 12;
    TRANSFER_REFUSED: 13;
    CONNECTION_LOST: 100;
    BAD_RECORD: 101;
    HANDSHAKE_TIMEOUT: 102;
    IDLE_TIMEOUT: 103;
    TOO_SLOW: 104;
    RATE_LIMITED: 105;
    TOKEN_EXPIRED: 106;
    GATEWAY_FULL: 107;
    TOO_MANY_CONNECTIONS: 108;
    OUT_OF_MEMORY: 109;
    GOING_AWAY: 110;
    RESTARTING: 111;
    NAME_IN_USE: 112;
    LINK_LOST: 113;
    STALLED: 114;
    BACKEND_ABSENT: 115;
    TRANSFER_TIMEOUT: 116;
    TRANSFER_IN_PROGRESS: 117;
    SESSION_UNKNOWN: 118;
    BAD_POSITION: 119;
}>;
/**
 * A reason's short name, such as `too_slow`.
 * @param {number} reason
 * @returns {string}
 */
declare function reasonName(reason: number): string;
/** Why a connection ended, or could not be made. */
declare class ClosedError extends Error {
    /** One of {@link Reason}, or the game's own. */
    reason: number;
    /** Words for people. They may be a backend's, so show them as text. */
    detail: string;
    /** The least time to wait before connecting again. */
    retryAfterMs: number;
    /** Whether connecting again, later and with a fresh token, may succeed. */
    shouldRetry: boolean;
    /**
     * @param {number} reason
     * @param {string} [detail]
     * @param {number} [retryAfterMs]
     */
    constructor(reason: number, detail?: string, retryAfterMs?: number);
}
/** Why a message was not sent. The connection is none the worse for it. */
declare class SendError extends Error {
    code: "full" | "not_connected" | "route_down" | "too_large" | "unknown_route";
    /**
     * @param {"not_connected" | "unknown_route" | "route_down" | "too_large" | "full"} code
     * @param {string} message
     */
    constructor(code: "not_connected" | "unknown_route" | "route_down" | "too_large" | "full", message: string);
}
export type Welcome = {
    /**
     * The token's `sub`.
     */
    user: string;
    /**
     * The routes that the client may send on.
     */
    routes: {
        name: string;
        up: boolean;
    }[];
    /**
     * The longest payload that the gateway accepts.
     */
    maxPayloadBytes: number;
};
export type Events = {
    /**
     * The login succeeded. After a reconnection, forget what backends said before.
     */
    connected: Welcome;
    /**
     * A backend's message. The payload is yours to keep.
     */
    message: {
        kind: number;
        payload: Uint8Array;
    };
    /**
     * The route's backend has the client again, as a new attachment.
     */
    routeUp: {
        route: string;
    };
    /**
     * The route lost its backend. The others go on.
     */
    routeDown: {
        route: string;
        reason: number;
    };
    /**
     * The route moved to another backend at this point among the messages.
     */
    transferred: {
        route: string;
    };
    /**
     * The gateway will close at the deadline.
     */
    goAway: {
        deadlineMs: number;
        retryAfterMs: number;
    };
    /**
     * The connection failed, and the session tries to resume. Sends still work.
     */
    interrupted: {
        cause: ClosedError;
    };
    /**
     * The session goes on. Nothing was lost in either direction.
     */
    resumed: {};
    /**
     * The client will try again by itself.
     */
    reconnecting: {
        cause: ClosedError;
        delayMs: number;
    };
    /**
     * The end. No event follows.
     */
    closed: ClosedError;
};
export type Options = {
    /**
     * A string is good for one login. A function is called
     * before each login and turns reconnection on. If it throws or gives text that is no JWT, that attempt fails.
     */
    token: string | (() => string | Promise<string>);
    /**
     * How long an attempt waits for the token function. The default is 15,000.
     */
    tokenTimeoutMs?: number;
    /**
     * For a runtime without a global one, such
     * as Node 20: the class from the package `ws`.
     */
    WebSocket?: new (url: string, protocol: string) => object;
    /**
     * The first delay before a reconnection. It doubles, up to half of it is taken
     * off at random, and any delay that the gateway asked for is added. The default is 500. The delay starts
     * again from here once the client has stayed logged in for 30 s, or for `maxBackoffMs` if that is less.
     */
    minBackoffMs?: number;
    /**
     * Where the doubling stops. The default is 30,000.
     */
    maxBackoffMs?: number;
    /**
     * How many attempts in a row may fail. By default there is no limit.
     */
    maxAttempts?: number;
    /**
     * How many unsent bytes make `send` fail as `full`. The default is 1 MiB.
     */
    maxSendBytes?: number;
    /**
     * Whether the session outlives a lost connection where the gateway allows, so that
     * nothing is lost. It is on by default.
     */
    resume?: boolean;
};
export type Gateways = {
    /**
     * The one that has the session.
     */
    url: string;
    others: string[];
    dial: (url: string) => WebSocket;
};
/** A player's connection to a gateway. */
declare class Client {
    #private;
    /**
     * Starts to connect. No event comes before the calling code has had its turn to add listeners.
     * @param {string | string[]} url `wss://host:port`, or several, which are tried in turn.
     * @param {Options} options
     */
    constructor(url: string | string[], options: Options);
    /**
     * The user and the routes as they are now, or `undefined` unless logged in.
     * @returns {Welcome | undefined}
     */
    get welcome(): Welcome | undefined;
    /**
     * The time to the gateway and back. It is `undefined` before the first sample, and if the session cannot resume.
     * @returns {number | undefined}
     */
    get roundTripMs(): number | undefined;
    /**
     * Adds a listener, and returns the function that removes it.
     * @template {keyof Events} Name
     * @param {Name} name
     * @param {(event: Events[Name]) => void} listener
     * @returns {() => void}
     */
    on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => void): () => void;
    /**
     * Waits until the client is logged in, or fails with the {@link ClosedError} that ended it.
     * Add listeners first: messages may arrive together with the login.
     * @returns {Promise<Welcome>}
     */
    ready(): Promise<Welcome>;
    /**
     * Queues a message for the backend on `route`, or throws a {@link SendError}.
     * @param {string} route
     * @param {number} kind The game's number for this kind of message, of at most 32 bits.
     * @param {string | ArrayBuffer | ArrayBufferView} [payload] A string is sent as UTF-8.
     */
    send(route: string, kind: number, payload?: string | ArrayBuffer | ArrayBufferView): void;
    /** Leaves for good. The `closed` event follows at once, and what is queued has 10 s to be delivered. */
    close(): void;
}
export { Client, ClosedError, Reason, SendError, reasonName };
