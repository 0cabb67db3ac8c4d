// The client's own player: it moves at once, and the server corrects it if it must.
import { TICKS_PER_MS, encode } from "./messages.js";
import { turn } from "./world.js";

/** @import { Message, Motion, Vec3 } from "./messages.js" */

const STEER_RADIANS_PER_SECOND = 3.6;
const ACCELERATION = 22;
/** The far edge itself is outside the map. */
const EDGE_METRES = 0.5;

export class Player {
  speedLimit = 0;
  ammo = 0;
  /** When each skill may be used again. @type {Map<number, number>} */
  readyAt = new Map();
  #epoch;
  #reported = "";

  /** @param {number} epoch @param {Vec3} position */
  constructor(epoch, position) {
    this.#epoch = epoch;
    /** @type {Motion} */
    this.motion = { ...position, heading: 0, speed: 0, facing: 0 };
  }

  /** @param {Message} message @param {number} now */
  apply(message, now) {
    if (message.type === "corrected") {
      this.#epoch = message.epoch;
      this.motion = { ...this.motion, ...message.position, speed: 0 };
    } else if (message.type === "vitals") {
      this.speedLimit = message.speed;
      this.ammo = message.ammo;
      for (const [skill, ticks] of message.cooling) this.readyAt.set(skill, now + ticks / TICKS_PER_MS);
    }
  }

  /**
   * @param {number} seconds
   * @param {{ way: number | undefined, aim: number }} wish
   * @param {boolean} driving A vehicle has to turn and gather speed.
   * @param {number[]} mapSize
   */
  advance(seconds, { way, aim }, driving, [width, height]) {
    const { x, y, z, heading, speed } = this.motion;
    /** @type {(change: number, rate: number) => number} */
    const eased = (change, rate) => (driving ? Math.sign(change) * Math.min(Math.abs(change), rate * seconds) : change);
    const newHeading = turn(0, heading + eased(turn(heading, way ?? heading), STEER_RADIANS_PER_SECOND));
    const wanted = way === undefined ? 0 : this.speedLimit;
    const newSpeed = Math.min(speed + eased(wanted - speed, ACCELERATION), this.speedLimit);
    /** @type {(value: number, size: number) => number} */
    const inside = (value, size) => Math.min(Math.max(value, 0), size - EDGE_METRES);
    this.motion = {
      x: inside(x + Math.cos(newHeading) * newSpeed * seconds, width),
      y: inside(y + Math.sin(newHeading) * newSpeed * seconds, height),
      z,
      heading: newHeading,
      speed: newSpeed,
      facing: aim,
    };
  }

  /** The `Move` to send, unless the server has heard all of this. */
  report() {
    const move = encode.move(this.#epoch, this.motion);
    if (this.#reported === move[1].join()) return undefined;
    this.#reported = move[1].join();
    return move;
  }
}
