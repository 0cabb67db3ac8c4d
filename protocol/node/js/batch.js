// Commands for the gateways.
import { inspect } from "node:util";

import { Command, CommandWriter } from "./commands.js";
import { Reason } from "./reasons.js";

/** @import { Channel, Handle, Message } from "./values.js" */

const MAX_LIFETIME_MS = 30 * 24 * 3600 * 1000;

/**
 * Gives the package's other modules a batch's commands.
 *
 * @type {(batch: Batch) => CommandWriter}
 */
export let writerOf;

/**
 * Commands for the gateways, in order. Each copies its payload, so you may reuse a buffer at once.
 * A command with a bad argument throws, and leaves the batch as it was.
 */
export class Batch {
  #writer = new CommandWriter();

  static {
    writerOf = (batch) => batch.#writer;
  }

  /** Whether the batch holds no command. */
  get isEmpty() {
    return this.#writer.length === 0;
  }

  /**
   * Sends to one client.
   *
   * @param {Handle} to
   * @param {Message} message
   */
  send(to, message) {
    this.#writer.begin(Command.SEND).handle(to).message(message).end();
  }

  /**
   * Sends to several clients. The payload crosses each of their links once.
   *
   * @param {Iterable<Handle>} to
   * @param {Message} message
   */
  multicast(to, message) {
    const handles = [...to];
    this.#writer.begin(Command.MULTICAST).handles(handles).message(message).end();
  }

  /**
   * Sends to a channel's members on every gateway, leaving out `except`.
   *
   * @param {Channel} channel
   * @param {Message} message
   * @param {{ except?: Handle }} [options]
   */
  publish(channel, message, options) {
    this.#writer.begin(Command.PUBLISH).channel(channel).optionalHandle(options?.except).message(message).end();
  }

  /**
   * Publishes to a named channel, and keeps the message under `key` for whoever joins later.
   *
   * @param {string} channel
   * @param {Message} message
   * @param {{ key: string, lifetimeMs: number }} options The lifetime is from 1 ms to 30 days.
   */
  keep(channel, message, options) {
    if (!options) throw new TypeError("keep needs a third argument, { key, lifetimeMs }");
    const { key, lifetimeMs } = options;
    if (!(typeof lifetimeMs === "number" && lifetimeMs >= 1 && lifetimeMs <= MAX_LIFETIME_MS)) {
      throw new RangeError(`lifetimeMs must be from 1 to ${MAX_LIFETIME_MS} (30 days), not ${inspect(lifetimeMs)}`);
    }
    const lifetime = Math.ceil(lifetimeMs);
    this.#writer.begin(Command.KEEP).text("channel", channel).text("key", key).number(lifetime).message(message).end();
  }

  /**
   * Drops a kept message. Clients are sent nothing.
   *
   * @param {string} channel
   * @param {string} key
   */
  forget(channel, key) {
    this.#writer.begin(Command.FORGET).text("channel", channel).text("key", key).end();
  }

  /**
   * Makes the gateways send at once every message that they hold for these clients because of its `waitMs`.
   *
   * @param {Iterable<Handle>} clients
   */
  hurry(clients) {
    const handles = [...clients];
    this.#writer.begin(Command.HURRY).handles(handles).end();
  }

  /**
   * Adds clients to a channel. A membership ends when its client is detached.
   *
   * @param {Channel} channel
   * @param {Iterable<Handle>} members
   */
  join(channel, members) {
    const handles = [...members];
    this.#writer.begin(Command.JOIN).channel(channel).handles(handles).end();
  }

  /**
   * Removes clients from a channel.
   *
   * @param {Channel} channel
   * @param {Iterable<Handle>} members
   */
  leave(channel, members) {
    const handles = [...members];
    this.#writer.begin(Command.LEAVE).channel(channel).handles(handles).end();
  }

  /**
   * Removes every member from a channel, on every gateway.
   *
   * @param {Channel} channel
   */
  closeChannel(channel) {
    this.#writer.begin(Command.CLOSE_CHANNEL).channel(channel).end();
  }

  /**
   * Closes a client's connection. The client is shown the first 255 bytes of `detail`.
   *
   * @param {Handle} client
   * @param {number} [reason] `Reason.KICKED`, `Reason.REPLACED` or a `customReason`.
   * @param {string} [detail]
   */
  kick(client, reason = Reason.KICKED, detail = "") {
    this.#writer.begin(Command.KICK).handle(client).reason(reason).text("detail", detail).end();
  }

  /**
   * Like `kick`, for a user on any gateway, attached to this backend or not.
   *
   * @param {string} user
   * @param {number} [reason]
   * @param {string} [detail]
   */
  kickUser(user, reason = Reason.KICKED, detail = "") {
    this.#writer.begin(Command.KICK_USER).text("user", user).reason(reason).text("detail", detail).end();
  }

  /**
   * Asks to move a client's route to another backend. Freeze the character first, so that `state` stays current. The
   * outcome arrives as `detached` or `transferFailed`.
   *
   * @param {Handle} client
   * @param {string} address `backend` or `backend/instance`.
   * @param {Uint8Array | string} [state] For the target.
   */
  transfer(client, address, state = "") {
    this.#writer.begin(Command.TRANSFER).handle(client).text("address", address).bytes("state", state).end();
  }

  /**
   * Accepts an offered transfer. The client belongs to this backend only once `attached` arrives.
   *
   * @param {Handle} client
   */
  acceptTransfer(client) {
    this.#writer.begin(Command.ACCEPT_TRANSFER).handle(client).end();
  }

  /**
   * Refuses an offered transfer. The source backend receives the first 255 bytes of `detail`.
   *
   * @param {Handle} client
   * @param {string} [detail]
   */
  refuseTransfer(client, detail = "") {
    this.#writer.begin(Command.REFUSE_TRANSFER).handle(client).text("detail", detail).end();
  }

  /**
   * Moves all of `other`'s commands to the end of this batch.
   *
   * @param {Batch} other
   */
  append(other) {
    if (other === this || other.isEmpty) return;
    this.#writer.append(other.#writer.written());
    other.clear();
  }

  /** Drops every command and keeps the capacity. */
  clear() {
    this.#writer.length = 0;
  }
}
