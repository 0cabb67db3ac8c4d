import type { Reader } from "./map-messages.js";
export type Look = {
    archetype: number;
    condition: {
        faction: number;
        dead: boolean;
        idle: boolean;
    };
};
export type Entry = {
    id: number;
    x: number;
    y: number;
    z: number;
    heading: number;
    speed: number;
    healthShare: number;
    look: Look;
};
/** @param {Reader} input */
export declare function readSnapshot(input: Reader): {
    tick: number;
    keep: number;
    entries: Entry[];
};
