import type { Message, Motion } from "./map-messages.js";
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
    /** What the game's rules show of it. */
    data: Uint8Array<ArrayBuffer>;
    archetype: number;
    sequence: number;
    health: number;
    condition: {
        dead: boolean;
        idle: boolean;
        faction: number;
        partner: number;
        statuses: number[];
    };
    bornAt: number;
    /** Where it is drawn. */
    motion: {
        x: number;
        y: number;
        z: number;
        heading: number;
        speed: number;
        facing: number;
    };
    /** @type {{ skill: number, at: number } | undefined} */
    cast: {
        skill: number;
        at: number;
    } | undefined;
    speech: {
        text: string;
        at: number;
    };
    hurtAt: number;
    /** @param {Extract<Message, { type: "spawn" }>} spawn @param {number} tick @param {number} now */
    constructor(spawn: Extract<Message, {
        type: "spawn";
    }>, tick: number, now: number);
    /** @param {number} tick @param {Motion} motion */
    report(tick: number, motion: Motion): void;
    /**
     * @param {number} tick
     * @param {number} reach The most ticks to extrapolate.
     * @param {number} [horizon] The tick beyond which nothing is guessed, since the map has not been heard from.
     */
    interpolate(tick: number, reach: number, horizon?: number): void;
}
