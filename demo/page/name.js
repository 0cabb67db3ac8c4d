// The player's name, and the field that changes it.
import { element, show } from "./hud.js";
import { NameRefused, logIn } from "./login.js";

export class NameField {
  /** The name in play. */
  name = "";
  #input = /** @type {HTMLInputElement} */ (element("name"));
  /**
   * The new name, while the person is asked to confirm it.
   * @type {string | undefined}
   */
  #proposed;

  constructor() {
    const form = element("rename");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      void this.#propose(this.#input.value.trim());
    });
    form.addEventListener("focusout", ({ relatedTarget }) => {
      if (!form.contains(/** @type {Node | null} */ (relatedTarget))) this.#reset();
    });
    form.addEventListener("keydown", ({ key }) => key === "Escape" && this.#cancel());
    // Some browsers give a clicked button no focus, which would pass for a click elsewhere.
    element("name-choice").addEventListener("mousedown", (event) => event.preventDefault());
    this.#input.addEventListener("input", () => this.#ask(undefined, ""));
    element("keep-name").addEventListener("click", () => this.#cancel());
    element("start-anew").addEventListener("click", () => {
      if (this.#proposed) location.assign(`/?name=${encodeURIComponent(this.#proposed)}`);
    });
  }

  /**
   * Logs in with the name in the address, or else with this tab's last one, or else as a guest.
   * @returns {Promise<import("./login.js").Login>}
   */
  async logIn() {
    if (this.name) return logIn(this.name);
    const wanted = new URLSearchParams(location.search).get("name")?.trim();
    const usual = sessionStorage.getItem("name") ?? `Guest ${1000 + Math.floor(Math.random() * 9000)}`;
    try {
      return await this.#adopt(wanted ?? usual);
    } catch (error) {
      if (!(error instanceof NameRefused) || wanted === undefined) throw error;
      history.replaceState(null, "", "/");
      show("name-note", `The name in the address was not used. ${error.message}`);
      return this.#adopt(usual);
    }
  }

  /** @param {string} name */
  async #adopt(name) {
    const login = await logIn(name);
    this.name = name;
    this.#input.value = name;
    // Kept for the tab, so that a reload returns to the same character.
    sessionStorage.setItem("name", name);
    return login;
  }

  /** @param {string} name */
  async #propose(name) {
    if (name === this.name) return this.#cancel();
    const refusal = await logIn(name).then(
      () => undefined,
      (error) => (error instanceof NameRefused ? error.message : "The demo is not answering. Try again in a moment."),
    );
    // The person may have typed on, or clicked away.
    if (this.#input.value.trim() !== name) return;
    if (refusal) this.#ask(undefined, refusal);
    else this.#ask(name, "A new name is a new character. This one keeps its score under its own name.");
  }

  /** @param {string | undefined} proposed @param {string} note */
  #ask(proposed, note) {
    this.#proposed = proposed;
    element("name-choice").hidden = proposed === undefined;
    show("name-note", note);
  }

  #reset() {
    this.#input.value = this.name;
    this.#ask(undefined, "");
  }

  /** Gives the keys back to the game. */
  #cancel() {
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
    this.#reset();
  }
}
