// The hero, the vendor and the status line. Text goes in only as `textContent`, so no name can become markup.

/** @import { Hero, Request } from "./messages.js" */
/** @typedef {(request: Request) => void} Send */

/** The words for some of the reasons in `docs/reference/game-messages.md`. @type {Record<number, string>} */
const REFUSALS = {
  3: "Not so fast.",
  4: "You cannot do that now.",
  6: "That is out of reach.",
  7: "The portal is closed. The crypt takes a party.",
};
const REFUSAL_MS = 3000;
const MAX_LEVEL = 20;

/** @type {number | undefined} */
let statusTimer;
/** The prices that are shown, as text. */
let shownPrices = "";

/** @param {string} id */
export function element(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} text */
export function showStatus(text) {
  clearTimeout(statusTimer);
  element("status").textContent = text;
}

/** @param {number} reason */
export function showRefusal(reason) {
  showStatus(REFUSALS[reason] ?? "You lack the gold or the item for that.");
  statusTimer = setTimeout(() => showStatus(""), REFUSAL_MS);
}

/** @param {Hero} hero @param {Send} send */
export function showHero({ experience, inventory }, send) {
  element("hero").hidden = false;
  // As `Hero::level` in src/hero.rs.
  element("level").textContent = `${Math.min(1 + Math.floor(Math.sqrt(experience / 100)), MAX_LEVEL)}`;
  element("gold").textContent = `${inventory.get("gold") ?? 0}`;
  const items = [...inventory].filter(([item]) => item !== "gold");
  const rows = items.map(([item, count]) => {
    const drink = button("Drink", () => send({ type: "drink", value: item }));
    return row(`${item} × ${count}`, item === "potion" ? [drink] : []);
  });
  element("inventory").replaceChildren(...rows);
}

/** @param {Map<string, bigint>} prices @param {Send} send */
export function showPrices(prices, send) {
  element("vendor").hidden = false;
  // A button that was replaced in the middle of a click would miss it.
  if (shownPrices === [...prices].join()) return;
  shownPrices = [...prices].join();
  const rows = [...prices].map(([item, price]) =>
    row(`${item}: ${price} gold`, [
      button("Buy", () => send({ type: "buy", value: item })),
      button("Sell", () => send({ type: "sell", value: item })),
    ]),
  );
  element("wares").replaceChildren(...rows);
}

/** @param {string} text @param {HTMLElement[]} buttons */
function row(text, buttons) {
  const item = document.createElement("li");
  item.appendChild(document.createElement("span")).textContent = text;
  item.append(...buttons);
  return item;
}

/** @param {string} label @param {() => void} act */
function button(label, act) {
  const made = document.createElement("button");
  made.textContent = label;
  made.addEventListener("click", act);
  // A click leaves the focus where it is. Otherwise Space, which attacks, would press the button again.
  made.addEventListener("mousedown", (event) => event.preventDefault());
  return made;
}
