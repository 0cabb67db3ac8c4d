// The demo's ghosts at the slowest rate, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";

import { decode } from "../../demo/page/messages.js";
import { Ghost, World, distance } from "../../demo/page/world.js";

const SLOWEST_INTERVAL = 30;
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
    if (tick % (isSlow ? SLOWEST_INTERVAL : 6) === 0) ghost.report(tick, runner(tick));
    const before = ghost.motion;
    ghost.interpolate(tick - DELAY_TICKS, SLOWEST_INTERVAL);
    if (tick <= DELAY_TICKS) continue;
    const speed = 60 * distance(before, ghost.motion);
    assert.ok(speed > SPEED / 2 && speed < SPEED * 1.5, `${speed} m/s in tick ${tick}`);
    assert.ok(distance(ghost.motion, runner(tick - DELAY_TICKS)) < 1, `astray in tick ${tick}`);
  }
});

test("a run of wounds gives the events that are new", () => {
  const world = new World(1, 0, 0);
  world.apply(spawn, 0);
  const wounds = decode(25, Uint8Array.of(7, 1, 0, 0, 50, 7, 10, 3, 200, 1, 4, 30, 0));
  const events = world.unfold(wounds).map(({ sequence, amount, health, source }) => [sequence, amount, health, source]);
  assert.deepEqual(events, [
    [0, 200, 80, 4],
    [1, 30, 50, 0],
  ]);
});
