// Plays with a release's JavaScript client, and prints each step that has worked. tests/system/compat.rs runs it.
//
//   node released-client.js LIBRARY_FOLDER GATEWAY_URL TOKEN
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { WebSocket } from "ws";

const PATIENCE_MS = 60_000;
const [folder, url, token] = process.argv.slice(2);
const load = (file) => import(pathToFileURL(join(folder, file)).href);
const { Client } = await load("fangate.js");
const { MapClient, encode } = await load("map.js");

let socket;
globalThis.WebSocket = class extends WebSocket {
  constructor(...options) {
    super(...options);
    socket = this;
  }
};

const client = new Client(url, { token: async () => token });
const send = ([kind, payload]) => client.send("world", kind, payload);
const map = new MapClient(send);
let hasResumed = false;
client.on("message", ({ kind, payload }) => map.receive(kind, payload, performance.now()));
client.on("resumed", () => (hasResumed = true));

async function until(what, condition) {
  const deadline = performance.now() + PATIENCE_MS;
  while (!condition()) {
    if (performance.now() > deadline) throw new Error(`never happened: ${what}`);
    map.update(performance.now());
    await sleep(20);
  }
}

const findHare = () => [...map.ghosts.values()].find((ghost) => map.archetypeOf(ghost)?.name === "hare");
await until("the hare is in view", findHare);
const hare = findHare();
console.log(`entered ${map.catalog.map}`);

// The cast is sent as the connection breaks, so only a resume can bring it to the map.
socket.terminate();
const jab = map.catalog.skills.findIndex((skill) => skill.name === "jab");
send(encode.cast(jab, { x: 1, y: 0, z: 0 }));
await until("the session resumes", () => hasResumed);
console.log("resumed");
await until("the hare is dead", () => hare.health === 0);
console.log("killed the hare");
client.close();
