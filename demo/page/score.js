// A character's score. The map keeps points, kills and deaths. The page adds up damage, and keeps it in the
// browser for as long as the map keeps the rest.

/** @import { Message } from "./messages.js" */

/** @typedef {{ points: number, kills: number, deaths: number }} Counts */
/** @typedef {Counts & { damage: number, run: string, creature: string }} Stored */

/** @type {(keyof Counts)[]} */
const COUNTS = ["points", "kills", "deaths"];

export class Score {
  /** @type {Stored} */
  totals = { points: 0, kills: 0, deaths: 0, damage: 0, run: "", creature: "" };
  #key = "";
  #run = "";
  #isInTransfer = false;
  /**
   * Present from a welcome until the map has told the score: the map and the creature's id.
   * @type {string | undefined}
   */
  #arrivedAs;

  /** @param {string} name @param {string} run */
  logIn(name, run) {
    this.#key = `score of ${name}`;
    this.#run = run;
  }

  transfer() {
    this.#isInTransfer = true;
  }

  /** @param {Message} message @param {(id: number) => boolean} isOwn */
  apply(message, isOwn) {
    if (message.type === "welcome") {
      this.#arrivedAs = `${message.map}/${message.id}`;
    } else if (message.type === "score") {
      if (this.#arrivedAs) this.#arrive(this.#arrivedAs, message);
      for (const count of COUNTS) this.totals[count] = message[count];
      this.#store();
    } else if (message.type === "hurt" && isOwn(message.source)) {
      this.totals.damage += message.amount;
      this.#store();
    }
  }

  /** Keeps the damage if this is the character that dealt it. @param {string} creature @param {Counts} counts */
  #arrive(creature, counts) {
    /** @type {Stored} */
    const stored = JSON.parse(localStorage.getItem(this.#key) ?? "null") ?? this.totals;
    const hasLostNothing = stored.run === this.#run && COUNTS.every((count) => counts[count] >= stored[count]);
    const isKnown = this.#isInTransfer || stored.creature === creature || COUNTS.some((count) => counts[count] > 0);
    this.totals.damage = hasLostNothing && isKnown ? stored.damage : 0;
    this.totals.run = this.#run;
    this.totals.creature = creature;
    this.#arrivedAs = undefined;
    this.#isInTransfer = false;
  }

  #store() {
    localStorage.setItem(this.#key, JSON.stringify(this.totals));
  }
}
