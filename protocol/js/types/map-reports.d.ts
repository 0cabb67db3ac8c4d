import type { Motion, Outgoing, Vec3 } from "./map-messages.js";
export declare class MoveReports {
    #private;
    /** The tick in the last report that had one. */
    reportedTick: number;
    /**
     * @param {(message: Outgoing) => boolean} send False if the message was not queued.
     * @param {(now: number) => number | undefined} tickAt The tick to put in a report, if the map takes one.
     */
    constructor(send: (message: Outgoing) => boolean, tickAt: (now: number) => number | undefined);
    /**
     * Reports the motion if it has changed and a report is due.
     * @param {Motion} motion
     * @param {number} now
     */
    update(motion: Motion, now: number): void;
    /** Whether the player has turned, set off or stopped since the last report. @param {Motion} motion */
    hasChangedCourse({ heading, speed }: Motion): boolean;
    /**
     * Starts again from where the map has put the player.
     * @param {number} epoch
     * @param {Motion} motion
     */
    restart(epoch: number, motion: Motion): void;
    /**
     * Notes that the map has answered a ping, and so has every report that was sent before it.
     * @param {number} pingedAt
     */
    confirm(pingedAt: number): void;
    /**
     * Returns the reports that followed the one at `position`. A map that has the player there never received them.
     * @param {Vec3} position
     */
    missedAfter(position: Vec3): Motion[];
    /**
     * Sends one or more reports again. Of a long run it sends evenly spaced ones, up to the last.
     * @param {Motion[]} motions
     * @param {number} now
     */
    repeat(motions: Motion[], now: number): void;
    /**
     * Reports the motion at once if it has changed.
     * @param {Motion} motion
     * @param {number} now
     * @returns {boolean} Whether a report was sent.
     */
    reportChange(motion: Motion, now: number): boolean;
    /**
     * Reports the motion at once, even if only the tick is new.
     * @param {Motion} motion
     * @param {number} now
     * @returns {boolean} Whether a report was sent.
     */
    report(motion: Motion, now: number): boolean;
}
