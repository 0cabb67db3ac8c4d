// A named service behind any number of gateways.
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { addon } from "./addon.js";
import { Batch, writerOf } from "./batch.js";
import { nativeOf } from "./directory.js";
import { BackendError, failingAs, shutDownError } from "./errors.js";
import { Chunk, EVENT_TYPES } from "./events.js";
import { FlushQueue } from "./flush-queue.js";
import { MAX_TIMER_MS, keepAlive } from "./keep-alive.js";
import { withDefaults } from "./options.js";
import { MAX_U32, checkInteger, checkMilliseconds } from "./values.js";

/** @import { BackendEvent, EventsByType } from "./events.js" */
/** @import { BackendOptions } from "./options.js" */

/** @typedef {{ [Type in keyof EventsByType]: [event: EventsByType[Type]] } & { error: [error: BackendError] }} Emitted */

/** How often `waitForLinks` and `shutdown` check whether their wait is over. */
const POLL_MS = 5;

/**
 * A named service behind any number of gateways. Its links run on a thread of their own, so they stay up while the
 * event loop is busy. A backend keeps the process running until `shutdown`.
 *
 * Take its events in only one of three ways: with listeners, with `for await`, or with `events()` in each tick. Events
 * stay queued until you take them.
 *
 * @extends {EventEmitter<Emitted>}
 */
export class Backend extends EventEmitter {
  #native;
  #flushes;
  #letExit;
  #batch = new Batch();
  /** @type {Chunk | undefined} */
  #chunk;
  #isPaused = false;
  #isEmitScheduled = false;
  #onNewListener = () => this.#scheduleEmit();
  /**
   * Each wakes a `for await` that has run out of events.
   *
   * @type {(() => void)[]}
   */
  #waitingLoops = [];
  /** @type {Promise<boolean> | undefined} */
  #shutdown;

  /**
   * Starts dialling, and does not wait for any gateway.
   *
   * @param {string} name What tokens route to.
   * @param {BackendOptions} options
   */
  constructor(name, options) {
    super();
    const { discover, ...settings } = withDefaults(options);
    const directory = discover && nativeOf(discover);
    const onEvents = () => this.#wakeReaders();
    const onRoom = () => this.#resumeFlushes();
    this.#native = failingAs(
      "setup",
      () => new addon.NativeBackend({ name, ...settings }, directory, onEvents, onRoom),
    );
    this.#flushes = new FlushQueue(this.#native, settings.maxCommandBytes);
    this.#letExit = keepAlive();
    writerOf(this.#batch).onFirstCommand = () => process.nextTick(() => this.#flushOwnBatch());
    this.#noticeNewListeners();
  }

  /**
   * A batch that the backend flushes for you, once the running code has returned to Node. If that flush fails, the
   * backend emits `error`. Every other flush sends this batch first, which keeps commands in order.
   */
  get batch() {
    return this.#batch;
  }

  /**
   * The numbers of the links that are up.
   *
   * @returns {number[]}
   */
  get links() {
    return this.#shutdown ? [] : this.#native.links();
  }

  /** @returns {boolean} */
  get usesIoUring() {
    return this.#running().usesIoUring();
  }

