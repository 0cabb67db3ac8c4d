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
    /** The creatures in view that are not ghosts, by id. The map sends them only in a crowd. */
    background: Map<number, Figure>;
    /**
     * Whether to ask the map for the background. A game that draws only {@link ghosts} gets more of them with this off.
     * The client reads it when a map's catalog first arrives.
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
     * The player's own motion. The game writes it, and the server may correct it.
     * @type {Motion}
     */
    motion: Motion;
    speedLimit: number;
    ammo: number;
    /** The time at which each skill may be used again. */
    readyAt: Map<number, number>;
    /** The round-trip time to the map server. It is `NaN` before the first answer. */
    roundTripMs: number;
    /**
     * When the oldest ping that has no answer was sent.
     * @type {number | undefined}
     */
    pingedAt: number | undefined;
    /**
     * Returns a `MapClient` that plays on a route of `client`. It handles that client's messages, and clears its state
     * whenever the route goes down or is transferred. Pass {@link update} times from `performance.now()`.
     * @param {Client} client
     * @param {{ route?: string, onMessage?: (message: Message) => void }} [options] The route is `world` by default.
     *   `onMessage` gets each of the map's messages, after it has been applied.
     */
    static follow(client: Client, { route, onMessage }?: {
        route?: string;
        onMessage?: (message: Message) => void;
    }): MapClient;
    /**
     * Creates a `MapClient` that you feed yourself through {@link receive} and {@link clear}. {@link MapClient.follow}
     * does that for you.
     * @param {(message: Outgoing) => void} send Sends a kind and a payload on the map's route. If it throws a
     *   `SendError`, what is still needed is sent later.
     */
    constructor(send: (message: Outgoing) => void);
    get own(): Ghost | undefined;
    /** The ghost of the vehicle or camera that the player uses, if any. */
    get mount(): Ghost | undefined;
    /** Whether `id` is the player's creature or its {@link mount}. @param {number} id */
    isOwn(id: number): boolean;
    /**
     * Everybody in view, each once: the background, and then the ghosts. Both have `id`, `archetype`, `motion`, `bornAt`,
     * and a `condition` with `faction`, `dead` and `idle`.
     * @returns {Generator<Ghost | Figure, void>}
     */
    everybody(): Generator<Ghost | Figure, void>;
    /** @param {Ghost | Figure | undefined} creature */
    archetypeOf(creature: Ghost | Figure | undefined): import("./map-messages.js").Archetype | undefined;
    /** The creature's health as a share of its maximum, from 0 to 1. @param {Ghost | Figure} creature */
    healthShareOf(creature: Ghost | Figure): number;
    /** The ghost's maximum health, from the game's rules or else from its archetype. @param {Ghost} ghost */
    maxHealthOf(ghost: Ghost): number;
    /** The server's tick, as it reaches this client. @param {number} now */
    tickAt(now: number): number;
    /** The tick at which to draw casts, shots and animations. The map judges dodges by it. @param {number} now */
    newestTickAt(now: number): number;
    /** The tick at which other creatures are placed. The map judges attacks by it. @param {number} now */
    drawnTickAt(now: number): number;
    /**
     * Whether the last skill of this ghost can reach the player. If so, draw the skill's volumes at `ghost.reported`,
     * since that is where the map tests them.
     * @param {Ghost} ghost
     */
    isThreat(ghost: Ghost): boolean;
    /** Whether the map will accept this skill, as far as the client can tell. @param {number} skill @param {number} now */
    canCast(skill: number, now: number): boolean;
    /**
     * Uses a skill from the position in {@link motion}. If {@link canCast} is true, the skill shows at once as
     * `own.cast`, and is removed again if the map refuses it.
     * @param {number} skill Its index in the catalog.
     * @param {Vec3} aim
     * @param {number} now
     * @returns {boolean} False if the client cannot send at present, or is on no map.
     */
    cast(skill: number, aim: Vec3, now: number): boolean;
    /**
     * Returns how far the player's dash has moved since the last call, or `undefined` outside a dash. Call this in each
     * frame, and move {@link motion} by the step instead of by the player's input, with the game's own collisions.
     * @param {number} now
     * @returns {DashStep | undefined}
     */
    takeDashStep(now: number): DashStep | undefined;
    /**
     * On the selection screen, enters the world as this character. The map answers with `welcome` or `selectionRefused`.
     * Like the other methods for characters, this throws a `SendError` if the client cannot send at present.
     * @param {string} id
     */
    chooseCharacter(id: string): void;
    /**
     * On the selection screen, adds a character. The map answers with a new list or `selectionRefused`, as it does after
     * a rename or a deletion.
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
    /** Leaves the world for the selection screen. The map answers with a list of characters or `refused`. */
    switchCharacter(): void;
    /** Forgets the map. Call it when the route goes down or is transferred, and before a new login. */
    clear(): void;
    /**
     * Applies a message from the gateway, and returns it decoded. The result is empty for one of the game's own kinds. A
     * short form is returned as the ordinary message, and a ghost that passes to the background as a `despawn`.
     * @param {number} kind
     * @param {Uint8Array} payload
     * @param {number} now
     * @returns {Message[]}
     */
    receive(kind: number, payload: Uint8Array, now: number): Message[];
    /**
     * Updates every creature's drawn position, and sends the reports and pings that are due. Call this in each frame, and
     * at least every 100 ms.
     * @param {number} now
     */
    update(now: number): void;
}
/**
 * Returns `wanted`, pushed out of every wall, box and closed door that a body cannot step onto. This suits games on
 * level ground that move in steps shorter than the terrain's `radius`.
 * @param {Terrain} terrain
 * @param {Vec3} wanted
 * @returns {Vec3}
 */
export declare function keepOutOfBoxes({ boxes, doors, radius, height, step }: Terrain, wanted: Vec3): Vec3;
