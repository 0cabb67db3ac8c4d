// The JavaScript client, behind the commands that protocol/client/tests/scenarios/player.rs describes.
import { Client } from "../../../protocol/js/fangate.js";

const TOKEN = "a.b.c";

function tokenOptions(kind) {
  let calls = 0;
  const afterFirst = (first) => () => (calls++ === 0 ? first() : TOKEN);
  return {
    fixed: { token: TOKEN },
    fresh: { token: () => TOKEN },
    failing: { token: afterFirst(() => Promise.reject(new Error("the login service is down"))) },
    garbled: { token: afterFirst(() => "<h1>502</h1>") },
    slow: { token: () => new Promise((resolve) => setTimeout(resolve, 600, TOKEN)), tokenTimeoutMs: 200 },
  }[kind];
}

function start([addresses, , token, attempts], WebSocket, say) {
  const options = { ...tokenOptions(token), WebSocket, minBackoffMs: 50, maxAttempts: Number(attempts) || Infinity };
  const client = new Client(addresses.split(","), options);
  client.on("connected", () => say("connected"));
  client.on("message", ({ kind }) => say(`message ${kind}`));
  client.on("routeUp", () => say("route_up"));
  client.on("routeDown", ({ reason }) => say(`route_down ${reason}`));
  client.on("transferred", () => say("transferred"));
  client.on("goAway", () => say("go_away"));
  client.on("interrupted", ({ cause }) => say(`interrupted ${cause.reason}`));
  client.on("resumed", () => say("resumed"));
  client.on("reconnecting", ({ cause }) => say(`reconnecting ${cause.reason}`));
  client.on("closed", ({ reason }) => say(`closed ${reason}`));
  return client;
}

function send(client, [route, kind, bytes]) {
  try {
    client.send(route, Number(kind), new Uint8Array(Number(bytes)));
    return "ok";
  } catch (error) {
    return error.code;
  }
}

/** Gives the function that takes each line of commands. */
export function serve(WebSocket, print) {
  const clients = new Map();
  print("websocket");
  return (line) => {
    const [number, command, ...words] = line.split(" ");
    const say = (text) => print(`${number} ${text}`);
    if (command === "start") clients.set(number, start(words, WebSocket, say));
    else if (command === "send") say(`send ${send(clients.get(number), words)}`);
    else clients.get(number)?.close();
  };
}
