export declare const Usage: Readonly<{
    LEAVE: 0;
    VEHICLE: 1;
    CAMERA: 2;
}>;
/** The `reason` of a `selectionRefused` message. */
export declare const SelectionRefusal: Readonly<{
    OTHER: 0;
    BAD_NAME: 1;
    NAME_TAKEN: 2;
    TOO_MANY: 3;
    NO_SUCH_CHARACTER: 4;
    IN_PLAY: 5;
    TRY_LATER: 6;
}>;
export type Vec3 = {
    x: number;
    y: number;
    z: number;
};
export type Motion = Vec3 & {
    heading: number;
    speed: number;
    facing: number;
};
export type Condition = ReturnType<Reader["condition"]>;
export type Message = NonNullable<ReturnType<typeof decode>>;
export type Outgoing = [kind: number, payload: Uint8Array];
export type Volume = {
    shape: "cylinder" | "sector" | "cone";
    radius: number;
    from?: number;
    sweep?: number;
    start?: number;
    length?: number;
};
export type Time = {
    at: number;
    volume: Volume | null;
    offset: number[];
    around: string;
    damage: number;
    heal: number;
};
export type Animation = {
    name: string;
    ticks: number;
    frames: number[][][];
};
export type Skill = {
    name: string;
    cooldown: number;
    ammo: number;
    times: Time[];
    reach?: number;
    dash?: {
        distance: number;
        ticks: number;
    };
    invulnerable?: {
        from: number;
        to: number;
    };
    interrupts?: boolean;
    rewind?: boolean;
};
export type Archetype = {
    name: string;
    kind: string;
    health: number;
    reach: number;
    skills: number[];
    cylinders: number[][];
    animations: Animation[];
};
export type Sight = {
    range: number;
    culling: string;
    near: number;
    front_angle: number;
    behind_angle: number;
    background?: boolean;
};
export type Box = {
    name: string;
    at: number[];
    size: number[];
    facing: number;
};
export type Door = Box & {
    door: string;
    open: boolean;
};
export type Terrain = {
    radius: number;
    height: number;
    step: number;
    boxes: Box[] | null;
    doors?: Door[];
};
export type Catalog = {
    map: string;
    display_name?: string;
    terrain?: Terrain;
    max_rewind?: number;
    reloads?: boolean;
    size: number[];
    view: Sight;
    portals: {
        at: number[];
        radius: number;
        to: string;
    }[];
    factions: {
        name: string;
        enemies: number[];
    }[];
    statuses: string[];
    creatures: Archetype[];
    skills: Skill[];
};
/** @typedef {{ x: number, y: number, z: number }} Vec3 */
/** @typedef {Vec3 & { heading: number, speed: number, facing: number }} Motion */
/** @typedef {ReturnType<Reader["condition"]>} Condition */
/** @typedef {NonNullable<ReturnType<typeof decode>>} Message */
/** @typedef {[kind: number, payload: Uint8Array]} Outgoing */
/**
 * @typedef {object} Volume
 * @property {"cylinder" | "sector" | "cone"} shape
 * @property {number} radius
 * @property {number} [from]
 * @property {number} [sweep]
 * @property {number} [start]
 * @property {number} [length]
 *
 * @typedef {{ at: number, volume: Volume | null, offset: number[], around: string, damage: number, heal: number }} Time
 * @typedef {{ name: string, ticks: number, frames: number[][][] }} Animation
 *
 * @typedef {object} Skill
 * @property {string} name
 * @property {number} cooldown
 * @property {number} ammo
 * @property {Time[]} times
 * @property {number} [reach]
 * @property {{ distance: number, ticks: number }} [dash]
 * @property {{ from: number, to: number }} [invulnerable]
 * @property {boolean} [interrupts]
 * @property {boolean} [rewind]
 *
 * @typedef {object} Archetype
 * @property {string} name
 * @property {string} kind
 * @property {number} health
 * @property {number} reach
 * @property {number[]} skills
 * @property {number[][]} cylinders
 * @property {Animation[]} animations
 *
 * @typedef {object} Sight
 * @property {number} range
 * @property {string} culling
 * @property {number} near
 * @property {number} front_angle
 * @property {number} behind_angle
 * @property {boolean} [background]
 *
 * @typedef {{ name: string, at: number[], size: number[], facing: number }} Box
 * @typedef {Box & { door: string, open: boolean }} Door
 * @typedef {{ radius: number, height: number, step: number, boxes: Box[] | null, doors?: Door[] }} Terrain
 *
 * @typedef {object} Catalog
 * @property {string} map
 * @property {string} [display_name]
 * @property {Terrain} [terrain]
 * @property {number} [max_rewind]
 * @property {boolean} [reloads]
 * @property {number[]} size
 * @property {Sight} view
 * @property {{ at: number[], radius: number, to: string }[]} portals
 * @property {{ name: string, enemies: number[] }[]} factions
 * @property {string[]} statuses
 * @property {Archetype[]} creatures
 * @property {Skill[]} skills
 */
/** Reads fields from left to right, and throws a `RangeError` at the end. It serves a game's own messages too. */
export declare class Reader {
    #private;
    /** @param {Uint8Array} payload */
    constructor(payload: Uint8Array);
    /** The bytes that have not been read. */
    get left(): number;
    /** @param {number} size In bytes. */
    uint(size: number): number;
    varint(): number;
    f32(): number;
    vec3(): {
        x: number;
        y: number;
        z: number;
    };
    /**
     * @template T
     * @param {() => T} readItem
     */
    list<T>(readItem: () => T, count?: number): T[];
    bytes(): Uint8Array<ArrayBuffer>;
    text(): string;
    motion(): {
        x: number;
        y: number;
        z: number;
        heading: number;
        speed: number;
        facing: number;
    };
    condition(): {
        dead: boolean;
        idle: boolean;
        faction: number;
        partner: number;
        statuses: number[];
    };
}
/**
 * Returns `undefined` for a kind that is not the map server's, is newer than this module, or is a short form, which
 * only a `MapClient` can expand.
 * @param {number} kind
 * @param {Uint8Array} payload
 */
