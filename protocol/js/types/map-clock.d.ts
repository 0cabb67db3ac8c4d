export declare const TICKS_PER_MS = 0.06;
export declare class MapClock {
    #private;
    /** @param {number} now */
    tickAt(now: number): number;
    /** The tick of the newest news that can have arrived. @param {number} now */
    newestTickAt(now: number): number;
    /** The median of the recent round trips, or 0 before the first. */
    get usualRoundTripMs(): number;
    /**
     * The whole tick nearest to now that ends in these 16 bits.
     * @param {number} low
     * @param {number} now
     */
    widen(low: number, now: number): number;
    /**
     * Resets the clock, when the client enters a map.
     * @param {number} tick
     * @param {number} now
     */
    set(tick: number, now: number): void;
    /**
     * Corrects the clock by the tick in a pong, unless the pong was delayed and so shows an old time.
     * @param {number} tick
     * @param {number} roundTripMs
     * @param {number} now
     */
    adjust(tick: number, roundTripMs: number, now: number): void;
}
/** How far behind the newest tick other creatures are drawn. */
export declare class DrawingDelay {
    #private;
    ticks: number;
    /**
     * The map rewinds by at most `maxRewind` ticks, for the round trip and this delay together. On a long path the delay
     * therefore shrinks, so that the player aims at what the map will judge.
     * @param {number} maxRewind This is 0 on a map without lag compensation.
     * @param {number} roundTripMs
     * @param {number} now
     */
    update(maxRewind: number, roundTripMs: number, now: number): void;
}
