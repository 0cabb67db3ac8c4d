export declare const TICKS_PER_MS = 0.06;
export declare class MapClock {
    #private;
    /** @param {number} now */
    tickAt(now: number): number;
    /**
     * The whole tick nearest to now that ends in these 16 bits.
     * @param {number} low
     * @param {number} now
     */
    widen(low: number, now: number): number;
    /**
     * Starts afresh, on another map.
     * @param {number} tick
     * @param {number} now
     */
    set(tick: number, now: number): void;
    /**
     * Takes the tick in a pong, unless the pong was held up and so tells an old time.
     * @param {number} tick
     * @param {number} roundTripMs
     * @param {number} now
     */
    adjust(tick: number, roundTripMs: number, now: number): void;
}
