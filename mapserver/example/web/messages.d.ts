// Generated from the game's Rust types by its `types` subcommand. Change those, and not this file.
/* eslint-disable */

export type Request =
  | { type: "pick_up"; value: number }
  | { type: "drink"; value: string }
  | { type: "prices" }
  | { type: "buy"; value: string }
  | { type: "sell"; value: string }
  | { type: "offer"; value: { to: string; give: globalThis.Map<string, bigint>; want: globalThis.Map<string, bigint> } }
  | { type: "accept"; value: Offer }
  | { type: "invite"; value: string }
  | { type: "join"; value: string }
  | { type: "leave_party" }
  | { type: "mail"; value: { to: string; text: string; goods: globalThis.Map<string, bigint> } }
  | { type: "found_guild"; value: string }
  | { type: "invite_to_guild"; value: string }
  | { type: "join_guild"; value: string }
  | { type: "leave_guild" }
  | { type: "expel"; value: string }
  | { type: "guild_say"; value: string }
  | { type: "deposit"; value: globalThis.Map<string, bigint> }
  | { type: "withdraw"; value: globalThis.Map<string, bigint> }
  | { type: "befriend"; value: string }
  | { type: "unfriend"; value: string }
  | { type: "auction"; value: { item: string; count: bigint; price: bigint } }
  | { type: "browse"; value: bigint }
  | { type: "buy_lot"; value: { lot: bigint; price: bigint } }
  | { type: "ranks" }
  | { type: "inspect"; value: string };

export type Offer = { from: string; give: globalThis.Map<string, bigint>; want: globalThis.Map<string, bigint> };

export type Notice =
  | { type: "hero"; value: Hero }
  | { type: "prices"; value: globalThis.Map<string, bigint> }
  | { type: "offered"; value: Offer }
  | { type: "traded" }
  | { type: "trade_failed"; value: string }
  | { type: "invited"; value: string }
  | { type: "party"; value: string[] }
  | { type: "parcel"; value: Parcel }
  | { type: "parcel_returned"; value: Parcel }
  | { type: "guild_invitation"; value: string }
  | { type: "guild"; value: { name: string; members: string[]; bank: globalThis.Map<string, bigint> } }
  | { type: "guild_chat"; value: { from: string; text: string } }
  | { type: "friend"; value: { name: string; place?: string | undefined } }
  | { type: "listed"; value: Lot }
  | { type: "lots"; value: Lot[] }
  | { type: "top"; value: RankLine[] }
  | { type: "own_rank"; value: bigint | undefined }
  | { type: "profile"; value: { name: string; level: number } }
  | { type: "failed"; value: Failure }
  | { type: "$unknown" };

export type Hero = { experience: number; inventory: globalThis.Map<string, bigint>; guild?: string | undefined; friends: globalThis.Map<string, string> };

export type Parcel = { from: string; text: string; goods: globalThis.Map<string, bigint> };

export type Lot = { number: bigint; item: string; count: bigint; price: bigint };

export type RankLine = { rank: bigint; name?: string | undefined; experience: bigint };

export type Failure =
  | "no_such_character"
  | "bad_name"
  | "not_enough"
  | "not_allowed"
  | "full"
  | "try_later"
  | "$unknown";

export type $ClientMessage = Request;
export type $ServerMessage = Notice;

/** What `connect` needs of Fangate's `Client`. `send` must copy the payload. */
export interface $Client {
  send(route: string, kind: number, payload: globalThis.Uint8Array): void;
  on(name: "message", listener: (event: { kind: number; payload: globalThis.Uint8Array }) => void): () => void;
}

export interface $Options {
  /** The map's route, which is `world` by default. */
  route?: string;
  /** Hears of a payload that does not decode. Without it, the error is reported as uncaught. */
  onError?: (error: unknown) => void;
}

export interface $Connection {
  /** Throws a `SendError` as the client's `send` does, or a `TypeError` that names a wrong value's place. */
  send(message: $ClientMessage): void;
  /** Stops listening. */
  disconnect(): void;
}

export declare const CLIENT_KIND: number;
export declare const SERVER_KIND: number;
/** Gives the payload of a message to the rules. Throws a `TypeError` that names a wrong value's place. */
export declare function encode(message: $ClientMessage): globalThis.Uint8Array;
/** Reads a payload from the rules. Throws a `RangeError` if it is no message of theirs. */
export declare function decode(payload: globalThis.Uint8Array): $ServerMessage;
/** Gives each message from the rules to `onMessage`, and returns the means to send to them. */
export declare function connect(client: $Client, onMessage: (message: $ServerMessage) => void, options?: $Options): $Connection;
