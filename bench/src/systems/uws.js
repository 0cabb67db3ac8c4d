// The uWebSockets peer. A text message lists the channels to subscribe to. A binary one is a
// tick's publishes, each a 32-bit channel and a payload. With the argument `joined`, each is a
// channel, a 32-bit length, and that many bytes of payloads. With `game`, the socket without
// channels is the backend, which sends the operations of `uws.rs` and gets the others' input.

const PAYLOAD_BYTES = 32;
const [PUBLISH, PUBLISH_URGENT, SUBSCRIBE] = [0, 1, 2];
const OPERATION_BYTES = 9;
/** Inputs are gathered for this long, as the gateway's are, so that one send carries many. */
const GATHER_MS = 1;

/** @typedef {import("bun").ServerWebSocket<{player: number}>} Socket */

/** @type {Socket[]} By the first of their channels, which in a game is the player's own. */
const players = [];
/** @type {Socket | undefined} */
let backend;
const inputs = Buffer.alloc(1 << 20);
let inputBytes = 0;

/** @type {string[]} Topic names by channel, so that a publish builds no string. */
const topics = [];

/**
 * @param {Socket} socket
 * @param {number[]} channels
 */
function subscribe(socket, channels) {
  for (const channel of channels) socket.subscribe((topics[channel] ??= String(channel)));
  if (channels.length === 0) backend = socket;
  else players[(socket.data.player = channels[0])] = socket;
  socket.send("subscribed");
}

/** @param {Buffer} batch */
function publishEach(batch) {
  for (let at = 0; at < batch.length; at += 4 + PAYLOAD_BYTES) {
    const payload = batch.subarray(at + 4, at + 4 + PAYLOAD_BYTES);
    server.publish(topics[batch.readUInt32LE(at)], payload, false);
  }
}

/** @param {Buffer} batch */
function publishJoined(batch) {
  for (let at = 0; at < batch.length; ) {
    const end = at + 8 + batch.readUInt32LE(at + 4);
    server.publish(topics[batch.readUInt32LE(at)], batch.subarray(at + 8, end), false);
    at = end;
  }
}

/** @param {Buffer} batch */
function runOperations(batch) {
  for (let at = 0; at < batch.length; ) {
    const operation = batch[at];
    const channel = batch.readUInt32LE(at + 1);
    const argument = batch.readUInt32LE(at + 5);
    const topic = (topics[channel] ??= String(channel));
    at += OPERATION_BYTES;
    if (operation === PUBLISH || operation === PUBLISH_URGENT) {
      const payload = batch.subarray(at, at + argument);
      at += argument;
      // A send leaves at once, and a publish only when all that has arrived has been read.
      if (operation === PUBLISH_URGENT && channel < players.length) players[channel].send(payload, false);
      else server.publish(topic, payload, false);
    } else if (operation === SUBSCRIBE) players[argument].subscribe(topic);
    else players[argument].unsubscribe(topic);
  }
}

function passInputsOn() {
  if (inputBytes > 0) backend?.send(inputs.subarray(0, inputBytes), false);
  inputBytes = 0;
}

/**
 * @param {Socket} socket
 * @param {Buffer} input
 */
function gatherInput(socket, input) {
  if (inputBytes + 4 + input.length > inputs.length) passInputsOn();
  if (inputBytes === 0) setTimeout(passInputsOn, GATHER_MS);
  inputs.writeUInt32LE(socket.data.player, inputBytes);
  inputs.set(input, inputBytes + 4);
  inputBytes += 4 + input.length;
}

const publish = { joined: publishJoined, game: runOperations }[Bun.argv[3]] ?? publishEach;

const [hostname, port] = Bun.argv[2].split(":");

const server = Bun.serve({
  hostname,
  port: Number(port),
  development: false,
  tls: {
    cert: Bun.file(`${import.meta.dir}/cert.pem`),
    key: Bun.file(`${import.meta.dir}/key.pem`),
  },
  fetch: (request, server) => (server.upgrade(request, { data: { player: 0 } }) ? undefined : new Response(null, { status: 400 })),
  websocket: {
    perMessageDeflate: false,
    idleTimeout: 0,
    sendPings: false,
    // The default is to drop messages silently, which is not the reliable class.
    closeOnBackpressureLimit: true,
    message(socket, data) {
      if (typeof data === "string") subscribe(socket, JSON.parse(data));
      else if (socket === backend) publish(data);
      else gatherInput(socket, data);
    },
  },
});
console.log("listening");
