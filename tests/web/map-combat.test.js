// The map client's part in fair combat, against a map of the test's on virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";

import { MapClient, Reader, TICKS_PER_MS, keepOutOfBoxes } from "../../protocol/js/map.js";

const [MOVE, CAST, PING, ECHO, WATCH_DOORS, WATCH_CATALOG] = [1, 2, 5, 13, 15, 60];
const [WELCOME, CATALOG, SPAWN, CORRECTED, VITALS, REFUSED, PONG, DOORS] = [16, 17, 18, 21, 22, 23, 24, 31];
const [CAST_CANCELLED, CASTING, CHANGED, SHOT] = [30, 32, 35, 37];
const [SWING, ROLL, ARROW, LEAP_BACK] = [0, 1, 2, 3];
const [OWN, OGRE, FAR_OGRE, ALLY] = [1, 2, 3, 4];
const EAST = { x: 1, y: 0, z: 0 };

const door = (x, open) => ({ at: [x, 10, 0], size: [1, 4, 3], facing: 0, open });
const CONTENT = {
  max_rewind: 24,
  view: {},
  terrain: { radius: 0.5, height: 2, step: 0.5, boxes: [], doors: [door(20, false), door(30, true)] },
  factions: [{ enemies: [1] }, { enemies: [0] }],
  creatures: [{ kind: "player", health: 100 }],
  skills: [
    { cooldown: 60, ammo: 0, reach: 3, times: [{ at: 30 }] },
    { cooldown: 60, ammo: 0, times: [{ at: 24 }], dash: { distance: 5, ticks: 24 }, interrupts: true },
    { cooldown: 0, ammo: 1, times: [{ at: 1 }] },
    { cooldown: 60, ammo: 0, times: [{ at: 24 }], dash: { distance: -2, ticks: 24 } },
  ],
};

const uint = (value, size) => Array.from({ length: size }, (_, index) => Math.floor(value / 256 ** index) % 256);
const floats = (...values) => [...new Uint8Array(Float32Array.from(values).buffer)];
const readMoment = (input) => input.uint(2) + input.uint(1) / 256;

/** A player at (10, 10) with one arrow. Its newest tick is `tick`, and it draws a frame in each. */
class Scene {
  tick = 102;
  sent = [];
  map = new MapClient(([kind, payload]) => this.sent.push({ kind, payload }));

  constructor(changes = {}) {
    this.hear(WELCOME, OWN, ...uint(100, 4), 0, ...floats(10, 10, 0), 0);
    for (const [id, x, faction] of [
      [OWN, 10, 0],
      [OGRE, 12, 1],
      [FAR_OGRE, 40, 1],
      [ALLY, 11, 0],
    ]) {
      this.hear(SPAWN, id, 100, 0, 0, 0, ...uint(x * 64 + 640 * 2 ** 20, 7), 0, 0, 0, 100, 0, faction, 0, 0, 0);
    }
    this.hear(VITALS, ...floats(6), 1, 0);
    this.hearCatalog(changes);
    this.map.update(this.now);
  }

  hearCatalog(changes) {
    const text = Buffer.from(JSON.stringify({ ...CONTENT, ...changes }));
    this.hear(CATALOG, 1, (text.length & 0x7f) | 0x80, text.length >> 7, ...text);
  }

  get now() {
    // The small addition keeps rounding from putting a frame just before its tick.
    return (this.tick + this.tick * 1e-9) / TICKS_PER_MS;
  }

  hear(kind, ...bytes) {
    this.map.receive(kind, Uint8Array.from(bytes), this.now);
  }

  hearCasting(id, skill, tick = this.tick) {
    this.hear(CASTING, id, 1, ...uint(tick, 2), skill, ...floats(1, 0, 0));
  }

  hearPong(roundTripMs) {
    this.hear(PONG, ...uint(Math.round((this.now - roundTripMs) * 10), 4), ...uint(this.tick - 2, 4));
  }

  cast(skill) {
    this.map.cast(skill, EAST, this.now);
  }

  /** Gives the ticks of the moves that were sent meanwhile. */
  run(ticks) {
    this.sent = [];
    for (let left = ticks; left > 0; left--) {
      this.tick += 1;
      const step = this.map.takeDashStep(this.now);
      const { motion } = this.map;
      if (step) this.map.motion = { ...motion, x: motion.x + step.metres * Math.cos(step.heading), speed: step.speed };
      this.map.update(this.now);
    }
    return this.payloads(MOVE).map((payload) => readMoment(new Reader(payload.subarray(25))));
  }

