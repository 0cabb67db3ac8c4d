import type { Cast } from "./map-ghost.js";
import type { Skill } from "./map-messages.js";
export type DashStep = {
    /**
     * How far to move in this frame.
     */
    metres: number;
    heading: number;
    /**
     * For the player's motion. It is 0 in the last step.
     */
    speed: number;
};
export type Running = {
    cast: Cast;
    endsAt: number;
};
export type Request = {
    skill: number;
    ammo: number;
    started?: {
        cast: Cast;
        replaced?: Running;
        readyAt: number;
    };
};
export declare class OwnSkills {
    #private;
    /** When each skill may be used again. @type {Map<number, number>} */
    readyAt: Map<number, number>;
    /** The last skill that was started, unless it was taken back or ended early. */
    get cast(): Cast | undefined;
    /** The ammunition that the map will take for casts that it has not answered. */
    get ammoOwed(): number;
    /** @param {number} now */
    isBusy(now: number): boolean;
    /** Whether neither a cooldown nor another skill is in the way. @param {number} index @param {Skill} skill @param {number} now */
    isReady(index: number, skill: Skill, now: number): boolean;
    /** Starts a skill that has just been asked for. @param {Cast} cast @param {Skill} skill */
    predict(cast: Cast, skill: Skill): void;
    /** Notes a cast that the map will probably refuse. It starts only if the map says so. @param {number} skill */
    awaitAnswer(skill: number): void;
    /** Applies the map's `Casting` for the player. @param {Cast} cast @param {Skill | undefined} skill */
    confirm(cast: Cast, skill: Skill | undefined): void;
    /** Takes back the oldest cast that has no answer. */
    refuse(): void;
    /**
     * Takes a cooldown from the map, unless a cast that is on its way has started a later one.
     * @param {number} skill
     * @param {number} endsAt When a cast has to leave to arrive at the cooldown's end.
     */
    setCooldown(skill: number, endsAt: number): void;
    /** @param {number} now @returns {DashStep | undefined} */
    takeDashStep(now: number): DashStep | undefined;
    stopDash(): void;
    /** Ends the skill early, as a death does. Its cooldown stays. */
    end(): void;
    /**
     * Applies the map's notice that a skill has ended early. A cast that the map has not answered yet is a later one, and
     * keeps running.
     */
    cancel(): void;
    clear(): void;
}
