// The chat panel. Names and speech come from other players, so they are only ever text nodes.
import { element, show } from "./hud.js";
import { isBotName } from "./login.js";
import { Spoken, encodeSpeech } from "./messages.js";
import { factionColour } from "./paint.js";
import { SpeechQueue } from "./speech.js";

/** @import { MapClient, Outgoing } from "../../protocol/js/map.js" */
/** @import { Message } from "./messages.js" */

const MAX_LINES = 100;
/** How long a bot's line is shown before another may take its place. */
const CHATTER_MS = 4000;
/** The reason of a refusal for speaking too often. */
const TOO_SOON = 3;

/** `bdi` keeps right-to-left marks in a name from turning the rest of the line. @param {string} textContent */
const isolated = (textContent) => Object.assign(document.createElement("bdi"), { textContent });

export class Chat {
  /** Whether the connection works. Lines wait while it does not. */
  isConnected = false;
  #input = /** @type {HTMLInputElement} */ (element("speech"));
  #toWorld = false;
  #queue = new SpeechQueue();
  #send;
  #isOnMap = false;
  /** Whether lines may have been said since the page lost its map, which it will never hear. */
  #hasGap = false;
  /** Whether what is in the field found no room in the queue. */
  #isOverfull = false;
  #chatterUntil = 0;

  /** @param {(message: Outgoing) => boolean} send */
  constructor(send) {
    this.#send = send;
    element("speak").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    element("reach").addEventListener("click", () => this.focus(!this.#toWorld));
    this.#input.addEventListener("input", () => (this.#isOverfull = false));
    this.#input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#input.blur();
      if (event.key !== "Tab" || event.shiftKey) return;
      event.preventDefault();
      this.focus(!this.#toWorld);
    });
    // What is unsent at a reload comes back in the field.
    this.#input.value = sessionStorage.getItem("unsent") ?? "";
    addEventListener("pagehide", () => {
      const unsent = [...this.#queue.lines.map(({ text }) => text), this.#input.value];
      sessionStorage.setItem("unsent", unsent.join(" ").trim());
    });
  }

  /** @param {boolean} toWorld */
  focus(toWorld = this.#toWorld) {
    this.#toWorld = toWorld;
    show("reach", toWorld ? "World" : "Local");
    element("reach").classList.toggle("world", toWorld);
    this.#input.focus();
  }

  /** @param {Message} message @param {MapClient} world @param {string} ownName @param {number} now */
  apply(message, world, ownName, now) {
    if (message.type === "welcome") {
      this.#isOnMap = true;
      if (this.#hasGap) this.tell("You were away, and have missed whatever was said meanwhile.");
      this.#hasGap = false;
    } else if (message.type === "pong") {
      this.#queue.notePong();
    } else if (message.type === "refused" && Object.values(Spoken).includes(message.kind)) {
      this.#queue.refuse(now, message.reason === TOO_SOON);
    } else if (message.type === "shouted") {
      if (message.name === ownName) this.#queue.confirm();
      this.#add("world", message.name, message.text, "");
    } else if (message.type === "said") {
      if (message.id === world.ownId) this.#queue.confirm();
      const speaker = world.ghosts.get(message.id);
      const name = speaker?.name ?? "";
      const colour = factionColour(world.catalog?.factions[speaker?.condition.faction ?? 0].name);
      if (isBotName(name)) this.#showChatter(name, message.text, now);
      else this.#add("local", name, message.text, colour);
    } else {
      return;
    }
    this.advance(now);
  }

  /** Shows a line of the page's own. @param {string} text */
  tell(text) {
    this.#append("page", [isolated(text)]);
  }

  /** Call it before {@link leaveMap} if the page will not hear what is said until it is back. */
  noteGap() {
    this.#hasGap ||= this.#isOnMap;
  }

  leaveMap() {
    this.#isOnMap = false;
    this.#queue.leaveMap();
    show("chatter", "");
  }

  /** Sends what is due, and shows what waits. Call it several times a second. @param {number} now */
  advance(now) {
    if (this.#isOnMap && this.isConnected)
      this.#queue.flush(now, ({ text, toWorld }) => this.#send(encodeSpeech(text, toWorld)));
    const texts = this.#queue.lines.map(({ text }) => text);
    if (element("unsent").textContent !== texts.join("")) {
      const items = texts.map((textContent) => Object.assign(document.createElement("li"), { textContent }));
      element("unsent").replaceChildren(...items);
    }
    show("chat-note", this.#note());
  }

  #note() {
    if (this.#isOverfull) return "That is too much at once. Shorten it, or wait until the rest has gone.";
    if (this.#queue.lines.length === 0) return "";
    if (!this.#isOnMap || !this.isConnected) return "This will be sent when you are back.";
    return this.#queue.wasTooFast ? "You are talking fast, so this waits its turn." : "";
  }

  #submit() {
    this.#isOverfull = !this.#queue.add(this.#input.value, this.#toWorld);
    if (!this.#isOverfull) {
      this.#input.value = "";
      this.#input.blur();
    }
    this.advance(performance.now());
  }

  /** Bots share one line, so that they never push a person's out of sight. @param {string} name @param {string} text @param {number} now */
  #showChatter(name, text, now) {
    if (now < this.#chatterUntil) return;
    this.#chatterUntil = now + CHATTER_MS;
    show("chatter", `${name}: ${text}`);
  }

  /** @param {"local" | "world"} reach @param {string} name @param {string} text @param {string} colour */
  #add(reach, name, text, colour) {
    const who = isolated(name);
    who.style.color = colour;
    this.#append(reach, [who, isolated(text)]);
  }

  /** @param {"local" | "world" | "page"} className @param {HTMLElement[]} parts */
  #append(className, parts) {
    const lines = element("lines");
    const wasAtEnd = lines.scrollHeight - lines.scrollTop < lines.clientHeight + 20;
    lines.appendChild(Object.assign(document.createElement("li"), { className })).append(...parts);
    if (lines.children.length > MAX_LINES) lines.firstChild?.remove();
    if (wasAtEnd) lines.scrollTop = lines.scrollHeight;
  }
}
