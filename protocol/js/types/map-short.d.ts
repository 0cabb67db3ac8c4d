import type { Ghost } from "./map-ghost.js";
import type { Message } from "./map-messages.js";
/** @param {number} kind */
export declare const isShort: (kind: number) => boolean;
/**
 * Returns a short message in its ordinary form, or `undefined` if there is no ghost of its creature.
 * @param {number} kind
 * @param {Uint8Array} payload
 * @param {Map<number, Ghost>} ghosts
 * @returns {Message | undefined}
 */
export declare function expandShort(kind: number, payload: Uint8Array, ghosts: Map<number, Ghost>): Message | undefined;
