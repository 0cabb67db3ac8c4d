// Logs in, joins the parts of the page, and runs its frames.
import { Client } from "/fangate/fangate.js";
import { MapClient, distance, encode } from "/fangate/map.js";
import { attack, nearest, walk } from "./controls.js";
import { draw } from "./draw.js";
import { connect } from "./messages.js";
import { element, showHero, showPrices, showRefusal, showStatus } from "./panels.js";

/** @import { Request } from "./messages.js" */

const ROUTE = "world";
/** A little less than the rules allow, since the server hears of each step later. */
const REACH_METRES = 4;

/**
 * `fangate dev` lets anybody in. A shipped game asks its own login service here.
 * @param {string} user
 * @returns {Promise<{ url: string, token: string }>}
 */
async function logIn(user) {
  const response = await fetch(`/login?${new URLSearchParams({ user })}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {string} user */
async function play(user) {
  const { url } = await logIn(user);
  // With a function for its token, the client logs in again by itself after an outage.
  const client = new Client(url, { token: async () => (await logIn(user)).token });
  client.on("reconnecting", () => showStatus("The connection was lost. Trying again…"));
  client.on("routeDown", () => showStatus("Waiting for the map…"));
  client.on("closed", ({ message }) => showStatus(`The session has ended: ${message}`));

  // The map client keeps track of every creature. The game's own messages are typed, from src/messages.rs.
  const map = MapClient.follow(client, {
    route: ROUTE,
    onMessage(message) {
      if (message.type === "welcome") showStatus("");
      if (message.type === "refused") showRefusal(message.reason);
    },
  });
  const game = connect(client, (notice) => {
    if (notice.type === "hero") showHero(notice.value, send);
    if (notice.type === "prices") showPrices(notice.value, send);
  });

  /** @param {Request} request */
  function send(request) {
    if (map.own) game.send(request);
  }

  /** @param {string} creature */
  function withinReach(creature) {
    const ghost = nearest(map, (ghost) => map.archetypeOf(ghost)?.name === creature);
    return ghost && distance(ghost.motion, map.motion) <= REACH_METRES ? ghost : undefined;
  }

  const line = /** @type {HTMLInputElement} */ (element("line"));
  element("chat").hidden = false;
  element("chat").addEventListener("submit", (event) => {
    event.preventDefault();
    if (map.own && line.value.trim()) client.send(ROUTE, ...encode.say(line.value.trim()));
    line.value = "";
    line.blur();
  });
  addEventListener("keydown", (event) => {
    if (event.target === line) return;
    if (event.code === "Space") attack(map, performance.now());
    if (event.code === "Enter" && event.target === document.body) {
      event.preventDefault();
      line.focus();
    }
    const bag = event.code === "KeyE" && !event.repeat && withinReach("loot_bag");
    if (bag) send({ type: "pick_up", value: bag.id });
  });

  // The vendor is asked again and again, so that a price which you change in the content shows at once.
  setInterval(() => {
    if (withinReach("vendor") && !map.own?.condition.dead) send({ type: "prices" });
    else element("vendor").hidden = true;
  }, 400);
  // A hidden tab has no frames, and the map still needs to hear from its client.
  setInterval(() => map.update(performance.now()), 100);

  let lastFrame = performance.now();
  function frame() {
    const now = performance.now();
    walk(map, (now - lastFrame) / 1000);
    lastFrame = now;
    map.update(now);
    draw(map, now);
    requestAnimationFrame(frame);
  }
  frame();
  element("name").textContent = user;
}

/** @param {unknown} [error] */
function askForName(error) {
  element("login").hidden = false;
  if (error instanceof Error) showStatus(error.message);
}

// The form puts the name into the address, so a reload keeps it.
const user = new URLSearchParams(location.search).get("user");
if (user) play(user).catch(askForName);
else askForName();
