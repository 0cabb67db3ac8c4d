// The JavaScript client's deadlines and delays, on a scripted socket and virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";

import { Client, Reason } from "../../protocol/js/fangate.js";
import { frame, record, scriptSockets } from "./support.js";

const WELCOME = frame(1, 0, 10_000, 30_000, 1024, "ann", 0);
const HEARTBEAT = frame(0);
const KICK = frame(2, 2000, 0, "");

function begin(t, options = {}) {
  let now = 0;
  const timers = new Set();
  t.mock.method(performance, "now", () => now);
  t.mock.method(Math, "random", () => 0);
  t.mock.method(globalThis, "clearTimeout", (timer) => timers.delete(timer));
  t.mock.method(globalThis, "setTimeout", (callback, ms) => {
    const timer = { callback, at: now + ms };
    timers.add(timer);
    return timer;
  });
  /** Lets time pass, and fires each timer when it is due. */
  async function run(ms) {
    const end = now + ms;
    for (;;) {
      await setImmediate();
      const [timer] = [...timers].sort((a, b) => a.at - b.at);
      if (!timer || timer.at > end) break;
      timers.delete(timer);
      now = Math.max(now, timer.at);
      timer.callback();
    }
    now = end;
  }
  const freeze = (ms) => (now += ms);
  const { sockets, Scripted } = scriptSockets();
  const client = new Client("ws://scripted", { token: () => "a.b.c", WebSocket: Scripted, ...options });
  const events = record(t, client).items;
  return { client, events, sockets: sockets.items, timers, run, freeze };
}

test("delays grow until a session has lasted", async (t) => {
  const { events, sockets, run } = begin(t);
  const delays = [0];
  for (const lastedMs of [0, 0, 5000, 29_000, 30_000, 0]) {
    await run(delays.at(-1));
    sockets.at(-1).feed(WELCOME);
    await run(lastedMs);
    sockets.at(-1).feed(KICK);
    delays.push(events.at(-1)[1].delayMs);
  }
  assert.deepEqual(delays.slice(1), [500, 1000, 2000, 4000, 500, 1000]);
});

test("a token function that hangs fails the attempt, and is called again", async (t) => {
  const answers = [new Promise(() => {}), "a.b.c"];
  const { events, sockets, run } = begin(t, { token: () => answers.shift() });
  await run(15_000);
  assert.match(events[0][1].cause.detail, /did not answer within 15000 ms/);
  await run(500);
  assert.equal(sockets.length, 1);
});

for (const takesMs of [15_200, 20_000]) {
  test(`a token function that always takes ${takesMs} ms gets through`, async (t) => {
    const token = () => new Promise((resolve) => setTimeout(() => resolve("a.b.c"), takesMs));
    const { sockets, run } = begin(t, { token });
    await run(20_000);
    assert.equal(sockets.length, 1);
  });
}

test("closing while the token function hangs leaves no timer", async (t) => {
  const { client, timers, run } = begin(t, { token: () => new Promise(() => {}) });
  await run(1);
  client.close();
  assert.equal(timers.size, 0);
});

test("an idle session probes ever more rarely, and notices a missing answer in two seconds", async (t) => {
  const { events, sockets, run } = begin(t);
  await run(0);
  const terms = frame(0x22, 0, 1000, "ticket", 30_000, "", "", "");
  sockets[0].feed(Buffer.concat([frame(1, 2, 10_000, 30_000, 1024, "ann", 0), terms]));
  const seconds = [];
  for (let second = 1; second <= 18; second++) {
    sockets[0].sent.items.length = 0;
    await run(1000);
    if (sockets[0].sent.items.length === 0) continue;
    seconds.push(second);
    if (second < 18) sockets[0].feed(frame(0x20, 0, 1000, 0, 0, 0));
  }
  assert.deepEqual(seconds, [1, 2, 4, 8, 13, 18]);
  await run(2100);
  assert.equal(events.at(-1)[0], "interrupted");
});

test("a login that trickles still meets its deadline", async (t) => {
  const { events, sockets, run } = begin(t);
  await run(0);
  sockets[0].onopen();
  await run(10_000);
  sockets[0].feed(HEARTBEAT);
  await run(5100);
  assert.equal(events[0]?.[1].cause.reason, Reason.HANDSHAKE_TIMEOUT);
});

test("time for which the page was frozen is not the gateway's silence", async (t) => {
  const { events, sockets, run, freeze } = begin(t);
  for (const [says, expected] of [
    [WELCOME, []],
    [HEARTBEAT, ["connected"]],
  ]) {
    await run(0);
    freeze(3_600_000);
    await run(5000);
    assert.deepEqual(
      events.map(([name]) => name),
      expected,
    );
    sockets[0].feed(says);
  }
  await run(30_100);
  assert.equal(events[1][1].cause.reason, Reason.IDLE_TIMEOUT);
});

test("a tab whose timers fire once a minute still finds that the gateway is gone", async (t) => {
  const { events, sockets, run, freeze } = begin(t);
  await run(0);
  sockets[0].feed(WELCOME);
  for (let minutes = 0; minutes < 7; minutes++) {
    freeze(60_000);
    await run(0);
  }
  assert.equal(events[1][1].cause.reason, Reason.IDLE_TIMEOUT);
});
