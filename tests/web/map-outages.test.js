// The map's client side through stalls and outages, against a map of the test's on virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";

import { SendError } from "../../protocol/js/fangate.js";
import { MapClient, Reader, TICKS_PER_MS, distance } from "../../protocol/js/map.js";

const [MOVE, PING, GET_CATALOG, WELCOME, SPAWN, MOVED, PONG] = [1, 5, 6, 16, 18, 20, 24];
const RUNNER = 7;
const FRAME_MS = 1 / TICKS_PER_MS;

const uint = (value, size) => Array.from({ length: size }, (_, index) => Math.floor(value / 256 ** index) % 256);
const floats = (...values) => [...new Uint8Array(Float32Array.from(values).buffer)];
const motion = ({ x, y, quarterTurns, speed }) => [
  ...uint(Math.round(x * 64) + Math.round(y * 64) * 2 ** 20, 7),
  ...[quarterTurns * 64, speed * 4, 0],
];
const welcome = (x) => [WELCOME, Uint8Array.of(1, ...uint(0, 4), 0, ...floats(x, 10, 0), 1, "m".charCodeAt(0))];

/** It runs east at 6 m/s, turns north at (40, 10) in tick 300, and stops at (40, 34). */
function runner(tick) {
  if (tick < 300) return { x: 10 + tick / 10, y: 10, quarterTurns: 0, speed: 6 };
  return { x: 40, y: 10 + Math.min(tick - 300, 240) / 10, quarterTurns: 1, speed: tick < 540 ? 6 : 0 };
}

/** Gives each frame's drawn runner and clock. Nothing arrives in the ticks for which `isStalled` holds. */
function watch(isStalled, ticks = 720) {
  let tick = 0;
  const onTheWay = [];
  const map = new MapClient(([kind, payload]) => {
    if (kind === PING) onTheWay.push([PONG, Uint8Array.of(...payload, ...uint(tick, 4))]);
  });
  map.receive(...welcome(0), 0);
  map.receive(SPAWN, Uint8Array.of(RUNNER, 0, 0, 0, 0, ...motion(runner(0)), 1, 0, 0, 0, 0, 0), 0);
  const frames = [];
  for (; tick < ticks; tick++) {
    const now = tick * FRAME_MS;
    if (tick % 6 === 0) onTheWay.push([MOVED, Uint8Array.of(RUNNER, ...uint(tick, 2), ...motion(runner(tick)))]);
    if (!isStalled(tick)) for (const message of onTheWay.splice(0)) map.receive(...message, now);
    map.update(now);
    frames.push({ ...map.ghosts.get(RUNNER).motion, clock: map.tickAt(now) });
  }
  return frames;
}

/** Stalls of 900 ms that begin in different places before the corner, some of which hold up a pong. */
const STALLS = [230, 245, 260, 275, 290].map((start) => watch((tick) => tick >= start && tick < start + 54));
const steps = (frames, measure) => frames.slice(1).map((frame, index) => measure(frame) - measure(frames[index]));

test("a pong that was held up never sets the clock back", () => {
  for (const frames of STALLS) assert.ok(Math.min(...steps(frames, ({ clock }) => clock)) > 0);
});

test("after a stall a ghost is never drawn going back", () => {
  for (const frames of STALLS) assert.ok(Math.min(...steps(frames, ({ x, y }) => x + y)) > -0.01);
});

test("after a stall a ghost is drawn along its path, round the corner", () => {
  for (const frame of STALLS.flat()) {
    assert.ok(Math.min(Math.abs(frame.y - 10), Math.abs(frame.x - 40)) < 0.3, `at ${frame.x}, ${frame.y}`);
  }
});

test("after a stall a ghost catches up", () => {
  for (const frames of STALLS) assert.ok(distance(frames[480], runner(480 - 9)) < 0.3);
});

test("a runner that is not heard of stands near its last report", () => {
  const last = watch((tick) => tick > 120).at(-1);
  assert.deepEqual([last.speed, distance(last, runner(120)) < 0.7], [0, true]);
});

test("the clock follows a server that has lost ticks, and never goes back for it", () => {
  const map = new MapClient(() => {});
  map.receive(...welcome(0), 0);
  const clocks = [];
  for (let now = 3000; now <= 10_000; now += 100) {
    const pong = Uint8Array.of(...uint(now * 10, 4), ...uint(Math.round(now * TICKS_PER_MS) - 120, 4));
    if (now % 1000 === 0) map.receive(PONG, pong, now);
    clocks.push(map.tickAt(now));
  }
  assert.ok(Math.min(...steps(clocks, Number)) > 0);
  assert.ok(Math.abs(clocks.at(-1) - 480) < 1);
});

/** A map client that follows a stand-in for `Client`, and has been welcomed at x = 10. */
function follow(t) {
  const listeners = new Map();
  const game = { now: 0, sent: [], canSend: true, emit: (name, event) => listeners.get(name)(event) };
  game.hear = ([kind, payload]) => game.emit("message", { kind, payload });
  t.mock.method(performance, "now", () => game.now);
  game.map = MapClient.follow({
    on: (name, listener) => listeners.set(name, listener),
    send(route, kind, payload) {
      if (!game.canSend) throw new SendError("full", "the send queue is full");
      game.sent.push({ kind, x: kind === MOVE ? new Reader(payload.subarray(1)).f32() : undefined });
    },
  });
  game.hear(welcome(10));
  return game;
}

function runEast(game, reports) {
  for (let report = 0; report < reports; report++) {
    game.now += 100;
    game.map.motion = { ...game.map.motion, x: game.map.motion.x + 0.5, speed: 5 };
    game.map.update(game.now);
  }
}

/** Gives the moves that are sent when the map, after `events`, welcomes the player at x = 15. */
function redeploy(game, events) {
  for (const name of events) game.emit(name, { route: "world" });
  game.sent.length = 0;
  game.hear(welcome(15));
  return game.sent.filter(({ kind }) => kind === MOVE).map(({ x }) => x);
}

test("the moves that a map deployed during an outage has missed are sent again", (t) => {
  const game = follow(t);
  runEast(game, 13);
  assert.deepEqual(redeploy(game, ["resumed", "routeDown"]), [15.5, 16, 16.5]);
  assert.equal(game.map.motion.x, 16.5);
});

test("the moves of a long outage are too few to be a flood, and end where the player is", (t) => {
  const game = follow(t);
  runEast(game, 500);
  const moves = redeploy(game, ["resumed", "routeDown"]);
  assert.deepEqual([moves.length <= 200, moves.at(-1)], [true, 260]);
});

test("after a fresh login the player is where the map says", (t) => {
  const game = follow(t);
  runEast(game, 80);
  assert.deepEqual([redeploy(game, ["resumed", "reconnecting"]), game.map.motion.x], [[], 15]);
});

test("another route's end leaves the map alone", (t) => {
  const game = follow(t);
  game.emit("routeDown", { route: "chat" });
  assert.equal(game.map.ownId, 1);
});

test("what could not be sent is sent later, and ends no frame", (t) => {
  const game = follow(t);
  game.canSend = false;
  game.hear(welcome(10));
  runEast(game, 1);
  game.canSend = true;
  game.sent.length = 0;
  game.map.update(game.now + 100);
  assert.deepEqual(game.sent, [
    { kind: GET_CATALOG, x: undefined },
    { kind: MOVE, x: 10.5 },
  ]);
});
