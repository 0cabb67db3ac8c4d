import type { Motion, Outgoing, Vec3 } from "./map-messages.js";
export declare class MoveReports {
    #private;
    /** @param {(message: Outgoing) => boolean} send False if the message was not queued. */
    constructor(send: (message: Outgoing) => boolean);
    /**
     * Reports the motion if it has changed and a report is due.
     * @param {Motion} motion
     * @param {number} now
     */
    update(motion: Motion, now: number): void;
    /**
     * Starts again from where the map has put the player.
     * @param {number} epoch
     * @param {Motion} motion
     */
    restart(epoch: number, motion: Motion): void;
    /**
     * The map has answered a ping, so it has every report that was sent before.
     * @param {number} pingedAt
     */
    confirm(pingedAt: number): void;
    /**
     * The reports that followed the one at `position`, which a map that has the player there never got.
     * @param {Vec3} position
     */
    missedAfter(position: Vec3): Motion[];
    /**
     * Sends one or more reports again. Of a long run it sends evenly spaced ones, up to the last.
     * @param {Motion[]} motions
     * @param {number} now
     */
    repeat(motions: Motion[], now: number): void;
}
