// The map server's clock, as its messages reach this client.

export const TICKS_PER_MS = 0.06;
/** An error above this many ticks is corrected in full. A smaller one is corrected by `EASED_SHARE`. */
const STEP_TICKS = 30;
const EASED_SHARE = 1 / 4;
/** A clock that is ahead runs slower by this share until it is right, so that it never goes back. */
const SLOWING = 1 / 2;
/** A round trip that has really grown is accepted after this many pongs. */
const RECENT_PONGS = 8;
/** A pong was held up if it took this much longer than the quickest recent one. */
const HELD_UP_MS = 100;
/** The tick in a welcome or a pong is this far behind the map's own, since the news of ghosts may wait so long. */
const WAIT_TICKS = 2;
/** Reports come every 6 ticks, and may wait. Drawing this far behind the newest tick nearly always leaves one on either side. */
const USUAL_DELAY_TICKS = 9 + WAIT_TICKS;
/** With a shorter delay, ghosts would be extrapolated for most of the time. */
const LEAST_DELAY_TICKS = 7;
/** The part of the map's limit that is kept for jitter. */
const SPARE_TICKS = 2;
/** While the drawing delay changes, ghosts move faster or slower by this share. */
const DELAY_CHANGE_SHARE = 1 / 20;

export class MapClock {
  /** The server's tick at this client's time 0. */
  #offset = 0;
  /** How many ticks the clock must lose by running slower, counted from `#setAt`. */
  #ticksAhead = 0;
  #setAt = 0;
  /** @type {number[]} */
  #roundTripsMs = [];

  /** @param {number} now */
  tickAt(now) {
    return now * TICKS_PER_MS + this.#offset - this.#ticksLost(now);
  }

  /** The tick of the newest news that can have arrived. @param {number} now */
  newestTickAt(now) {
    return this.tickAt(now) + WAIT_TICKS;
  }

  /** The median of the recent round trips, or 0 before the first. */
  get usualRoundTripMs() {
    const sorted = [...this.#roundTripsMs].sort((a, b) => a - b);
    return sorted[(sorted.length - 1) >> 1] ?? 0;
  }

  /** @param {number} now */
  #ticksLost(now) {
    return Math.min(Math.max(now - this.#setAt, 0) * TICKS_PER_MS * SLOWING, this.#ticksAhead);
  }

  /**
   * The whole tick nearest to now that ends in these 16 bits.
   * @param {number} low
   * @param {number} now
   */
  widen(low, now) {
    const tick = Math.round(this.tickAt(now));
    return tick + (((low - tick) << 16) >> 16);
  }

  /**
   * Resets the clock, when the client enters a map.
   * @param {number} tick
   * @param {number} now
   */
  set(tick, now) {
    this.#offset = tick - now * TICKS_PER_MS;
    this.#ticksAhead = 0;
  }

  /**
   * Corrects the clock by the tick in a pong, unless the pong was delayed and so shows an old time.
   * @param {number} tick
   * @param {number} roundTripMs
   * @param {number} now
   */
  adjust(tick, roundTripMs, now) {
    this.#roundTripsMs = [...this.#roundTripsMs, roundTripMs].slice(-RECENT_PONGS);
    const shown = this.tickAt(now);
    const error = tick - shown;
    // A delay can only make the server's clock seem behind.
    if (error < 0 && roundTripMs > Math.min(...this.#roundTripsMs) + HELD_UP_MS) return;
    const change = Math.abs(error) > STEP_TICKS ? error : error * EASED_SHARE;
    this.#offset = shown + Math.max(change, 0) - now * TICKS_PER_MS;
    // A correction that is under way goes on, as far as this pong bears it out.
    const unfinished = Math.min(this.#ticksAhead - this.#ticksLost(now), -error);
    this.#ticksAhead = Math.max(-change, unfinished, 0);
    this.#setAt = now;
  }
}

/** How far behind the newest tick other creatures are drawn. */
export class DrawingDelay {
  ticks = USUAL_DELAY_TICKS;
  /** @type {number | undefined} */
  #updatedAt;

  /**
   * The map rewinds by at most `maxRewind` ticks, for the round trip and this delay together. On a long path the delay
   * therefore shrinks, so that the player aims at what the map will judge.
   * @param {number} maxRewind This is 0 on a map without lag compensation.
   * @param {number} roundTripMs
   * @param {number} now
   */
  update(maxRewind, roundTripMs, now) {
    const room = maxRewind > 0 ? maxRewind - roundTripMs * TICKS_PER_MS - SPARE_TICKS : Infinity;
    const wanted = Math.min(Math.max(room, LEAST_DELAY_TICKS), USUAL_DELAY_TICKS);
    const most = Math.max(now - (this.#updatedAt ?? now), 0) * TICKS_PER_MS * DELAY_CHANGE_SHARE;
    this.ticks += Math.min(Math.max(wanted - this.ticks, -most), most);
    this.#updatedAt = now;
  }
}
