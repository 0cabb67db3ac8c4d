// The player's reports of its own moves.
import { distance, turn } from "./map-ghost.js";
import { encode } from "./map-messages.js";

/** @import { Motion, Outgoing, Vec3 } from "./map-messages.js" */

const REPORT_MS = 100;
/** A report may go this much early, since a caller's timer of 100 ms may fire early. */
const REPORT_SLACK_MS = 5;
/** A minute of reports, which outlasts the default `resume_window`. */
const MAX_UNCONFIRMED = 600;
/** The map kicks a client for more than 256 messages at once. */
const MAX_REPEATED = 200;
/** A position that the map gives back differs from the reported one only by rounding. */
const SAME_PLACE_METRES = 0.05;
/** Smaller changes of course than these put the player only centimetres from where the map expects it. */
const SHARP_TURN_RADIANS = 0.3;
const SHARP_SPEED_CHANGE = 1;

export class MoveReports {
  /** The tick in the last report that had one. */
  reportedTick = -Infinity;
  #send;
  #tickAt;
  #epoch = 0;
  /** The last report's bytes without its tick, as text. */
  #reported = "";
  #nextAt = 0;
  /** @type {{ motion: Motion, sentAt: number }[]} The last motion that the map is known to have, and those since. */
  #unconfirmed = [];

  /**
   * @param {(message: Outgoing) => boolean} send False if the message was not queued.
   * @param {(now: number) => number | undefined} tickAt The tick to put in a report, if the map takes one.
   */
  constructor(send, tickAt) {
    this.#send = send;
    this.#tickAt = tickAt;
  }

  /**
   * Reports the motion if it has changed and a report is due.
   * @param {Motion} motion
   * @param {number} now
   */
  update(motion, now) {
    if (now < this.#nextAt - REPORT_SLACK_MS) return;
    if (this.reportChange(motion, now)) this.#nextAt = Math.max(this.#nextAt, now - REPORT_MS / 2) + REPORT_MS;
  }

  /** Whether the player has turned, set off or stopped since the last report. @param {Motion} motion */
  hasChangedCourse({ heading, speed }) {
    const last = this.#unconfirmed[this.#unconfirmed.length - 1].motion;
    const hasTurned = speed > 0 && Math.abs(turn(last.heading, heading)) > SHARP_TURN_RADIANS;
    return hasTurned || Math.abs(speed - last.speed) > SHARP_SPEED_CHANGE;
  }

  /**
   * Starts again from where the map has put the player.
   * @param {number} epoch
   * @param {Motion} motion
   */
  restart(epoch, motion) {
    this.#epoch = epoch;
    this.#reported = "";
    this.reportedTick = -Infinity;
    this.#unconfirmed = [{ motion: { ...motion }, sentAt: -Infinity }];
  }

  /**
   * Notes that the map has answered a ping, and so has every report that was sent before it.
   * @param {number} pingedAt
   */
  confirm(pingedAt) {
    while (this.#unconfirmed.length > 1 && this.#unconfirmed[1].sentAt <= pingedAt) this.#unconfirmed.shift();
  }

  /**
   * Returns the reports that followed the one at `position`. A map that has the player there never received them.
   * @param {Vec3} position
   */
  missedAfter(position) {
    const motions = this.#unconfirmed.map(({ motion }) => motion);
    const last = motions.map((motion) => distance(motion, position) < SAME_PLACE_METRES).lastIndexOf(true);
    return last < 0 ? [] : motions.slice(last + 1);
  }

  /**
   * Sends one or more reports again. Of a long run it sends evenly spaced ones, up to the last.
   * @param {Motion[]} motions
   * @param {number} now
   */
  repeat(motions, now) {
    const stride = Math.ceil(motions.length / MAX_REPEATED);
    for (let index = (motions.length - 1) % stride; index < motions.length; index += stride) {
      this.reportChange(motions[index], now);
    }
  }

  /**
   * Reports the motion at once if it has changed.
   * @param {Motion} motion
   * @param {number} now
   * @returns {boolean} Whether a report was sent.
   */
  reportChange(motion, now) {
    return this.#asText(motion) !== this.#reported && this.report(motion, now);
  }

  /**
   * Reports the motion at once, even if only the tick is new.
   * @param {Motion} motion
   * @param {number} now
   * @returns {boolean} Whether a report was sent.
   */
  report(motion, now) {
    const tick = this.#tickAt(now);
    if (!this.#send(encode.move(this.#epoch, motion, tick))) return false;
    this.#reported = this.#asText(motion);
    this.reportedTick = tick ?? -Infinity;
    this.#unconfirmed.push({ motion: { ...motion }, sentAt: now });
    if (this.#unconfirmed.length > MAX_UNCONFIRMED) this.#unconfirmed.shift();
    return true;
  }

  /** @param {Motion} motion */
  #asText(motion) {
    return encode.move(this.#epoch, motion)[1].join();
  }
}
