import type { Message, Motion, Vec3 } from "./map-messages.js";
export type Cast = {
    skill: number;
    aim: Vec3;
    /**
     * Its targeting times count from here, on the scale of `MapClient.newestTickAt`.
     */
    tick: number;
    /**
     * The same moment as a time.
     */
    at: number;
};
/** @import { Message, Motion, Vec3 } from "./map-messages.js" */
/**
 * A skill that a creature has started.
 * @typedef {object} Cast
 * @property {number} skill
 * @property {Vec3} aim
 * @property {number} tick Its targeting times count from here, on the scale of `MapClient.newestTickAt`.
 * @property {number} at The same moment as a time.
 */
/** A creature that is reported further than this from its last position has teleported, and is not interpolated. */
export declare const JUMP_METRES = 12;
/** The shorter way round from one angle to another. @param {number} from @param {number} to */
export declare const turn: (from: number, to: number) => number;
/** @type {(a: { x: number, y: number }, b: { x: number, y: number }) => number} */
export declare const distance: (a: {
    x: number;
    y: number;
}, b: {
    x: number;
    y: number;
}) => number;
/** A creature that the client knows. Times are those given to `MapClient`. */
export declare class Ghost {
    #private;
    id: number;
    name: string;
    /** The public data that the game's rules have set for this creature. */
    data: Uint8Array<ArrayBuffer>;
    archetype: number;
    sequence: number;
    /** The low 16 bits of the tick of its last event, or of its spawn. */
    eventTick: number;
    health: number;
    /** The greatest health that the game's rules have given it, or 0 for that of its archetype. */
    maxHealth: number;
    condition: {
        dead: boolean;
        idle: boolean;
        faction: number;
        partner: number;
        statuses: number[];
    };
    bornAt: number;
    /** Where to draw the ghost. */
    motion: {
        x: number;
        y: number;
        z: number;
        heading: number;
        speed: number;
        facing: number;
    };
    /** The ghost's last skill, unless that was refused or ended early. @type {Cast | undefined} */
    cast: Cast | undefined;
    speech: {
        text: string;
        at: number;
    };
    hurtAt: number;
    /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} tick @param {number} now */
    constructor(spawn: Extract<Message, {
        type: "spawn";
    }>, tick: number, now: number);
    /** The ghost's newest report, which is ahead of where it is drawn. @returns {Motion} */
    get reported(): Motion;
    get reportedTick(): number;
    /**
     * Continues from where the same creature was drawn in the background. Call this before any further report.
     * @param {{ motion: Motion, bornAt: number }} figure
     * @param {number} drawnTick The tick for which the figure was placed.
     */
    continueFrom({ motion, bornAt }: {
        motion: Motion;
        bornAt: number;
    }, drawnTick: number): void;
    /** @param {number} tick @param {Motion} motion */
    report(tick: number, motion: Motion): void;
    /**
     * @param {number} tick
     * @param {number} reach The most ticks to extrapolate.
     * @param {number} [horizon] The tick beyond which nothing is guessed, since the map has not been heard from.
     */
    interpolate(tick: number, reach: number, horizon?: number): void;
}
