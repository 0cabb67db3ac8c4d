// The JavaScript client's session outlives its connections, through a real gateway.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

import { Client, Reason } from "../../protocol/js/fangate.js";
import { WebSocket, fangate, link, makeKeys, record, relay, startGateway } from "./support.js";
import { DETACHED, KICK, MESSAGE, SEND } from "./support.js";

async function logIn(t, { flags = [], others = [], keys = makeKeys(t) } = {}) {
  const gateway = await startGateway(t, keys, flags);
  const backend = await link(t, gateway);
  const path = await relay(t, gateway.url);
  const client = new Client([path.front, ...others], { token: () => keys.mint("ann"), WebSocket, minBackoffMs: 10 });
  const events = record(t, client);
  assert.equal((await events.next())[0], "connected");
  const game = { keys, gateway, backend, path, client, events, handle: (await backend.next()).handle };
  await exchange(game, 0, 1);
  return game;
}

/** Sends numbered messages both ways, and gives the names of the other events that came meanwhile. */
async function exchange({ backend, client, events, handle }, first, end, payload = Buffer.alloc(500)) {
  for (let kind = first; kind < end; kind++) {
    client.send("chat", kind, payload);
    backend.send(SEND, handle, 0, kind, payload);
  }
  const others = [];
  for (let kind = first; kind < end;) {
    const [name, event] = await events.next();
    if (name !== "message") others.push(name);
    else assert.equal(event.kind, kind++);
    assert.ok(name !== "reconnecting" && name !== "closed", String(event.cause ?? event));
  }
  for (let kind = first; kind < end; kind++) {
    assert.deepEqual(await backend.next(), { type: MESSAGE, handle, number: kind, rest: payload });
  }
  return others;
}

for (const failure of ["cut", "silence"]) {
  test(`after a ${failure} every message arrives once and in order, both ways`, async (t) => {
    const game = await logIn(t);
    for (const first of [1, 601]) {
      game.path[failure]();
      assert.deepEqual(await exchange(game, first, first + 600), ["interrupted", "resumed"]);
    }
    assert.ok(game.client.roundTripMs >= 0);
  });
}

test("a live upgrade loses nothing", async (t) => {
  const game = await logIn(t, { flags: ["--upgrade-timeout", "1m", "--max-upgrade-pause", "1m"] });
  let pid;
  const upgrade = promisify(execFile)(fangate, ["ctl", "--socket", game.gateway.control, "upgrade", "--json"]);
  void upgrade.then(({ stdout }) => (pid = JSON.parse(stdout).pid));
  t.after(() => process.kill(pid, "SIGKILL"));
  const others = [];
  for (let kind = 1; !pid || others.length < 2; kind += 5) others.push(...(await exchange(game, kind, kind + 5)));
  assert.deepEqual(others, ["interrupted", "resumed"]);
});

test("a client that was kicked while away learns so, and stays out", async (t) => {
  const { backend, path, events, handle } = await logIn(t);
  path.isOpen = false;
  path.cut();
  backend.send(KICK, handle, Reason.KICKED, "stay away");
  assert.equal((await backend.next()).type, DETACHED);
  path.isOpen = true;
  assert.equal((await events.next())[0], "interrupted");
  const [name, error] = await events.next();
  assert.deepEqual([name, error.message], ["closed", 'kicked (8): "stay away"']);
});

test("a resume that reaches another gateway is followed by a fresh login", async (t) => {
  const { keys, path, events } = await logIn(t);
  path.url = (await startGateway(t, keys)).url;
  path.cut();
  assert.equal((await events.next())[0], "interrupted");
  assert.equal((await events.next())[1].cause.reason, Reason.SESSION_UNKNOWN);
  assert.equal((await events.next())[0], "connected");
});

test("it does not wait out its window for a dead gateway while another answers", async (t) => {
  const keys = makeKeys(t);
  const others = [(await startGateway(t, keys)).url];
  const { path, events } = await logIn(t, { keys, others, flags: ["--resume-window", "1h"] });
  path.isOpen = false;
  path.cut();
  for (const name of ["interrupted", "reconnecting", "connected"]) assert.equal((await events.next())[0], name);
});

test("closing sends more than one window, and ends the session", async (t) => {
  const { backend, client } = await logIn(t);
  for (let kind = 0; kind < 500; kind++) client.send("chat", kind, Buffer.alloc(1000));
  client.close();
  for (let kind = 0; kind < 500; kind++) assert.equal((await backend.next()).number, kind);
  const { type, number } = await backend.next();
  assert.deepEqual([type, number], [DETACHED, Reason.NORMAL]);
});
