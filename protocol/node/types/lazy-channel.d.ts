import type { Batch } from "./batch.js";
import type { Handle, Message } from "./values.js";
/** @import { Batch } from "./batch.js" */
/** @import { Handle, Message } from "./values.js" */
/**
 * A private channel for members that change often, such as the players who see a creature.
 *
 * `add` and `delete` send nothing. `publish` first sends each gateway the changes since the last sync, and then uses
 * only the links that have members. The channel assumes that the gateways receive whatever it writes to a batch, so
 * flush those batches to one backend, in the order in which they were written. `close` the channel before you discard
 * it or use its number again.
 */
export declare class LazyChannel {
    #private;
    /** @param {number | bigint} number Yours to choose. No two open channels may share one. */
    constructor(number: number | bigint);
    /** The number that the channel was created with. */
    get number(): number | bigint;
    /** The number of members. */
    get size(): number;
    /** Whether every change has been written to a batch. */
    get isSynced(): boolean;
    /**
     * Adds a member. Returns false if `handle` was a member already.
     *
     * @param {Handle} handle
     */
    add(handle: Handle): boolean;
    /**
     * Removes a member. Returns false if `handle` was not a member.
     *
     * @param {Handle} handle
     */
    delete(handle: Handle): boolean;
    /** @param {Handle} handle */
    has(handle: Handle): boolean;
    /** @returns {IterableIterator<Handle>} */
    [Symbol.iterator](): IterableIterator<Handle>;
    /**
     * Sends to the members, leaving out `except`. If they have not changed, the cost does not depend on their number.
     *
     * @param {Batch} batch
     * @param {Message} message
     * @param {{ except?: Handle }} [options]
     */
    publish(batch: Batch, message: Message, options?: {
        except?: Handle;
    }): void;
    /**
     * Writes the pending changes of membership to `batch`, without publishing.
     *
     * @param {Batch} batch
     */
    sync(batch: Batch): void;
    /**
     * Removes every member, here and on the gateways. The channel can be used again.
     *
     * @param {Batch} batch
     */
    close(batch: Batch): void;
}