  payloads(wanted) {
    return this.sent.filter(({ kind }) => kind === wanted).map(({ payload }) => payload);
  }
}

test("a cast carries the newest tick and the one at which others are drawn", () => {
  const scene = new Scene();
  scene.cast(SWING);
  const moments = new Reader(scene.payloads(CAST)[0].subarray(13));
  assert.deepEqual([readMoment(moments), readMoment(moments)], [102, 91]);
});

test("a pong is echoed at once", () => {
  const scene = new Scene();
  scene.hearPong(50);
  assert.deepEqual(scene.payloads(ECHO), [Uint8Array.from(uint(100, 4))]);
});

test("an older map is sent nothing that it does not know", () => {
  const scene = new Scene({ max_rewind: undefined, terrain: undefined });
  scene.hearPong(50);
  scene.cast(SWING);
  const sizes = scene.sent.map(({ kind, payload }) => [kind, payload.length]);
  assert.deepEqual(sizes, [
    [6, 0],
    [MOVE, 25],
    [PING, 4],
    [CAST, 13],
  ]);
});

test("on a long path others are drawn less far back, so that the limit covers it", () => {
  const scene = new Scene();
  scene.hearPong(225);
  scene.run(120);
  const delay = scene.map.newestTickAt(scene.now) - scene.map.drawnTickAt(scene.now);
  assert.equal(delay.toFixed(1), "8.5");
});

test("a standing player reports the tick of a blow that can reach it, and no other", () => {
  const scene = new Scene();
  scene.hearCasting(OGRE, SWING);
  assert.deepEqual(scene.run(90), [132]);
});

test("a blow that is heard of after its tick is reported at once", () => {
  const scene = new Scene();
  scene.run(60);
  scene.hearCasting(OGRE, SWING, 110);
  assert.deepEqual(scene.run(30), [163]);
});

test("the skills of allies and of those far off cause no report", () => {
  const scene = new Scene();
  scene.hearCasting(FAR_OGRE, SWING);
  scene.hearCasting(ALLY, SWING);
  assert.deepEqual(scene.run(90), []);
});

test("content without a dodge causes no report", () => {
  const scene = new Scene({ skills: [CONTENT.skills[SWING]] });
  scene.hearCasting(OGRE, SWING);
  assert.deepEqual(scene.run(90), []);
});

test("a shot is reported while it is near", () => {
  const scene = new Scene();
  scene.hear(SHOT, FAR_OGRE, 1, ...uint(102, 2), ARROW, ...floats(39.5, 10, 1, -60, 0, 0, 45));
  assert.deepEqual(scene.run(90), [127, 128, 129, 130, 131, 132, 133, 134, 135, 136]);
});

test("the own skill starts at once, and its confirmation does not start it again", () => {
  const scene = new Scene();
  scene.cast(SWING);
  assert.equal(Math.round(scene.map.own.cast.tick), 102);
  scene.run(12);
  scene.hearCasting(OWN, SWING);
  assert.equal(Math.round(scene.map.own.cast.tick), 102);
});

test("a cooldown is no longer for a long round trip", () => {
  const scene = new Scene();
  scene.hearPong(200);
  scene.cast(SWING);
  scene.run(12);
  scene.hearCasting(OWN, SWING);
  scene.hear(VITALS, ...floats(6), 1, 1, SWING, 60);
  assert.equal(Math.round(scene.map.readyAt.get(SWING) * TICKS_PER_MS), 164);
});

test("only a skill that interrupts can start during another", () => {
  const scene = new Scene();
  scene.cast(SWING);
  assert.deepEqual(
    [ARROW, ROLL].map((skill) => scene.map.canCast(skill, scene.now)),
    [false, true],
  );
});

test("ammunition counts as spent before the map says so", () => {
  const scene = new Scene();
  scene.cast(ARROW);
  scene.run(10);
  assert.equal(scene.map.canCast(ARROW, scene.now), false);
});

test("a refusal takes back the skill, its cooldown and its dash", () => {
  const scene = new Scene();
  scene.cast(SWING);
  scene.cast(ROLL);
  scene.hearCasting(OWN, SWING);
  scene.hear(REFUSED, CAST, 3);
  const { map, now } = scene;
  assert.deepEqual([map.own.cast.skill, map.canCast(ROLL, now), map.takeDashStep(now)], [SWING, true, undefined]);
});

