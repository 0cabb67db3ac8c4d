import type { Ghost } from "./map-ghost.js";
import type { Motion } from "./map-messages.js";
import type { Entry } from "./map-snapshot.js";
/** A creature in the background. It has no name and no events, and is drawn from a snapshot or two a second. */
export declare class Figure {
    #private;
    id: number;
    bornAt: number;
    /** An index into the catalog's creatures. */
    archetype: number;
    /** The creature's `faction`, and whether it is `dead` or `idle`. */
    condition: {
        faction: number;
        dead: boolean;
        idle: boolean;
    };
    /** The creature's health as a share of its maximum, from 0 to 1. */
    healthShare: number;
    /** Where to draw the figure. Each update changes this same object. @type {Motion} */
    motion: Motion;
    /** The tick of the figure's last entry. `lastTick` is the last tick for which the figure is kept. */
    tick: number;
    lastTick: number;
    /** @param {Entry} entry @param {number} bornAt When the creature came into view, on either level. */
    constructor({ id, x, y, z, heading, speed, look }: Entry, bornAt: number);
    /**
     * Applies a snapshot's entry. This changes where the figure goes next, but not where it is drawn now, unless it has
     * teleported.
     * @param {Entry} entry
     * @param {number} tick That of the entry.
     * @param {number | undefined} drawnTick The tick for which {@link motion} holds, if it has been drawn.
     */
    follow({ x, y, z, heading, speed, healthShare, look }: Entry, tick: number, drawnTick: number | undefined): void;
    /** @param {number} tick @param {number} errorLeft The share of its error that stays. @param {boolean} isHeld */
    place(tick: number, errorLeft: number, isHeld: boolean): void;
}
export declare class Background {
    #private;
    /** No creature here is a ghost. @type {Map<number, Figure>} */
    figures: Map<number, Figure>;
    /** The tick for which the figures were last placed. */
    get placedTick(): number | undefined;
    clear(): void;
    /** @param {number} tick That of any message. */
    noteTick(tick: number): void;
    /**
     * @param {{ keep: number, entries: Entry[] }} snapshot
     * @param {number} tick
     * @param {Map<number, Ghost>} ghosts
     * @param {number} now
     */
    takeSnapshot({ keep, entries }: {
        keep: number;
        entries: Entry[];
    }, tick: number, ghosts: Map<number, Ghost>, now: number): void;
    /**
     * Turns a ghost into a figure at its drawn position.
     * @param {Ghost} ghost
     * @param {number} healthShare
     * @param {number} keep
     */
    takeGhost(ghost: Ghost, healthShare: number, keep: number): void;
    /** Takes out a creature that has become a ghost. @param {number} id */
    remove(id: number): Figure | undefined;
    /** @param {number} id */
    noteDespawn(id: number): void;
    /**
     * @param {number} wantedTick
     * @param {number} horizon The tick beyond which nothing is guessed, since the map has not been heard from.
     */
    place(wantedTick: number, horizon: number): void;
}
