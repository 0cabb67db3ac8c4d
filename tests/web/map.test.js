// The map's client side, without a server.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { steer } from "../../demo/page/player.js";
import { Ghost, MapClient, decode, distance, encode, keepOutOfBoxes } from "../../protocol/js/map.js";

const HALF_RATE_TICKS = 12;
const REACH_TICKS = 15;
const DELAY_TICKS = 9;
const SPEED = 6;
const RADIUS = 5;

/** Somebody who runs in a tight circle, so that every extrapolation is wrong. */
function runner(tick) {
  const angle = (tick / 60) * (SPEED / RADIUS);
  const heading = angle + Math.PI / 2;
  return { x: RADIUS * Math.cos(angle), y: RADIUS * Math.sin(angle), z: 0, heading, speed: SPEED, facing: heading };
}

const spawn = { type: "spawn", id: 7, tick: 0, sequence: 255, health: 900, motion: runner(0) };

test("a ghost neither stalls nor jumps as its rate falls and rises", () => {
  const ghost = new Ghost(spawn, 0, 0);
  for (let tick = 1; tick <= 600; tick++) {
    const isSlow = tick > 120 && tick < 480;
    if (tick % (isSlow ? HALF_RATE_TICKS : 6) === 0) ghost.report(tick, runner(tick));
    const before = ghost.motion;
    ghost.interpolate(tick - DELAY_TICKS, REACH_TICKS);
    if (tick <= DELAY_TICKS) continue;
    const speed = 60 * distance(before, ghost.motion);
    assert.ok(speed > SPEED / 2 && speed < SPEED * 1.5, `${speed} m/s in tick ${tick}`);
    assert.ok(distance(ghost.motion, runner(tick - DELAY_TICKS)) < 1, `astray in tick ${tick}`);
  }
});

const bytes = (hex) => Uint8Array.from(Buffer.from(hex.replace("-", ""), "hex"));
const VECTORS = readFileSync(new URL("../../mapserver/messages/vectors.txt", import.meta.url), "utf8")
  .split("\n")
  .filter((line) => /^\d/.test(line))
  .map((line) => line.split(" "))
  .map(([kind, hex, ...values]) => ({ kind: Number(kind), payload: bytes(hex), values }));
const vector = (kind) => VECTORS.find((it) => it.kind === kind).payload;

function flatten(value) {
  if (typeof value === "object") return Object.values(value).flatMap(flatten);
  return [typeof value === "string" ? value : String(Number(Number(value).toFixed(3)))];
}

test("every shared vector decodes or encodes", () => {
  const encoders = {
    1: (epoch, x, y, z, heading, speed, facing, tick) => encode.move(epoch, { x, y, z, heading, speed, facing }, tick),
    2: (skill, x, y, z, newest, drawn) => encode.cast(Number(skill), { x, y, z }, { newest, drawn }),
    3: encode.say,
    4: encode.use,
    5: encode.ping,
    6: encode.getCatalog,
    8: encode.switchCharacter,
    9: encode.chooseCharacter,
    10: (name, className, ...options) => encode.createCharacter(name, className, Uint8Array.from(options)),
    11: encode.renameCharacter,
    12: encode.deleteCharacter,
    13: encode.echo,
    14: encode.acceptBackground,
    15: encode.watchDoors,
  };
  assert.ok(VECTORS.length > 20);
  for (const { kind, payload, values } of VECTORS) {
    if (kind < 16) assert.deepEqual(encoders[kind](...values), [kind, payload]);
    else assert.deepEqual(flatten(decode(kind, payload) ?? expand(kind, payload)).slice(1), values);
  }
});

function expand(kind, payload) {
  const map = new MapClient(() => {});
  map.receive(18, vector(18), 0);
  return map.receive(kind, payload, 0)[0];
}

test("the selection lasts from a list of characters until a welcome", () => {
  const map = new MapClient(() => {});
  map.receive(26, vector(26), 0);
  assert.equal(map.selection.characters[1].name, "Rex");
  map.receive(16, vector(16), 0);
  assert.equal(map.selection, undefined);
});

test("each request of the selection screen is sent as its message", () => {
  const sent = [];
  const map = new MapClient((message) => sent.push(message));
  map.switchCharacter();
  map.chooseCharacter("c1");
  map.createCharacter("Åsa", { className: "mage", options: Uint8Array.of(7, 255) });
  map.renameCharacter("c1", "Ada");
  map.deleteCharacter("c1");
  assert.deepEqual(
    sent,
    [8, 9, 10, 11, 12].map((kind) => [kind, vector(kind)]),
  );
});

test("a moving player reports ten times a second, a resting one never, and a correction changes the epoch", () => {
  const moves = [];
  const map = new MapClient(([kind, payload]) => kind === 1 && moves.push(payload));
  map.receive(16, vector(16), 0);
  for (let frame = 0; frame < 240; frame++) {
    if (frame < 120) map.motion = { ...map.motion, x: map.motion.x + 0.1 };
    map.update((frame * 1000) / 60);
  }
  assert.equal(moves.length, 21);
  map.receive(21, vector(21), 4000);
  map.update(4000);
  assert.deepEqual([moves.at(0)[0], moves.at(-1)[0], map.motion.x], [3, 4, 100]);
});

test("a body slides along a turned box", () => {
  const terrain = {
    radius: 0.5,
    height: 2,
    step: 0.5,
    boxes: [{ at: [0, 0, 0], size: [10, 2, 3], facing: Math.PI / 2 }],
  };
  assert.deepEqual(flatten(keepOutOfBoxes(terrain, { x: 1.2, y: 4, z: 0 })), ["1.5", "4", "0"]);
  assert.deepEqual(flatten(keepOutOfBoxes(terrain, { x: 1.2, y: 4, z: 3 })), ["1.2", "4", "3"]);
});

test("the demo's page stops a wagon with its front at a tent", () => {
  const wagon = { kind: "vehicle", cylinders: [[1, 0, 0, 1.2, 1.6]] };
  const motion = { x: 10, y: 20, z: 0, heading: 0, speed: 0, facing: 0 };
  const world = { motion, speedLimit: 14, own: { condition: { partner: 7 } }, archetypeOf: () => wagon };
  const terrain = { radius: 0.4, height: 1.8, step: 0.5, boxes: [{ at: [22, 20, 0], size: [4, 4, 2.5], facing: 0 }] };
  for (let frame = 0; frame < 180; frame++) steer(world, { size: [40, 40], terrain }, 1 / 60, { way: 0, aim: 0 });
  assert.ok(Math.abs(world.motion.x - (20 - 2.2)) < 0.01, String(world.motion.x));
});
