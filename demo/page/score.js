// A character's score. The map keeps points, kills and deaths for as long as the demo runs. The page adds up damage,
// and keeps it in the browser for as long.

/** @import { Message } from "./messages.js" */

export class Score {
  totals = { points: 0, kills: 0, damage: 0 };
  #key = "";
  #run = "";

  /**
   * Says whether this name has played in an earlier run of the demo, whose score is gone.
   * @param {string} name
   * @param {string} run
   */
  logIn(name, run) {
    this.#key = `score of ${name}`;
    this.#run = run;
    /** @type {{ run: string, damage: number } | null} */
    const stored = JSON.parse(localStorage.getItem(this.#key) ?? "null");
    this.totals = { points: 0, kills: 0, damage: stored?.run === run ? stored.damage : 0 };
    this.#store();
    return stored !== null && stored.run !== run;
  }

  /** @param {Message} message @param {(id: number) => boolean} isOwn */
  apply(message, isOwn) {
    if (message.type === "score") {
      this.totals.points = message.points;
      this.totals.kills = message.kills;
    } else if (message.type === "hurt" && isOwn(message.source)) {
      this.totals.damage += message.amount;
      this.#store();
    }
  }

  #store() {
    localStorage.setItem(this.#key, JSON.stringify({ run: this.#run, damage: this.totals.damage }));
  }
}
