import { EventEmitter } from "node:events";
import { Batch } from "./batch.js";
import { BackendError } from "./errors.js";
import type { BackendEvent, EventsByType } from "./events.js";
import type { BackendOptions } from "./options.js";
export type Emitted = {
    [Type in keyof EventsByType]: [event: EventsByType[Type]];
} & {
    error: [error: BackendError];
};
/**
 * A named service behind any number of gateways. Its links run on a thread of their own, so they stay up while the
 * event loop is busy. A backend keeps the process running until `shutdown`.
 *
 * Take its events in only one of three ways: with listeners, with `for await`, or with `events()` in each tick. Events
 * stay queued until you take them.
 *
 * @extends {EventEmitter<Emitted>}
 */
export declare class Backend extends EventEmitter<Emitted> {
    #private;
    /**
     * Starts dialling, and does not wait for any gateway.
     *
     * @param {string} name What tokens route to.
     * @param {BackendOptions} options
     */
    constructor(name: string, options: BackendOptions);
    /**
     * A batch that the backend flushes for you, once the running code has returned to Node. If that flush fails, the
     * backend emits `error`. Every other flush sends this batch first, which keeps commands in order.
     */
    get batch(): Batch;
    /**
     * The numbers of the links that are up.
     *
     * @returns {number[]}
     */
    get links(): number[];
    /** @returns {boolean} */
    get usesIoUring(): boolean;
    /**
     * Empties `batch` at once, and resolves when its commands are queued for the links. While a link's queue is full, the
     * promise waits, and no events reach listeners or `for await`.
     *
     * @param {Batch} [batch]
     * @returns {Promise<void>}
     */
    flush(batch?: Batch): Promise<void>;
    /**
     * Flushes for code that cannot await. While an earlier flush is waiting, it returns false and leaves the batch as it
     * was.
     *
     * @param {Batch} batch
     */
    tryFlush(batch: Batch): boolean;
    /**
     * Asks for a named channel's members. They arrive as `members` events with the id that this call returns.
     *
     * @param {string} channel
     * @returns {number}
     */
    listMembers(channel: string): number;
    /**
     * Like `listMembers`, and then reports each later change as `memberJoined` or `memberLeft`, until `unwatch`.
     *
     * @param {string} channel
     * @returns {number}
     */
    watch(channel: string): number;
    /**
     * Ends a watch or a list. Its events that are already queued are still delivered.
     *
     * @param {number} id
     */
    unwatch(id: number): void;
    /**
     * Yields the events that have arrived so far. The generator ends even if more keep arriving, which suits a tick.
     *
     * @returns {Generator<BackendEvent, void>}
     */
    events(): Generator<BackendEvent, void>;
    /**
     * Yields every event, until `shutdown`. Leaving the loop loses no event: a later loop continues from there.
     *
     * @returns {AsyncGenerator<BackendEvent, void>}
     */
    [Symbol.asyncIterator](): AsyncGenerator<BackendEvent, void>;
    /**
     * Stops calling listeners. Events are queued, and beyond `maxEventBytes` the gateways apply backpressure to their
     * clients.
     */
    pause(): void;
    /** Ends a `pause`. */
    resume(): void;
    /**
     * Removes listeners, as on any `EventEmitter`. Events then stay queued for the next listener or loop.
     *
     * @param {[type?: keyof Emitted]} type
     */
    removeAllListeners(...type: [type?: keyof Emitted]): this;
    /**
     * Resolves once at least `count` links are up. Events stay in the queue meanwhile.
     *
     * @param {number} [count]
     * @param {{ timeoutMs?: number }} [options] After the timeout, 10 s by default, it fails with the last dial's cause.
     * @returns {Promise<void>}
     */
    waitForLinks(count?: number, { timeoutMs }?: {
        timeoutMs?: number;
    }): Promise<void>;
    /**
     * Replaces the list of gateways. Links to those that stay are untouched.
     *
     * @param {string[]} gateways
     */
    setGateways(gateways: string[]): void;
    /**
     * Changes the key for later dials. Links that are up stay up.
     *
     * @param {string | Buffer} key
     */
    setKey(key: string | Buffer): void;
    /**
     * Sends what was flushed, closes every link and drops the events that are left. A transferred client whose
     * `attached` you have not seen goes back to its source.
     *
     * @param {{ timeoutMs?: number }} [options] The default is 1 s.
     * @returns {Promise<boolean>} Whether every gateway took all in time, and each such client went back.
     */
    shutdown({ timeoutMs }?: {
        timeoutMs?: number;
    }): Promise<boolean>;
    /** Shuts the backend down at the end of an `await using` scope. */
    [Symbol.asyncDispose](): Promise<void>;
}
