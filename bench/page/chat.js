// The chat panel. Names and speech come from other players, so they are only ever text nodes.
import { element } from "./hud.js";

const MAX_LINES = 100;

export class Chat {
  #input = /** @type {HTMLInputElement} */ (element("speech"));
  #toWorld = false;

  /** @param {(text: string, toWorld: boolean) => void} speak */
  constructor(speak) {
    element("speak").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#input.value.trim()) speak(this.#input.value.trim(), this.#toWorld);
      this.#input.value = "";
      this.#input.blur();
    });
    element("reach").addEventListener("click", () => this.#changeReach());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#input.blur();
      if (event.key !== "Tab" || event.shiftKey) return;
      event.preventDefault();
      this.#changeReach();
    });
  }

  focus() {
    this.#input.focus();
  }

  /** @param {"local" | "world" | "note"} reach @param {string} name @param {string} text @param {string} [colour] */
  add(reach, name, text, colour = "") {
    const lines = element("lines");
    const wasAtEnd = lines.scrollHeight - lines.scrollTop < lines.clientHeight + 20;
    // `bdi` keeps right-to-left marks in a name from turning the rest of the line.
    const [who, what] = [name, text].map((textContent) =>
      Object.assign(document.createElement("bdi"), { textContent }),
    );
    who.style.color = colour;
    lines.appendChild(Object.assign(document.createElement("li"), { className: reach })).append(who, what);
    if (lines.children.length > MAX_LINES) lines.firstChild?.remove();
    if (wasAtEnd) lines.scrollTop = lines.scrollHeight;
  }

  #changeReach() {
    this.#toWorld = !this.#toWorld;
    Object.assign(
      element("reach"),
      this.#toWorld ? { textContent: "World", className: "world" } : { textContent: "Local", className: "" },
    );
    this.focus();
  }
}
