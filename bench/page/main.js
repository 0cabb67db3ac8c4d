// Logs in, and ties the connection, the game and the screen together.
import { Client, Reason, SendError } from "../../protocol/js/fangate.js";
import { Chat } from "./chat.js";
import { Controls } from "./controls.js";
import { Game } from "./game.js";
import { Hud, element, show } from "./hud.js";
import { Usage, decode, encode } from "./messages.js";
import { factionColour, title } from "./paint.js";
import { Scene } from "./scene.js";

/** @import { Message, Outgoing } from "./messages.js" */

const ROUTE = "world";
const SIGHTS = new Map([["oman", "The sand wyrm is north, jackals west and south, wagons and the portal east."]]);

/** The stay on the present map. @type {Game | undefined} */
export let game;
/** @type {Client | undefined} */
let client;

const canvas = /** @type {HTMLCanvasElement} */ (element("scene"));
const [scene, hud] = [new Scene(canvas), new Hud()];
const chat = new Chat((text, toWorld) => send(encode.speech(text, toWorld)));
const controls = new Controls(canvas, {
  cast: (slot) => game?.cast(slot, performance.now()),
  press(code) {
    if (code === "KeyE") game?.use(Usage.VEHICLE);
    else if (code === "KeyC") game?.use(Usage.CAMERA);
    else if (code.endsWith("Enter")) chat.focus();
  },
});

/** @param {Outgoing} message */
function send([kind, payload]) {
  try {
    client?.send(ROUTE, kind, payload);
  } catch (error) {
    // The client's events tell the person what is wrong.
    if (!(error instanceof SendError)) throw error;
  }
}

/** Forgets the map. @param {"connecting" | "closed"} state @param {string} notice */
function leave(state, notice) {
  game = undefined;
  document.body.dataset.state = state;
  show("notice", notice);
}

/** @param {Message} message */
function hear(message) {
  const now = performance.now();
  if (message.type === "welcome") game = new Game(message, send, now);
  if (message.type === "shouted") chat.add("world", message.name, message.text);
  if (!game) return;
  game.apply(message, now);
  const { catalog, own, ghosts } = game.world;
  if (message.type === "said") {
    const speaker = ghosts.get(message.id);
    const colour = factionColour(catalog?.factions[speaker?.condition.faction ?? 0].name);
    chat.add("local", speaker?.name ?? "", message.text, colour);
  }
  if (catalog && own && document.body.dataset.state !== "playing") {
    document.body.dataset.state = "playing";
    show("notice", "");
    chat.add("note", title(catalog.map), SIGHTS.get(catalog.map) ?? "The radar's ring leads back.");
  }
}

/** @param {string} name @returns {Promise<{ gateway: string, token: string }>} */
async function logIn(name) {
  const response = await fetch("/login", { method: "POST", body: name });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {string} name */
async function connect(name) {
  const { gateway } = await logIn(name);
  client = new Client(gateway, { token: async () => (await logIn(name)).token, maxAttempts: 5 });
  client.on("message", ({ kind, payload }) => {
    const message = decode(kind, payload);
    if (message) hear(message);
  });
  client.on("transferred", () => leave("connecting", "Through the portal…"));
  client.on("routeDown", () => leave("connecting", "The map server is away. Waiting for it…"));
  client.on("reconnecting", () => leave("connecting", "The connection was lost. Trying again…"));
  client.on("closed", ({ reason, message }) => {
    if (reason === Reason.REPLACED) leave("closed", "Somebody has logged in with this name.");
    else leave("closed", `Disconnected: ${message}. Is the demo still running?`);
  });
}

/** Kept for the tab, so that a reload returns to the same character. */
function chooseName() {
  const guest = `Guest ${100 + Math.floor(Math.random() * 900)}`;
  const name = new URLSearchParams(location.search).get("name") ?? sessionStorage.getItem("name") ?? guest;
  sessionStorage.setItem("name", name);
  return name;
}

function drawFrame() {
  requestAnimationFrame(drawFrame);
  const [now, catalog] = [performance.now(), game?.world.catalog];
  if (!game || !catalog) return;
  game.advance(now, controls.wish);
  scene.draw(game, catalog, controls.zoom, now);
  hud.draw(game, catalog, now);
}

// Timers, because a slow or hidden page gets few frames or none.
setInterval(() => {
  game?.advance(performance.now(), controls.wish);
  game?.report();
  if (controls.heldSlot !== undefined) game?.cast(controls.heldSlot, performance.now());
}, 100);
setInterval(() => game?.measure(performance.now()), 1000);
requestAnimationFrame(drawFrame);

const name = chooseName();
Object.assign(element("name"), { value: name });
connect(name).catch((error) => leave("closed", error.message));
