// The uWebSockets peer. A text message lists the channels to subscribe to. A binary one is a
// tick's publishes, each a 32-bit channel and a payload. With the argument `joined`, each is a
// channel, a 32-bit length, and that many bytes of payloads.

const PAYLOAD_BYTES = 32;

/** @type {string[]} Topic names by channel, so that a publish builds no string. */
const topics = [];

/**
 * @param {import("bun").ServerWebSocket} socket
 * @param {number[]} channels
 */
function subscribe(socket, channels) {
  for (const channel of channels) socket.subscribe((topics[channel] ??= String(channel)));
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

const publish = Bun.argv[3] === "joined" ? publishJoined : publishEach;

const [hostname, port] = Bun.argv[2].split(":");

const server = Bun.serve({
  hostname,
  port: Number(port),
  development: false,
  tls: {
    cert: Bun.file(`${import.meta.dir}/cert.pem`),
    key: Bun.file(`${import.meta.dir}/key.pem`),
  },
  fetch: (request, server) => (server.upgrade(request) ? undefined : new Response(null, { status: 400 })),
  websocket: {
    perMessageDeflate: false,
    idleTimeout: 0,
    sendPings: false,
    // The default is to drop messages silently, which is not the reliable class.
    closeOnBackpressureLimit: true,
    message: (socket, data) => (typeof data === "string" ? subscribe(socket, JSON.parse(data)) : publish(data)),
  },
});
console.log("listening");