export declare function decode(kind: number, payload: Uint8Array): ({
    type: "castCancelled";
} & {
    id: number;
    tick: number;
}) | ({
    type: "casting";
} & {
    id: number;
    sequence: number;
    tick: number;
    skill: number;
    aim: {
        x: number;
        y: number;
        z: number;
    };
}) | ({
    type: "catalog";
} & {
    last: boolean;
    part: Uint8Array<ArrayBuffer>;
}) | ({
    type: "changed";
} & {
    id: number;
    sequence: number;
    tick: number;
    condition: {
        dead: boolean;
        idle: boolean;
        faction: number;
        partner: number;
        statuses: number[];
    };
    maxHealth: number;
}) | ({
    type: "characters";
} & {
    limit: number;
    classes: string[];
    characters: {
        id: string;
        name: string;
        class: string;
        map: string;
        preview: Uint8Array<ArrayBuffer>;
    }[];
}) | ({
    type: "corrected";
} & {
    epoch: number;
    position: {
        x: number;
        y: number;
        z: number;
    };
}) | ({
    type: "demoted";
} & {
    id: number;
    keep: number;
}) | ({
    type: "despawn";
} & {
    id: number;
}) | ({
    type: "doors";
} & {
    tick: number;
    open: Uint8Array<ArrayBuffer>;
}) | ({
    type: "healed";
} & {
    id: number;
    sequence: number;
    tick: number;
    amount: number;
    health: number;
}) | ({
    type: "hurt";
} & {
    id: number;
    sequence: number;
    tick: number;
    amount: number;
    health: number;
    source: number;
}) | ({
    type: "moved";
} & {
    id: number;
    tick: number;
    motion: {
        x: number;
        y: number;
        z: number;
        heading: number;
        speed: number;
        facing: number;
    };
}) | ({
    type: "named";
} & {
    id: number;
    sequence: number;
    tick: number;
    name: string;
}) | ({
    type: "pong";
} & {
    nonce: number;
    tick: number;
}) | ({
    type: "public";
} & {
    id: number;
    sequence: number;
    tick: number;
    data: Uint8Array<ArrayBuffer>;
}) | ({
    type: "refused";
} & {
    kind: number;
    reason: number;
}) | ({
    type: "said";
} & {
    id: number;
    sequence: number;
    tick: number;
    text: string;
}) | ({
    type: "selectionRefused";
} & {
    kind: number;
    reason: number;
    detail: string;
}) | ({
    type: "shot";
} & {
    id: number;
    sequence: number;
    tick: number;
    skill: number;
    origin: {
        x: number;
        y: number;
        z: number;
    };
    velocity: {
        x: number;
        y: number;
        z: number;
    };
    range: number;
}) | ({
    type: "snapshot";
} & {
    tick: number;
    keep: number;
    entries: import("./map-snapshot.js").Entry[];
}) | ({
    type: "spawn";
} & {
    id: number;
    tick: number;
    sequence: number;
    archetype: number;
    motion: {
        x: number;
        y: number;
        z: number;
        heading: number;
        speed: number;
        facing: number;
    };
    health: number;
    condition: {
        dead: boolean;
        idle: boolean;
        faction: number;
        partner: number;
        statuses: number[];
    };
    name: string;
    data: Uint8Array<ArrayBuffer>;
    maxHealth: number;
}) | ({
    type: "vitals";
} & {
    speed: number;
    ammo: number;
    cooling: number[][];
}) | ({
    type: "welcome";
} & {
    id: number;
    tick: number;
    epoch: number;
    position: {
        x: number;
        y: number;
        z: number;
    };
    map: string;
}) | undefined;
export declare const encode: {
    /** @param {number} epoch @param {Motion} motion @param {number} [newestTick] */
    move: (epoch: number, { x, y, z, heading, speed, facing }: Motion, newestTick?: number) => Outgoing;
    /** @param {number} skill @param {Vec3} aim @param {{ newest: number, drawn: number }} [ticks] */
    cast: (skill: number, { x, y, z }: Vec3, ticks?: {
        newest: number;
        drawn: number;
    }) => Outgoing;
    /** @param {string} text Of at most 256 bytes. */
    say: (text: string) => Outgoing;
    /** @param {number} usage */
    use: (usage: number) => Outgoing;
    /** @param {number} nonce */
    ping: (nonce: number) => Outgoing;
    getCatalog: () => Outgoing;
    switchCharacter: () => Outgoing;
    /** @param {string} id */
    chooseCharacter: (id: string) => Outgoing;
    /** @param {string} name @param {string} className @param {Uint8Array} options */
    createCharacter: (name: string, className: string, options: Uint8Array) => Outgoing;
    /** @param {string} id @param {string} name */
    renameCharacter: (id: string, name: string) => Outgoing;
    /** @param {string} id */
    deleteCharacter: (id: string) => Outgoing;
    /** @param {number} tick That of a pong. */
    echo: (tick: number) => Outgoing;
    acceptBackground: () => Outgoing;
    watchDoors: () => Outgoing;
    watchCatalog: () => Outgoing;
};
