// A private channel that sends changes of membership only when a publish needs them.
import { writerOf } from "./batch.js";
import { Command } from "./commands.js";
import { checkHandle, checkU64 } from "./values.js";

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
export class LazyChannel {
  #number;
  /** @type {Set<Handle>} */
  #members = new Set();
  /**
   * The handles that were added or deleted since the last sync.
   *
   * @type {Set<Handle>}
   */
  #changed = new Set();

  /** @param {number | bigint} number Yours to choose. No two open channels may share one. */
  constructor(number) {
    this.#number = checkU64("a lazy channel's number", number);
  }

  /** The number that the channel was created with. */
  get number() {
    return this.#number;
  }

  /** The number of members. */
  get size() {
    return this.#members.size;
  }

  /** Whether every change has been written to a batch. */
  get isSynced() {
    return this.#changed.size === 0;
  }

  /**
   * Adds a member. Returns false if `handle` was a member already.
   *
   * @param {Handle} handle
   */
  add(handle) {
    if (this.#members.has(checkHandle(handle))) return false;
    this.#members.add(handle);
    this.#noteChange(handle);
    return true;
  }

  /**
   * Removes a member. Returns false if `handle` was not a member.
   *
   * @param {Handle} handle
   */
  delete(handle) {
    if (!this.#members.delete(handle)) return false;
    this.#noteChange(handle);
    return true;
  }

  /** @param {Handle} handle */
  has(handle) {
    return this.#members.has(handle);
  }

  /** @returns {IterableIterator<Handle>} */
  [Symbol.iterator]() {
    return this.#members.values();
  }

  /**
   * Sends to the members, leaving out `except`. If they have not changed, the cost does not depend on their number.
   *
   * @param {Batch} batch
   * @param {Message} message
   * @param {{ except?: Handle }} [options]
   */
  publish(batch, message, options) {
    this.sync(batch);
    const writer = writerOf(batch);
    writer.begin(Command.PUBLISH_LAZY).number(this.#number).optionalHandle(options?.except).message(message).end();
  }

  /**
   * Writes the pending changes of membership to `batch`, without publishing.
   *
   * @param {Batch} batch
   */
  sync(batch) {
    if (this.isSynced) return;
    const changed = [...this.#changed];
    const added = changed.filter((handle) => this.#members.has(handle));
    const deleted = changed.filter((handle) => !this.#members.has(handle));
    writerOf(batch).begin(Command.SYNC_LAZY).number(this.#number).handles(added).handles(deleted).end();
    this.#changed.clear();
  }

  /**
   * Removes every member, here and on the gateways. The channel can be used again.
   *
   * @param {Batch} batch
   */
  close(batch) {
    writerOf(batch).begin(Command.CLOSE_LAZY).number(this.#number).end();
    this.#members.clear();
    this.#changed.clear();
  }

  /**
   * A second change of one member undoes the first.
   *
   * @param {Handle} handle
   */
  #noteChange(handle) {
    if (!this.#changed.delete(handle)) this.#changed.add(handle);
  }
}
