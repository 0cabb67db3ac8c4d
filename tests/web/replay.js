// Plays what `fangate bench battle --record FILE` wrote, checks it, and says how long the map client took:
// `node tests/web/replay.js FILE`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { MapClient, TICKS_PER_MS } from "../../protocol/js/map.js";

const byTick = new Map();
for (const line of readFileSync(process.argv[2], "utf8").trim().split("\n")) {
  const [tick, kind, hex = ""] = line.split(" ");
  if (!byTick.has(Number(tick))) byTick.set(Number(tick), []);
  byTick.get(Number(tick)).push([Number(kind), Uint8Array.from(Buffer.from(hex, "hex"))]);
}

const ticks = [...byTick.keys()];
const map = new MapClient(() => {});
const seconds = [];
for (let start = ticks[0]; start + 60 <= ticks.at(-1); start += 60) {
  const second = { receiving: 0, placing: 0 };
  for (let tick = start; tick < start + 60; tick++) {
    const now = tick / TICKS_PER_MS;
    const startedAt = performance.now();
    for (const [kind, payload] of byTick.get(tick) ?? []) {
      assert.ok(map.receive(kind, payload, now).length === 1 || kind >= 64, "each message is read");
    }
    const receivedAt = performance.now();
    map.update(now);
    second.receiving += receivedAt - startedAt;
    second.placing += performance.now() - receivedAt;
  }
  const ids = Array.from(map.everybody(), ({ id }) => id);
  assert.equal(new Set(ids).size, ids.length, "nobody is shown twice");
  seconds.push(second);
}
assert.ok(map.background.size > 0, "the recording has a background");

// The players arrive in the first half.
const fight = seconds.slice(seconds.length >> 1);
const decoding = fight.map(({ receiving }) => receiving).sort((a, b) => a - b);
const frameMs = fight.reduce((sum, { placing }) => sum + placing, 0) / fight.length / 60;
console.log(
  `${map.ghosts.size} ghosts and ${map.background.size} figures. A second is decoded in ` +
    `${decoding[decoding.length >> 1].toFixed(1)} ms (at most ${decoding.at(-1).toFixed(1)}), ` +
    `and a frame placed in ${frameMs.toFixed(2)} ms`,
);
