// Logs in, and ties the connection, the game and the screen together.
import { MapClient, Usage } from "../../protocol/js/map.js";
import { Chat } from "./chat.js";
import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { Game } from "./game.js";
import { Guide } from "./guide.js";
import { Hud, element, show } from "./hud.js";
import { decodeBundled } from "./messages.js";
import { NameField } from "./name.js";
import { Scene } from "./scene.js";
import { Score } from "./score.js";

/** @import { Client } from "../../protocol/js/fangate.js" */
/** @import { Outgoing } from "../../protocol/js/map.js" */
/** @import { Message } from "./messages.js" */

/** The stay on the present map. @type {Game | undefined} */
export let game;
/** Why the connection does not work, or empty while it does. It comes before any other notice. */
let trouble = "Connecting…";
/** Why the player is on no map. */
let absence = "Connecting…";

/** What the present client knows of its map. */
let world = new MapClient(send);

const canvas = /** @type {HTMLCanvasElement} */ (element("scene"));
const scene = new Scene(canvas);
const score = new Score();
const nameField = new NameField();
const guide = new Guide();
const chat = new Chat(send);
const hud = new Hud((slot) => {
  if (slot === game?.dodgeSlot) {
    dodge();
    return;
  }
  // The pointer is on the skill's button, so it says nothing about where to strike.
  const angle = game?.angleToNearestEnemy();
  if (angle !== undefined) controls.aim = angle;
  cast(slot);
});
const controls = new Controls(canvas, {
  cast,
  press(code) {
    if (code === "KeyE") game?.use(Usage.VEHICLE);
    else if (code === "Space") dodge();
    else if (code === "KeyC") game?.use(Usage.CAMERA);
    else if (code === "KeyH") guide.openHelp();
    else if (code === "Tab") chat.focus(true);
    else if (code.endsWith("Enter")) chat.focus();
  },
});

/** @param {number} slot */
function cast(slot, aim = controls.aim) {
  if (trouble !== "") return;
  const now = performance.now();
  // A skill starts from where the player is at this moment, which is past the last frame.
  game?.advance(now, wish());
  game?.cast(slot, aim, now);
}

/** Rolls the way that the player walks, or else the way that it faces. */
function dodge() {
  if (game) cast(game.dodgeSlot, controls.wish.way);
}

/** Sends a message, and returns whether it was queued. @param {Outgoing} message @returns {boolean} */
function send(message) {
  return connection.send(message);
}

function showState() {
  const isPlaying = trouble === "" && absence === "";
  document.body.dataset.state = isPlaying ? "playing" : "connecting";
  show("notice", trouble || absence);
  chat.isConnected = trouble === "";
  if (!isPlaying) hud.showAbsence();
}

/** Forgets the map. @param {string} cause */
function leave(cause) {
  game = undefined;
  absence = cause;
  chat.leaveMap();
  showState();
}

/** Leaves the map in a way that loses what is said meanwhile. @param {string} cause */
function loseMap(cause) {
  chat.noteGap();
  leave(cause);
}

/** @param {Message} message */
function hear(message) {
  const now = performance.now();
  if (message.type === "welcome") game = new Game(world, send, now);
  if (!game) return;
  game.apply(message, now);
  score.apply(message, (id) => world.isOwn(id));
  chat.apply(message, world, nameField.name, now);
  if (world.catalog && world.own && absence !== "") {
    absence = "";
    showState();
    guide.arrive(world.catalog.map);
  }
}

/** @param {Client} client */
function listenTo(client) {
  world = MapClient.follow(client, { onMessage: hear });
  const waitForMap = () => loseMap("The map server is away. Waiting for it…");
  client.on("connected", ({ routes }) => routes.every(({ up }) => up) || waitForMap());
  client.on("message", ({ kind, payload }) => {
    const bundled = decodeBundled(kind, payload);
    if (bundled) hear(bundled);
  });
  client.on("transferred", () => {
    controls.passPortal();
    leave("Through the portal…");
  });
  client.on("routeDown", waitForMap);
  client.on("resumed", () => game?.resume(performance.now()));
}

const connection = new Connection(() => nameField.logIn(), {
  start(client, run) {
    const isScoreNew = score.logIn(nameField.name, run);
    if (isScoreNew) chat.tell("The demo was started again, so your character and its score are new.");
    listenTo(client);
  },
  trouble(cause) {
    trouble = cause;
    showState();
  },
  lose: () => loseMap("Connecting…"),
  end(cause) {
    trouble = cause;
    leave(cause);
    document.body.dataset.state = "closed";
  },
});

/** The player stands still while the connection does not work, since nothing around it is current. */
const wish = () => (trouble === "" ? controls.wish : { ...controls.wish, way: undefined });

function drawFrame() {
  requestAnimationFrame(drawFrame);
  const now = performance.now();
  const catalog = game?.world.catalog;
  if (!game || !catalog) return;
  game.advance(now, wish());
  scene.draw(game, catalog, controls.zoom, now);
  if (trouble === "") hud.draw(game, catalog, score, now);
}

// Timers, because a slow or hidden page gets few frames or none.
setInterval(() => {
  game?.advance(performance.now(), wish());
  if (controls.heldSlot !== undefined) cast(controls.heldSlot);
  chat.advance(performance.now());
}, 100);
setInterval(() => game?.measure(performance.now()), 1000);
requestAnimationFrame(drawFrame);
