// The background, and the way between it and the ghosts, against a map of the test's on virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";

import { MapClient, TICKS_PER_MS, decode, distance } from "../../protocol/js/map.js";

const [ACCEPT_BACKGROUND, WELCOME, CATALOG, SPAWN, DESPAWN, MOVED, PONG] = [14, 16, 17, 18, 19, 20, 24];
const [SNAPSHOT, DEMOTED] = [28, 29];
const RUNNER = 7;
const KEEP = 135;
const SPEED = 5;

const uint = (value, size) => Array.from({ length: size }, (_, index) => Math.floor(value / 256 ** index) % 256);
const varint = (value) => [(value & 0x7f) | 0x80, value >> 7];

/** Somebody who runs in a circle of 15 m, so that every extrapolation is wrong. */
function runner(tick) {
  const angle = (tick / 60) * (SPEED / 15);
  return { x: 50 + 15 * Math.cos(angle), y: 50 + 15 * Math.sin(angle), turns: (angle / (2 * Math.PI) + 0.25) % 1 };
}

class Scene {
  tick = 2;
  sent = [];
  map = new MapClient(([kind]) => this.sent.push(kind));

  constructor() {
    this.hear(WELCOME, 1, ...uint(0, 4), 0, ...uint(0, 12), 0);
    this.step();
  }

  hear(kind, ...bytes) {
    return this.map.receive(kind, Uint8Array.from(bytes), this.tick / TICKS_PER_MS);
  }

  hearCatalog(view) {
    const text = Buffer.from(JSON.stringify({ view, skills: [] }));
    this.hear(CATALOG, 1, text.length, ...text);
  }

  /** With one entry, every column is its least value. */
  hearSnapshot({ tick = this.tick, at = runner(tick), archetype = 0 } = {}) {
    const steps = [Math.floor(at.x * 4), Math.floor(at.y * 4), 0, Math.round(at.turns * 64), SPEED * 2, 6, 0];
    const columns = steps.flatMap((least) => [...varint(least), 0]);
    this.hear(SNAPSHOT, ...uint(tick, 2), KEEP, 1, archetype, 0, 0, 1, RUNNER, 0, ...columns, 1, 1);
  }

  hearSpawn() {
    this.hear(SPAWN, RUNNER, ...uint(this.tick, 2), 0, 0, ...this.motion, 100, 0, 0, 0, 0, 0);
  }

  get motion() {
    const { x, y, turns } = runner(this.tick);
    const heading = Math.round(turns * 256);
    return [...uint(Math.round(x * 64) + Math.round(y * 64) * 2 ** 20, 7), heading, SPEED * 4, heading];
  }

  /** One frame, in which the map is heard from unless it is silent. */
  step({ isSilent = false } = {}) {
    this.tick += 1;
    if (!isSilent) this.hear(PONG, ...uint(Math.round((this.tick / TICKS_PER_MS) * 10), 4), ...uint(this.tick - 2, 4));
    this.map.update(this.tick / TICKS_PER_MS);
  }

  run(ticks, options) {
    for (let left = ticks; left > 0; left--) this.step(options);
  }

  get shown() {
    return [...this.map.everybody()];
  }
}

test("the background is asked for only if the catalog offers it and the game wants it", () => {
  const asks = (view, wantsBackground) => {
    const scene = new Scene();
    if (!wantsBackground) scene.map.wantsBackground = false;
    scene.hearCatalog(view);
    return scene.sent.includes(ACCEPT_BACKGROUND);
  };
  assert.deepEqual([asks({ background: true }, true), asks({ background: true }, false)], [true, false]);
  assert.equal(asks({ slowest_interval: 30 }, true), false);
});

test("a creature passes between the levels with no jump, and is always shown once", () => {
  const scene = new Scene();
  scene.hearSnapshot();
  scene.step();
  while (scene.tick < 1500) {
    const before = { ...scene.shown[0].motion };
    const phase = scene.tick % 250;
    if (scene.tick % 60 === 0) scene.hearSnapshot();
    if (phase === 100) scene.hearSpawn();
    if (phase > 100 && phase < 200 && phase % 6 === 4)
      scene.hear(MOVED, RUNNER, ...uint(scene.tick, 2), ...scene.motion);
    if (phase === 200) assert.deepEqual(scene.hear(DEMOTED, RUNNER, KEEP), [{ type: "despawn", id: RUNNER }]);
    scene.step();
    assert.equal(scene.shown.length, 1);
    assert.equal(scene.map.ghosts.size, Number(phase >= 100 && phase < 200));
    const speed = 60 * distance(before, scene.shown[0].motion);
    assert.ok(speed > SPEED / 2 && speed < SPEED * 1.5, `${speed} m/s in tick ${scene.tick}`);
    assert.ok(distance(scene.shown[0].motion, runner(scene.tick - 11)) < 2, `astray in tick ${scene.tick}`);
  }
});

test("a figure that no snapshot names goes when its time is up", () => {
  const scene = new Scene();
  scene.hearSnapshot();
  scene.run(KEEP);
  assert.equal(scene.map.healthShareOf(scene.shown[0]), 0.4);
  scene.run(3);
  assert.deepEqual(scene.shown, []);
});

test("in an outage the background stays, and stands still", () => {
  const scene = new Scene();
  scene.hearSnapshot();
  scene.run(600, { isSilent: true });
  assert.equal(scene.shown[0].motion.speed, 0);
  assert.ok(distance(scene.shown[0].motion, runner(0)) < 1.5);
});

test("an older snapshot from another cell does not move a figure back", () => {
  const scene = new Scene();
  scene.hearSnapshot();
  scene.hearSnapshot({ tick: scene.tick - 1, at: { x: 5, y: 5, turns: 0 } });
  scene.step();
  assert.ok(scene.shown[0].motion.x > 60);
});

test("another creature with the same id does not glide from the first", () => {
  const scene = new Scene();
  scene.hearSnapshot();
  scene.run(60);
  scene.hearSnapshot({ at: { x: 60, y: 50, turns: 0.25 }, archetype: 3 });
  scene.step();
  assert.deepEqual([scene.shown.length, scene.shown[0].archetype, Math.floor(scene.shown[0].motion.x)], [1, 3, 60]);
});

test("a snapshot from the time of a despawn does not undo it", () => {
  const scene = new Scene();
  scene.hearSpawn();
  scene.hear(DESPAWN, RUNNER);
  scene.step();
  scene.hearSnapshot();
  assert.equal(scene.shown.length, 0);
  scene.run(60);
  scene.hearSnapshot();
  assert.equal(scene.shown.length, 1);
});

test("a snapshot that promises more entries than it holds is refused", () => {
  const columns = Array(14).fill(0);
  const payload = Uint8Array.of(0, 0, KEEP, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0x7f, RUNNER, 0, ...columns, 1, 1);
  assert.throws(() => decode(SNAPSHOT, payload), /ends inside an entry/);
});