test("two refusals leave no skill running", () => {
  const scene = new Scene();
  scene.cast(SWING);
  scene.cast(ROLL);
  scene.hear(REFUSED, CAST, 4);
  scene.hear(REFUSED, CAST, 4);
  assert.equal(scene.map.own.cast, undefined);
});

test("the refusal of a cast that was not started takes nothing back", () => {
  const scene = new Scene();
  scene.cast(SWING);
  scene.cast(SWING);
  scene.hearCasting(OWN, SWING);
  scene.hear(REFUSED, CAST, 4);
  assert.equal(scene.map.own.cast.skill, SWING);
});

test("a skill that the rules cast for the player starts when it is heard of", () => {
  const scene = new Scene();
  scene.hearCasting(OWN, ROLL);
  scene.run(30);
  assert.equal(scene.map.motion.x.toFixed(2), "15.00");
});

test("a dash covers its distance, forwards or backwards", () => {
  const ends = [ROLL, LEAP_BACK].map((skill) => {
    const scene = new Scene();
    scene.cast(skill);
    scene.run(30);
    return scene.map.motion.x.toFixed(2);
  });
  assert.deepEqual(ends, ["15.00", "8.00"]);
});

test("a dash is reported as it sets off and as it ends", () => {
  const scene = new Scene();
  scene.cast(ROLL);
  const ticks = scene.run(40);
  assert.deepEqual([ticks[0], ticks.at(-1)], [103, 126]);
});

test("a correction stops a dash", () => {
  const scene = new Scene();
  scene.cast(ROLL);
  scene.hear(CORRECTED, 1, ...floats(9, 10, 0));
  scene.run(30);
  assert.equal(scene.map.motion.x, 9);
});

test("a death ends the own skill", () => {
  const scene = new Scene();
  scene.cast(ROLL);
  scene.hear(CHANGED, OWN, 1, 0, 0, 1, 0, 0, 0);
  assert.deepEqual([scene.map.own.cast, scene.map.takeDashStep(scene.now)], [undefined, undefined]);
});

test("a map's doors are asked for", () => {
  assert.equal(new Scene().payloads(WATCH_DOORS).length, 1);
});

test("a reloaded catalog replaces the first, and only a map that reloads is asked for it", () => {
  assert.equal(new Scene().payloads(WATCH_CATALOG).length, 0);
  const scene = new Scene({ reloads: true });
  scene.hearCatalog({ reloads: true, creatures: [{ kind: "player", health: 150 }] });
  assert.equal(scene.map.archetypeOf(scene.map.own).health, 150);
  assert.equal(scene.payloads(WATCH_CATALOG).length, 1);
});

test("a door stops a body only while it is closed", () => {
  const scene = new Scene();
  const ends = () =>
    [19.2, 29.2].map((x) => keepOutOfBoxes(scene.map.catalog.terrain, { x, y: 10, z: 0 }).x.toFixed(1));
  assert.deepEqual(ends(), ["19.0", "29.2"]);
  scene.hear(DOORS, 0, 0, 1, 0b01);
  assert.deepEqual(ends(), ["19.2", "29.0"]);
});

test("the rules' greatest health replaces the catalog's", () => {
  const scene = new Scene();
  scene.hear(CHANGED, OGRE, 1, 0, 0, 0, 1, 0, 0, 120);
  assert.deepEqual(
    [OWN, OGRE].map((id) => scene.map.maxHealthOf(scene.map.ghosts.get(id))),
    [100, 120],
  );
});

test("a cancelled skill ends, for a ghost and for the player", () => {
  const scene = new Scene();
  scene.cast(ROLL);
  for (const id of [OWN, OGRE]) {
    scene.hearCasting(id, ROLL);
    scene.hear(CAST_CANCELLED, id, ...uint(scene.tick, 2));
    assert.equal(scene.map.ghosts.get(id).cast, undefined);
  }
  assert.equal(scene.map.takeDashStep(scene.now), undefined);
});

test("the cancelling of one skill leaves a later one that is on its way", () => {
  const scene = new Scene();
  scene.cast(SWING);
  scene.hearCasting(OWN, SWING);
  scene.cast(ROLL);
  scene.hear(CAST_CANCELLED, OWN, ...uint(scene.tick, 2));
  assert.equal(scene.map.own.cast.skill, ROLL);
  scene.hear(REFUSED, CAST, 4);
  assert.equal(scene.map.own.cast, undefined);
});
