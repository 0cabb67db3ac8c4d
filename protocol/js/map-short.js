// The short forms of a move, a cast and a wound, which leave out what the client's ghost has.
import { Reader } from "./map-messages.js";

/** @import { Ghost } from "./map-ghost.js" */
/** @import { Message } from "./map-messages.js" */

const SHORT_MOVE = 61;
const SHORT_CASTING = 62;
const SHORT_HURT = 63;
const STEP_OF_TURN = (2 * Math.PI) / 256;
const STEP_OF_AIM = (2 * Math.PI) / 65_536;

/** @param {number} kind */
export const isShort = (kind) => kind >= SHORT_MOVE && kind <= SHORT_HURT;

/** The first tick from `last` on that ends in this byte. @param {number} low @param {number} last */
const tickFrom = (low, last) => (last + ((low - last) & 0xff)) & 0xffff;

/** The coordinate nearest to `metres` whose steps of 1/64 m end in these 12 bits. @param {number} low @param {number} metres */
const nearest = (low, metres) => metres + (((low - metres * 64) << 20) >> 20) / 64;

/**
 * Returns a short message in its ordinary form, or `undefined` if there is no ghost of its creature.
 * @param {number} kind
 * @param {Uint8Array} payload
 * @param {Map<number, Ghost>} ghosts
 * @returns {Message | undefined}
 */
export function expandShort(kind, payload, ghosts) {
  const input = new Reader(payload);
  const id = input.varint();
  const ghost = ghosts.get(id);
  if (!ghost) return undefined;
  if (kind === SHORT_MOVE) return expandMove(input, ghost);
  const sequence = input.uint(1);
  const tick = tickFrom(input.uint(1), ghost.eventTick);
  if (kind === SHORT_CASTING)
    return { type: "casting", id, sequence, tick, skill: input.varint(), aim: readAim(input) };
  const amount = input.varint();
  return { type: "hurt", id, sequence, tick, amount, health: ghost.health - amount, source: input.varint() };
}

/** @param {Reader} input */
function readAim(input) {
  const yaw = input.uint(2) * STEP_OF_AIM;
  // As an angle, the pitch is the same whether it is read with a sign or without.
  const pitch = input.left >= 2 ? input.uint(2) * STEP_OF_AIM : 0;
  return { x: Math.cos(yaw) * Math.cos(pitch), y: Math.sin(yaw) * Math.cos(pitch), z: Math.sin(pitch) };
}

/** @param {Reader} input @param {Ghost} ghost @returns {Message} */
function expandMove(input, { id, reported, reportedTick }) {
  const tick = tickFrom(input.uint(1), reportedTick);
  const place = input.uint(3);
  const heading = input.uint(1) * STEP_OF_TURN;
  const speed = input.uint(1) / 4;
  const facing = input.left >= 1 ? input.uint(1) * STEP_OF_TURN : heading;
  const z = input.left >= 2 ? input.uint(2) / 64 : 0;
  const x = nearest(place & 0xfff, reported.x);
  const y = nearest(place >> 12, reported.y);
  return { type: "moved", id, tick, motion: { x, y, z, heading, speed, facing } };
}
