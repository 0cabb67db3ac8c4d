/** The reasons that Fangate defines. Those from 1000 to 2999 are the game's own. */
declare const Reason: Readonly<{
    /** The peer chose to leave. */
    NORMAL: 1;
    /** The bytes were not the Fangate protocol. */
    PROTOCOL_ERROR: 2;
    /** The gateway does not speak this protocol version. */
    UNSUPPORTED_VERSION: 3;
    /** The gateway does not have the key that the peer used. */
    UNKNOWN_KEY: 4;
    /** The handshake message did not authenticate. */
    HANDSHAKE_FAILED: 5;
    /** The token is malformed, wrongly signed or not meant for this gateway. */
    BAD_TOKEN: 6;
    /** A frame was longer than the limit. */
    FRAME_TOO_LARGE: 7;
    /** A backend or an operator removed the client. */
    KICKED: 8;
    /** A newer login of this user, or a takeover of this name, took its place. */
    REPLACED: 9;
    /** The link key may not use this backend name. */
    NAME_NOT_ALLOWED: 10;
    /** A join would have put the client over its channel limit. */
    TOO_MANY_CHANNELS: 11;
    /** The route moved to another backend. */
    TRANSFERRED: 12;
    /** The target refused the transfer. */
    TRANSFER_REFUSED: 13;
    /** The connection ended without a close frame. */
    CONNECTION_LOST: 100;
    /** A record was altered, replayed or reordered. */
    BAD_RECORD: 101;
    /** The login was not finished in time. */
    HANDSHAKE_TIMEOUT: 102;
    /** Nothing arrived in time, not even a heartbeat. */
    IDLE_TIMEOUT: 103;
    /** The peer read too slowly and its backlog filled. */
    TOO_SLOW: 104;
    /** The peer sent or connected too often. */
    RATE_LIMITED: 105;
    /** The token has expired or is not valid yet; fetch a fresh one. */
    TOKEN_EXPIRED: 106;
    /** The gateway is at its limit of clients, links or handshakes. */
    GATEWAY_FULL: 107;
    /** This address is at its limit of connections. */
    TOO_MANY_CONNECTIONS: 108;
    /** The gateway's memory budget ran out, and this client held the most. */
    OUT_OF_MEMORY: 109;
    /** The peer is draining or stopping. */
    GOING_AWAY: 110;
    /** The gateway is changing to a new binary. */
    RESTARTING: 111;
    /** Another link has this backend name. */
    NAME_IN_USE: 112;
    /** The link between gateway and backend ended. */
    LINK_LOST: 113;
    /** The backend did not read this client's messages in time. */
    STALLED: 114;
    /** No backend of that name is linked. */
    BACKEND_ABSENT: 115;
    /** The target did not answer the transfer in time. */
    TRANSFER_TIMEOUT: 116;
    /** An earlier transfer of this route is not decided yet. */
    TRANSFER_IN_PROGRESS: 117;
    /** The session has ended or is on another gateway, or its ticket is out of date. */
    SESSION_UNKNOWN: 118;
    /** The session cannot go on from the position that the client gave. */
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
    /** One of {@link Reason}, or one of the game's own reasons. */
    reason: number;
    /** A description for people to read. A backend may have written it, so show it as plain text, never as HTML. */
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
/** Why a message was not sent. None of these errors affects the connection. */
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
     * The login succeeded. After a reconnection, discard what backends sent before.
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
     * The client has ended. No event follows.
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
     * The gateway that has the session.
     */
    url: string;
    others: string[];
    dial: (url: string) => WebSocket;
};
/** A player's connection to a gateway. */
declare class Client {
    #private;
    /**
     * Starts to connect. No event is emitted before the calling code has had its turn to add listeners.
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
     * The round-trip time to the gateway. It is `undefined` before the first sample, and if the session cannot resume.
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
    /**
     * Closes the client, which never reconnects afterwards. The `closed` event follows at once, and queued messages have
     * 10 s to be delivered.
     */
    close(): void;
}
export { Client, ClosedError, Reason, SendError, reasonName };
