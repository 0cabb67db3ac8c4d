// The JavaScript client against a scripted socket, for what a real gateway does not do on demand.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client, Reason, reasonName } from "../../protocol/js/fangate.js";
import { frame, record, root, scriptSockets } from "./support.js";

const document = readFileSync(join(root, "docs/reference/protocol.md"), "utf8");
const vector = (name) => Buffer.from(document.match(new RegExp(`^${name} += (\\w+)`, "m"))[1], "hex");

async function open(t) {
  const { sockets, Scripted } = scriptSockets();
  const client = new Client("ws://scripted", { token: "a.b.c", WebSocket: Scripted, resume: false });
  const events = record(t, client);
  const socket = await sockets.next();
  socket.onopen();
  assert.deepEqual(await socket.sent.next(), vector("client_hello"));
  return { client, events, socket };
}

test("a reason has its name, or that of its range", () => {
  assert.deepEqual([104, 2001, 199].map(reasonName), ["too_slow", "custom", "unknown"]);
});

test("a dial that fails with an error and no close is tried again", async (t) => {
  const { sockets, Scripted } = scriptSockets();
  const events = record(t, new Client("ws://scripted", { token: () => "a.b.c", WebSocket: Scripted }));
  (await sockets.next()).onerror({ message: "refused" });
  assert.deepEqual(
    events.items.map(([name, { cause }]) => [name, cause.detail]),
    [["reconnecting", "refused"]],
  );
});

test("frames may be cut anywhere, and unknown types and fields are skipped", async (t) => {
  const payload = Buffer.alloc(200, "ab");
  const stream = Buffer.concat([
    vector("client_welcome"),
    frame(99, "new"),
    frame(4, 300, payload),
    frame(7, 0, "more"),
    vector("close"),
  ]);
  for (let size = 1; size <= stream.length; size++) {
    const { events, socket } = await open(t);
    for (let at = 0; at < stream.length; at += size) socket.feed(stream.subarray(at, at + size));
    const [[, welcome], message, transferred, [, closed], ...more] = events.items;
    assert.deepEqual([welcome.user, welcome.routes], ["ann", [{ name: "world", up: true }]]);
    assert.deepEqual(message, ["message", { kind: 300, payload: new Uint8Array(payload) }]);
    assert.deepEqual(transferred, ["transferred", { route: "world" }]);
    assert.deepEqual([closed.reason, closed.retryAfterMs, closed.detail, more], [Reason.KICKED, 1000, "bye", []]);
  }
});

test("a malformed stream closes as `protocol_error`", async (t) => {
  for (const hex of ["00", "0104", "020509", "80".repeat(11), "0402010109"]) {
    const { client, socket } = await open(t);
    socket.feed(Buffer.from(hex, "hex"));
    await assert.rejects(client.ready(), { reason: Reason.PROTOCOL_ERROR }, hex);
  }
});

test("it sends heartbeats, and gives up on a silent gateway", async (t) => {
  const { events, socket } = await open(t);
  socket.feed(frame(1, 0, 10, 600_000, 1024, "ann", 0));
  assert.deepEqual([await socket.sent.next(), await socket.sent.next()], [frame(0), frame(0)]);
  assert.equal(events.items.length, 1);

  const silent = await open(t);
  silent.socket.feed(frame(1, 0, 10, 30, 1024, "ann", 0));
  await silent.events.next();
  assert.equal((await silent.events.next())[1].reason, Reason.IDLE_TIMEOUT);
});

test("a go-away's delay holds when the connection is lost before the close", async (t) => {
  const { events, socket } = await open(t);
  socket.feed(Buffer.concat([vector("client_welcome"), frame(3, 30_000, 5000)]));
  socket.onclose({ reason: "" });
  const [name, closed] = events.items.at(-1);
  assert.deepEqual([name, closed.reason, closed.retryAfterMs], ["closed", Reason.CONNECTION_LOST, 5000]);
});

test("the send queue is bounded", async (t) => {
  const { client, socket } = await open(t);
  socket.feed(vector("client_welcome"));
  socket.bufferedAmount = 2 << 20;
  assert.throws(() => client.send("world", 1), { code: "full" });
});

test("bad settings name their fault", () => {
  assert.throws(() => new Client("example.com:7443", { token: "" }), /wss:\/\/host:port/);
  assert.throws(() => new Client("wss://example.com"), /options.token/);
  assert.throws(() => new Client("wss://example.com", { token: "", maxAttempts: NaN }), /options.maxAttempts/);
});
