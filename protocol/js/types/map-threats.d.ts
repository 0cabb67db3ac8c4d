import type { Ghost } from "./map-ghost.js";
import type { Catalog, Vec3 } from "./map-messages.js";
export declare class Threats {
    #private;
    /** @param {Catalog} catalog @param {Threats} [earlier] The threats from before a reload, whose shots keep flying. */
    constructor(catalog: Catalog, earlier?: Threats);
    /** Whether the last skill of `caster` can reach the player. @param {Ghost} caster @param {Ghost} own */
    isInReach(caster: Ghost, own: Ghost): boolean;
    /**
     * @param {{ origin: Vec3, velocity: Vec3, range: number }} shot
     * @param {number} tick
     * @param {Ghost} shooter
     * @param {Ghost} own
     */
    noteShot({ origin, velocity, range }: {
        origin: Vec3;
        velocity: Vec3;
        range: number;
    }, tick: number, shooter: Ghost, own: Ghost): void;
    /**
     * Whether the map may be waiting for a tick that has been shown and not reported.
     * @param {Iterable<Ghost>} ghosts
     * @param {Ghost} own
     * @param {number} reportedTick
     * @param {number} newestTick
     */
    needsReport(ghosts: Iterable<Ghost>, own: Ghost, reportedTick: number, newestTick: number): boolean;
}