  /**
   * Empties `batch` at once, and resolves when its commands are queued for the links. While a link's queue is full, the
   * promise waits, and no events reach listeners or `for await`.
   *
   * @param {Batch} [batch]
   * @returns {Promise<void>}
   */
  async flush(batch = this.#batch) {
    this.#running();
    if (batch !== this.#batch) this.#flushOwnBatch();
    await this.#flushes.flush(batch);
  }

  /**
   * Flushes for code that cannot await. While an earlier flush is waiting, it returns false and leaves the batch as it
   * was.
   *
   * @param {Batch} batch
   */
  tryFlush(batch) {
    this.#running();
    this.#flushOwnBatch();
    if (this.#flushes.isWaiting) return false;
    this.#flushes.flush(batch)?.catch((error) => this.#report(error));
    return true;
  }

  /**
   * Asks for a named channel's members. They arrive as `members` events with the id that this call returns.
   *
   * @param {string} channel
   * @returns {number}
   */
  listMembers(channel) {
    const native = this.#running();
    this.#flushOwnBatch();
    return failingAs("rejected", () => native.listMembers(channel));
  }

  /**
   * Like `listMembers`, and then reports each later change as `memberJoined` or `memberLeft`, until `unwatch`.
   *
   * @param {string} channel
   * @returns {number}
   */
  watch(channel) {
    const native = this.#running();
    this.#flushOwnBatch();
    return failingAs("rejected", () => native.watch(channel));
  }

  /**
   * Ends a watch or a list. Its events that are already queued are still delivered.
   *
   * @param {number} id
   */
  unwatch(id) {
    if (!this.#shutdown) this.#native.unwatch(checkInteger("id", id, Number.MAX_SAFE_INTEGER));
  }

  /**
   * Yields the events that have arrived so far. The generator ends even if more keep arriving, which suits a tick.
   *
   * @returns {Generator<BackendEvent, void>}
   */
  *events() {
    this.#refuseListeners();
    for (let chunk = this.#unreadChunk(); chunk; chunk = chunk.isLast ? undefined : this.#unreadChunk()) {
      while (chunk.hasEvent && !this.#shutdown) yield chunk.nextEvent();
    }
  }

  /**
   * Yields every event, until `shutdown`. Leaving the loop loses no event: a later loop continues from there.
   *
   * @returns {AsyncGenerator<BackendEvent, void>}
   */
  async *[Symbol.asyncIterator]() {
    while (!this.#shutdown) {
      this.#refuseListeners();
      const chunk = this.#flushes.isWaiting ? undefined : this.#unreadChunk();
      if (chunk) {
        while (chunk.hasEvent && !this.#shutdown) yield chunk.nextEvent();
        // Promises alone would never let timers and sockets run.
        await nextTurn();
      } else {
        await new Promise((resolve) => this.#waitingLoops.push(() => resolve(undefined)));
      }
    }
  }

  /**
   * Stops calling listeners. Events are queued, and beyond `maxEventBytes` the gateways apply backpressure to their
   * clients.
   */
  pause() {
    this.#isPaused = true;
  }

  /** Ends a `pause`. */
  resume() {
    this.#isPaused = false;
    this.#scheduleEmit();
  }

  /**
   * Removes listeners, as on any `EventEmitter`. Events then stay queued for the next listener or loop.
   *
   * @param {[type?: keyof Emitted]} type
   */
  removeAllListeners(...type) {
    super.removeAllListeners(...type);
    this.#noticeNewListeners();
    return this;
  }

  /**
   * Resolves once at least `count` links are up. Events stay in the queue meanwhile.
   *
   * @param {number} [count]
   * @param {{ timeoutMs?: number }} [options] After the timeout, 10 s by default, it fails with the last dial's cause.
   * @returns {Promise<void>}
   */
  async waitForLinks(count = 1, { timeoutMs = 10_000 } = {}) {
    checkInteger("count", count, MAX_U32);
    const deadline = performance.now() + checkMilliseconds("timeoutMs", timeoutMs, MAX_TIMER_MS);
    for (;;) {
      const why = this.#running().whyNotLinked(count);
      if (why === null) return;
      if (performance.now() >= deadline) throw new BackendError("notLinked", why);
      await sleep(POLL_MS);
    }
  }

  /**
   * Replaces the list of gateways. Links to those that stay are untouched.
   *
   * @param {string[]} gateways
   */
  setGateways(gateways) {
    const native = this.#running();
    this.#flushOwnBatch();
    failingAs("setup", () => native.setGateways(gateways));
  }

  /**
   * Changes the key for later dials. Links that are up stay up.
   *
   * @param {string | Buffer} key
   */
  setKey(key) {
    const native = this.#running();
    failingAs("setup", () => native.setKey(key.toString()));
  }

  /**
   * Sends what was flushed, closes every link and drops the events that are left. A transferred client whose
   * `attached` you have not seen goes back to its source.
   *
   * @param {{ timeoutMs?: number }} [options] The default is 1 s.
   * @returns {Promise<boolean>} Whether every gateway took all in time, and each such client went back.
   */
  shutdown({ timeoutMs = 1000 } = {}) {
    const deadline = performance.now() + checkMilliseconds("timeoutMs", timeoutMs, MAX_TIMER_MS);
    this.#flushOwnBatch();
    this.#shutdown ??= this.#stop(deadline);
    this.#wakeReaders();
    return this.#shutdown;
  }

  /** Shuts the backend down at the end of an `await using` scope. */
  async [Symbol.asyncDispose]() {
    await this.shutdown();
  }

  /**
   * @param {number} deadline
   * @returns {Promise<boolean>}
   */
  async #stop(deadline) {
    const isAllFlushed = this.#batch.isEmpty;
    while (this.#flushes.isWaiting && performance.now() < deadline) await sleep(POLL_MS);
    const isAllQueued = isAllFlushed && !this.#flushes.isWaiting;
    this.#flushes.abandon();
    const isClean = await this.#native.shutdown(Math.max(0, Math.ceil(deadline - performance.now())));
    this.#letExit();
    return isClean && isAllQueued;
  }

  #running() {
    if (this.#shutdown) throw shutDownError();
    return this.#native;
  }

  #flushOwnBatch() {
    // After a shutdown every client is detached, so the commands would have no effect.
    if (this.#shutdown) this.#batch.clear();
    try {
      this.#flushes.flush(this.#batch)?.catch((error) => this.#report(error));
    } catch (error) {
      this.#report(/** @type {BackendError} */ (error));
    }
  }

  /**
   * Emits the error of a flush that nobody awaits. A flush that a shutdown cuts off shows in the result of `shutdown`
   * instead.
   *
   * @param {BackendError} error
   */
  #report(error) {
    if (error.code !== "shutDown") process.nextTick(() => this.emit("error", error));
  }

  #resumeFlushes() {
    this.#flushes.resume();
    if (this.#flushes.isWaiting) return;
    // The backend's own batch still has its commands if its flush failed as `full`.
    this.#flushOwnBatch();
    this.#wakeReaders();
  }

  /** Returns a chunk with unread events. If there is none, the add-on calls `#wakeReaders` at the next event. */
  #unreadChunk() {
    if (this.#shutdown) return undefined;
    if (!this.#chunk?.hasEvent) {
      const buffer = this.#native.takeEvents();
      this.#chunk = buffer ? new Chunk(buffer) : undefined;
    }
    return this.#chunk;
  }

  #wakeReaders() {
    for (const wake of this.#waitingLoops.splice(0)) wake();
    this.#scheduleEmit();
  }

  #noticeNewListeners() {
    /** @type {EventEmitter} */ (this).off("newListener", this.#onNewListener).on("newListener", this.#onNewListener);
  }

  #hasListeners() {
    return EVENT_TYPES.some((type) => this.listenerCount(type) > 0);
  }

  /** Each event is delivered once, so a loop beside listeners would miss some. */
  #refuseListeners() {
    if (this.#hasListeners()) {
      throw new TypeError("this backend's events go to its listeners: remove them, or handle every event there");
    }
  }

  #scheduleEmit() {
    if (this.#isEmitScheduled) return;
    this.#isEmitScheduled = true;
    setImmediate(() => {
      this.#isEmitScheduled = false;
      this.#emitChunk();
    });
  }

  #emitChunk() {
    const mayEmit = () => !this.#isPaused && !this.#shutdown && this.#hasListeners();
    const chunk = mayEmit() && !this.#flushes.isWaiting ? this.#unreadChunk() : undefined;
    if (!chunk) return;
    // The next turn is scheduled first, so that a listener that throws does not stop later events.
    this.#scheduleEmit();
    while (chunk.hasEvent && mayEmit()) {
      const event = chunk.nextEvent();
      /** @type {EventEmitter} */ (this).emit(event.type, event);
    }
  }
}
