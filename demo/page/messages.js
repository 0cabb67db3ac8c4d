// The bundled game's messages, beside the map server's.
import { Reader, encode } from "../../protocol/js/map.js";

/** @import { Message as MapMessage, Outgoing } from "../../protocol/js/map.js" */
/** @typedef {MapMessage | NonNullable<ReturnType<typeof decodeBundled>>} Message */

/** The kinds of the messages that carry speech. */
export const Spoken = { SAY: 3, SHOUT: 64 };

/** @type {Outgoing} */
export const GET_TOTALS = [65, new Uint8Array()];

/** @type {(text: string, toWorld: boolean) => Outgoing} */
export const encodeSpeech = (text, toWorld) => [toWorld ? Spoken.SHOUT : Spoken.SAY, encode.say(text)[1]];

/** @param {number} kind @param {Uint8Array} payload */
export function decodeBundled(kind, payload) {
  const r = new Reader(payload);
  /** @type {<Name extends string, Fields>(type: Name, fields: Fields) => { type: Name } & Fields} */
  const as = (type, fields) => ({ type, ...fields });
  switch (kind) {
    case 66:
      return as("shouted", { name: r.text(), text: r.text() });
    case 67:
      return as("score", { points: r.varint(), kills: r.varint(), deaths: r.varint() });
    case 68:
      return as("totals", { players: r.varint(), linkBytes: r.uint(8), deliveredBytes: r.uint(8) });
  }
}
