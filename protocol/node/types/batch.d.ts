import { CommandWriter } from "./commands.js";
import type { Channel, Handle, Message } from "./values.js";
/**
 * Gives the package's other modules a batch's commands.
 *
 * @type {(batch: Batch) => CommandWriter}
 */
export declare let writerOf: (batch: Batch) => CommandWriter;
/**
 * Commands for the gateways, in order. Each copies its payload, so you may reuse a buffer at once.
 * A command with a bad argument throws, and leaves the batch as it was.
 */
export declare class Batch {
    #private;
    /** Whether the batch holds no command. */
    get isEmpty(): boolean;
    /**
     * Sends to one client.
     *
     * @param {Handle} to
     * @param {Message} message
     */
    send(to: Handle, message: Message): void;
    /**
     * Sends to several clients. The payload crosses each of their links once.
     *
     * @param {Iterable<Handle>} to
     * @param {Message} message
     */
    multicast(to: Iterable<Handle>, message: Message): void;
    /**
     * Sends to a channel's members on every gateway, leaving out `except`.
     *
     * @param {Channel} channel
     * @param {Message} message
     * @param {{ except?: Handle }} [options]
     */
    publish(channel: Channel, message: Message, options?: {
        except?: Handle;
    }): void;
    /**
     * Publishes to a named channel, and keeps the message under `key` for whoever joins later.
     *
     * @param {string} channel
     * @param {Message} message
     * @param {{ key: string, lifetimeMs: number }} options The lifetime is from 1 ms to 30 days.
     */
    keep(channel: string, message: Message, options: {
        key: string;
        lifetimeMs: number;
    }): void;
    /**
     * Drops a kept message. Clients are sent nothing.
     *
     * @param {string} channel
     * @param {string} key
     */
    forget(channel: string, key: string): void;
    /**
     * Makes the gateways send at once every message that they hold for these clients because of its `waitMs`.
     *
     * @param {Iterable<Handle>} clients
     */
    hurry(clients: Iterable<Handle>): void;
    /**
     * Adds clients to a channel. A membership ends when its client is detached.
     *
     * @param {Channel} channel
     * @param {Iterable<Handle>} members
     */
    join(channel: Channel, members: Iterable<Handle>): void;
    /**
     * Removes clients from a channel.
     *
     * @param {Channel} channel
     * @param {Iterable<Handle>} members
     */
    leave(channel: Channel, members: Iterable<Handle>): void;
    /**
     * Removes every member from a channel, on every gateway.
     *
     * @param {Channel} channel
     */
    closeChannel(channel: Channel): void;
    /**
     * Closes a client's connection. The client is shown the first 255 bytes of `detail`.
     *
     * @param {Handle} client
     * @param {number} [reason] `Reason.KICKED`, `Reason.REPLACED` or a `customReason`.
     * @param {string} [detail]
     */
    kick(client: Handle, reason?: number, detail?: string): void;
    /**
     * Like `kick`, for a user on any gateway, attached to this backend or not.
     *
     * @param {string} user
     * @param {number} [reason]
     * @param {string} [detail]
     */
    kickUser(user: string, reason?: number, detail?: string): void;
    /**
     * Asks to move a client's route to another backend. Freeze the character first, so that `state` stays current. The
     * outcome arrives as `detached` or `transferFailed`.
     *
     * @param {Handle} client
     * @param {string} address `backend` or `backend/instance`.
     * @param {Uint8Array | string} [state] For the target.
     */
    transfer(client: Handle, address: string, state?: Uint8Array | string): void;
    /**
     * Accepts an offered transfer. The client belongs to this backend only once `attached` arrives.
     *
     * @param {Handle} client
     */
    acceptTransfer(client: Handle): void;
    /**
     * Refuses an offered transfer. The source backend receives the first 255 bytes of `detail`.
     *
     * @param {Handle} client
     * @param {string} [detail]
     */
    refuseTransfer(client: Handle, detail?: string): void;
    /**
     * Moves all of `other`'s commands to the end of this batch.
     *
     * @param {Batch} other
     */
    append(other: Batch): void;
    /** Drops every command and keeps the capacity. */
    clear(): void;
}
