// What the person has said and the map has not yet repeated. It touches neither the page nor the socket.

const MAX_LINE_BYTES = 256;
const MAX_WAITING_LINES = 20;
/** The map allows one line a second, after the first few. */
const RETRY_MS = 1000;
/**
 * The gateway gives a new map what it held back during a portal, ahead of the page's first ping. That map's repeating of
 * a line may follow its first pong within the tick, so only the second shows that it never had the line.
 */
const PONGS_AFTER_ANY_ANSWER = 2;

/** @typedef {{ text: string, toWorld: boolean }} Line */

/** Cuts text into lines that the map accepts, between words where it can. @param {string} text */
function cut(text) {
  const lines = [];
  let rest = text.replace(/\p{Cc}/gu, " ").trim();
  while (rest) {
    const { read } = new TextEncoder().encodeInto(rest, new Uint8Array(MAX_LINE_BYTES));
    const space = rest.lastIndexOf(" ", read);
    const end = read < rest.length && space > 0 ? space : read;
    lines.push(rest.slice(0, end));
    rest = rest.slice(end).trimStart();
  }
  return lines;
}

/** Lines go one at a time, so that each answer of the map's belongs to the first. */
export class SpeechQueue {
  /** @type {Line[]} */
  lines = [];
  /** Whether the map has refused a line as too fast since the queue was last empty. */
  wasTooFast = false;
  #isAwaitingAnswer = false;
  #notBefore = 0;
  /** After a change of map: how many more pongs show that the awaited answer will not come. */
  #pongsToWait = 0;

  /** Takes all of the text, or none if there is no room. @param {string} text @param {boolean} toWorld */
  add(text, toWorld) {
    const lines = cut(text);
    if (this.lines.length + lines.length > MAX_WAITING_LINES) return false;
    this.lines.push(...lines.map((text) => ({ text, toWorld })));
    return true;
  }

  /** Offers `send` the next line, if one is due. @param {number} now @param {(line: Line) => boolean} send */
  flush(now, send) {
    if (this.lines.length === 0 || this.#isAwaitingAnswer || now < this.#notBefore) return;
    this.#isAwaitingAnswer = send(this.lines[0]);
    this.#pongsToWait = 0;
  }

  /** The map has repeated a line of this player's. */
  confirm() {
    if (!this.#isAwaitingAnswer) return;
    this.#isAwaitingAnswer = false;
    this.lines.shift();
    if (this.lines.length === 0) this.wasTooFast = false;
  }

  /** @param {number} now @param {boolean} wasTooFast */
  refuse(now, wasTooFast) {
    this.#isAwaitingAnswer = false;
    this.#notBefore = now + RETRY_MS;
    this.wasTooFast = wasTooFast;
  }

  /** A line that is on its way may still reach the next map, so it does not go again at once. */
  leaveMap() {
    this.#pongsToWait = PONGS_AFTER_ANY_ANSWER;
  }

  notePong() {
    if (this.#pongsToWait === 0) return;
    this.#pongsToWait -= 1;
    if (this.#pongsToWait === 0) this.#isAwaitingAnswer = false;
  }
}
