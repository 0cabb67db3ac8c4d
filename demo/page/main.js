// Logs in, and ties the connection, the game and the screen together.
import { Client, Reason, SendError } from "../../protocol/js/fangate.js";
import { MapClient, Usage } from "../../protocol/js/map.js";
import { Chat } from "./chat.js";
import { Controls } from "./controls.js";
import { Game } from "./game.js";
import { Guide } from "./guide.js";
import { Hud, element, show } from "./hud.js";
import { decodeBundled } from "./messages.js";
import { NameField } from "./name.js";
import { Scene } from "./scene.js";
import { Score } from "./score.js";

/** @import { Outgoing } from "../../protocol/js/map.js" */
/** @import { Message } from "./messages.js" */

const ROUTE = "world";
/** The demo is on this machine, so asking often costs nobody anything. */
const MAX_RETRY_MS = 2000;
const DEMO_IS_AWAY = `The demo is not answering. Start it with “fangate demo --port\u00a0${location.port}”, and this page will join it.`;

/** The stay on the present map. @type {Game | undefined} */
export let game;
/** @type {Client | undefined} */
let client;

const world = new MapClient(send);
const canvas = /** @type {HTMLCanvasElement} */ (element("scene"));
const scene = new Scene(canvas);
const score = new Score();
const nameField = new NameField();
const guide = new Guide();
const chat = new Chat(send);
const hud = new Hud((slot) => {
  // The pointer is on the skill's button, so it says nothing about where to strike.
  const angle = game?.angleToNearestEnemy();
  if (angle !== undefined) controls.aim = angle;
  cast(slot);
});
const controls = new Controls(canvas, {
  cast,
  press(code) {
    if (code === "KeyE") game?.use(Usage.VEHICLE);
    else if (code === "KeyC") game?.use(Usage.CAMERA);
    else if (code === "KeyH") guide.openHelp();
    else if (code === "Tab") chat.focus(true);
    else if (code.endsWith("Enter")) chat.focus();
  },
});

/** @param {number} slot */
function cast(slot) {
  game?.cast(slot, controls.aim, performance.now());
}

/** Whether it was queued. @param {Outgoing} message */
function send([kind, payload]) {
  try {
    client?.send(ROUTE, kind, payload);
    return client !== undefined;
  } catch (error) {
    // The client's events tell the person what is wrong.
    if (error instanceof SendError) return false;
    throw error;
  }
}

/** Forgets the map. @param {"connecting" | "closed"} state @param {string} notice */
function leave(state, notice) {
  game = undefined;
  world.clear();
  chat.leaveMap();
  hud.showAbsence();
  document.body.dataset.state = state;
  show("notice", notice);
}

/** @param {Message} message */
function hear(message) {
  const now = performance.now();
  if (message.type === "welcome") game = new Game(world, send, now);
  if (!game) return;
  game.apply(message, now);
  score.apply(message, (id) => world.isOwn(id));
  chat.apply(message, world, nameField.name, now);
  if (world.catalog && world.own && document.body.dataset.state !== "playing") {
    document.body.dataset.state = "playing";
    show("notice", "");
    guide.arrive(world.catalog.map);
  }
}

/** Waits for the demo, and plays until it stops answering or the gateway ends the session for good. */
async function connect() {
  let login;
  try {
    login = await nameField.logIn();
  } catch {
    leave("connecting", DEMO_IS_AWAY);
    setTimeout(connect, MAX_RETRY_MS);
    return;
  }
  const { gateway, run } = login;
  score.logIn(nameField.name, run);
  const token = async () => {
    const fresh = await nameField.logIn().catch(() => undefined);
    if (fresh?.run === run) return fresh.token;
    // A demo that is started again has other keys, and its gateway may have another address.
    client?.close();
    void connect();
    throw new Error("the demo has ended");
  };
  client = new Client(gateway, { token, maxBackoffMs: MAX_RETRY_MS });
  listenTo(client);
}

/** @param {Client} client */
function listenTo(client) {
  const waitForMap = () => leave("connecting", "The map server is away. Waiting for it…");
  client.on("connected", ({ routes }) => routes.every(({ up }) => up) || waitForMap());
  client.on("message", ({ kind, payload }) => {
    for (const message of world.receive(kind, payload, performance.now())) hear(message);
    const bundled = decodeBundled(kind, payload);
    if (bundled) hear(bundled);
  });
  client.on("transferred", () => {
    score.transfer();
    leave("connecting", "Through the portal…");
  });
  client.on("routeDown", waitForMap);
  client.on("reconnecting", () => leave("connecting", "The connection was lost. Trying again…"));
  client.on("closed", ({ reason, message }) => {
    if (reason === Reason.NORMAL) leave("connecting", DEMO_IS_AWAY);
    else if (reason === Reason.REPLACED)
      leave("closed", "This name is playing in another tab. Reload to play it here.");
    else leave("closed", `The gateway ended this session: ${message}. Reload to play again.`);
  });
}

function drawFrame() {
  requestAnimationFrame(drawFrame);
  const now = performance.now();
  const catalog = game?.world.catalog;
  if (!game || !catalog) return;
  game.advance(now, controls.wish);
  scene.draw(game, catalog, controls.zoom, now);
  hud.draw(game, catalog, score, now);
}

// Timers, because a slow or hidden page gets few frames or none.
setInterval(() => {
  game?.advance(performance.now(), controls.wish);
  if (controls.heldSlot !== undefined) cast(controls.heldSlot);
  chat.advance(performance.now());
}, 100);
setInterval(() => game?.measure(performance.now()), 1000);
requestAnimationFrame(drawFrame);

void connect();
