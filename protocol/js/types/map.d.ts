import { Figure } from "./map-background.js";
import { TICKS_PER_MS } from "./map-clock.js";
import { Ghost } from "./map-ghost.js";
export { Figure, TICKS_PER_MS };
export * from "./map-ghost.js";
export * from "./map-messages.js";
import type { Client } from "./fangate.js";
import type { Catalog, Message, Motion, Outgoing, Terrain, Vec3 } from "./map-messages.js";
export type DashStep = import("./map-skills.js").DashStep;
/** What a client knows of its map. `now` is always milliseconds on one steady clock, such as `performance.now()`. */
export declare class MapClient {
    #private;
    /** @type {Map<number, Ghost>} */
    ghosts: Map<number, Ghost>;
    /** In a crowd, everybody in view who is not a ghost. */
    background: Map<number, Figure>;
    /**
     * Whether to ask a map for the background. A game that draws only {@link ghosts} gets more of those without it. It
     * counts when a catalog comes.
     */
    wantsBackground: boolean;
    /** The id of the player's creature, or 0 outside a map. */
    ownId: number;
    /** @type {Catalog | undefined} */
    catalog: Catalog | undefined;
    /**
     * The user's characters, while the client is on the selection screen.
     * @type {Extract<Message, { type: "characters" }> | undefined}
     */
    selection: Extract<Message, {
        type: "characters";
    }> | undefined;
    /**
     * The player's own motion. The game moves it, and the server may put it back.
     * @type {Motion}
     */
    motion: Motion;
    speedLimit: number;
    ammo: number;
    /** When each skill may be used again. */
    readyAt: Map<number, number>;
    /** To the map and back. It is `NaN` before the first answer. */
    roundTripMs: number;
    /**
     * When the oldest ping that has no answer was sent.
     * @type {number | undefined}
     */
    pingedAt: number | undefined;
    /**
     * Plays on a route of `client`: it takes that client's messages, and forgets the map whenever the route loses it.
     * Give {@link update} times from `performance.now()`.
     * @param {Client} client
     * @param {{ route?: string, onMessage?: (message: Message) => void }} [options] The route is `world` by default.
     *   `onMessage` gets each of the map's messages, after it has been applied.
     */
    static follow(client: Client, { route, onMessage }?: {
        route?: string;
        onMessage?: (message: Message) => void;
    }): MapClient;
    /**
     * For those who pass on the client's events themselves, in place of {@link MapClient.follow}.
     * @param {(message: Outgoing) => void} send Sends a kind and a payload on the map's route. If it throws a
     *   `SendError`, what is still needed is sent later.
     */
    constructor(send: (message: Outgoing) => void);
    get own(): Ghost | undefined;
    /** The vehicle or camera in use. */
    get mount(): Ghost | undefined;
    /** Whether it is the player, or what the player uses. @param {number} id */
    isOwn(id: number): boolean;
    /**
     * Everybody in view, each once: the background, and then the ghosts. Both have `id`, `archetype`, `motion`, `bornAt`,
     * and a `condition` with `faction`, `dead` and `idle`.
     * @returns {Generator<Ghost | Figure, void>}
     */
    everybody(): Generator<Ghost | Figure, void>;
    /** @param {Ghost | Figure | undefined} creature */
    archetypeOf(creature: Ghost | Figure | undefined): import("./map-messages.js").Archetype | undefined;
    /** From 0 to 1. @param {Ghost | Figure} creature */
    healthShareOf(creature: Ghost | Figure): number;
    /** For a health bar. @param {Ghost} ghost */
    maxHealthOf(ghost: Ghost): number;
    /** The server's tick, as it reaches this client. @param {number} now */
    tickAt(now: number): number;
    /** The tick at which to draw casts, shots and animations. The map judges dodges by it. @param {number} now */
    newestTickAt(now: number): number;
    /** The tick at which other creatures are placed. The map judges attacks by it. @param {number} now */
    drawnTickAt(now: number): number;
    /**
     * Whether the last skill of this ghost can reach the player. Draw its volumes at `ghost.reported` then, since that
     * is where the map tests them.
     * @param {Ghost} ghost
     */
    isThreat(ghost: Ghost): boolean;
    /** Whether the map will accept this skill, as far as the client can tell. @param {number} skill @param {number} now */
    canCast(skill: number, now: number): boolean;
    /**
     * Uses a skill from where {@link motion} has the player. If {@link canCast} holds, it starts at once as `own.cast`,
     * and a refusal takes it back.
     * @param {number} skill Its index in the catalog.
     * @param {Vec3} aim
     * @param {number} now
     * @returns {boolean} False if the client cannot send at present, or is on no map.
     */
    cast(skill: number, aim: Vec3, now: number): boolean;
    /**
     * The way that the player's dash has gone since the last call, or `undefined` outside a dash. Call it in each frame,
     * and move {@link motion} by the step in place of the player's input, with the game's own collisions.
     * @param {number} now
     * @returns {DashStep | undefined}
     */
    takeDashStep(now: number): DashStep | undefined;
    /**
     * On the selection screen: enters the world. A `welcome` or a `selectionRefused` answers it. This and the four
     * below throw a `SendError` if the client cannot send at present.
     * @param {string} id
     */
    chooseCharacter(id: string): void;
    /**
     * On the selection screen: adds a character. A new list or a `selectionRefused` answers it, as it does a rename or
     * a deletion.
     * @param {string} name
     * @param {{ className?: string, options?: Uint8Array }} [choices] One of the list's classes, and the game's own bytes.
     */
    createCharacter(name: string, { className, options }?: {
        className?: string;
        options?: Uint8Array;
    }): void;
    /** @param {string} id @param {string} name */
    renameCharacter(id: string, name: string): void;
    /** @param {string} id */
    deleteCharacter(id: string): void;
    /** In the world: logs out and goes back to the selection screen. A list or a `refused` answers it. */
    switchCharacter(): void;
    /** Forgets the map. Call it when the route goes down or is transferred, and before a new login. */
    clear(): void;
    /**
     * Takes a message from the gateway, and gives what it said. That is nothing for a kind of the game's own. A short
     * form is given as the ordinary one, and a ghost that passes to the background as a `despawn`.
     * @param {number} kind
     * @param {Uint8Array} payload
     * @param {number} now
     * @returns {Message[]}
     */
    receive(kind: number, payload: Uint8Array, now: number): Message[];
    /**
     * Places everybody, and sends the reports and pings that are due. Call it for each frame, and at least every
     * 100 ms.
     * @param {number} now
     */
    update(now: number): void;
}
/**
 * Where a body ends that tries to stand at `wanted`: outside every wall, box and closed door that it cannot step onto. It is
 * for games on level ground, in steps shorter than the terrain's `radius`.
 * @param {Terrain} terrain
 * @param {Vec3} wanted
 * @returns {Vec3}
 */
export declare function keepOutOfBoxes({ boxes, doors, radius, height, step }: Terrain, wanted: Vec3): Vec3;
