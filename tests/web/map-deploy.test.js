// A player walks on through an outage, on a real gateway and map.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Client } from "../../protocol/js/fangate.js";
import { MapClient } from "../../protocol/js/map.js";
import { WebSocket, fangate, makeKeys, relay, startGateway, startMap } from "./support.js";

/** Of the 6 m/s that are allowed. */
const SPEED = 5.5;
/** Longer than `move_burst`, which forgives any delay. */
const OUTAGE_MS = 5000;

async function until(holds) {
  while (!holds()) await sleep(20);
}

/** A player that runs east whenever it is on the map, and notes each time that it is put back. */
async function startRunner(t) {
  const keys = makeKeys(t);
  const gateway = await startGateway(t, keys);
  const field = keys.path("field.toml");
  writeFileSync(field, 'map = { name = "oman", size = [1000, 20], start = [10, 10], player = "adventurer" }');
  const control = keys.path("map.control");
  startMap(t, keys, [gateway], ["--content", `builtin:bestiary,${field}`, "--control-socket", control]);
  const path = await relay(t, gateway.url);
  const client = new Client(path.front, { token: keys.mint("ann", { world: "oman" }), WebSocket });
  t.after(() => client.close());

  const runner = { gateway, control, path, client, setbacks: [], welcomes: 0, pongs: 0, x: 0 };
  const map = MapClient.follow(client, {
    onMessage({ type }) {
      // One report may be on its way at any time.
      if (type === "corrected" || runner.x - map.motion.x > SPEED / 2) runner.setbacks.push(type);
      if (type === "welcome") runner.welcomes += 1;
      if (type === "pong") runner.pongs += 1;
    },
  });
  const timer = setInterval(() => {
    if (map.own) map.motion = { ...map.motion, x: map.motion.x + SPEED / 10, speed: SPEED };
    runner.x = map.motion.x;
    map.update(performance.now());
  }, 100);
  t.after(() => clearInterval(timer));
  runner.settle = async () => {
    const { pongs } = runner;
    await until(() => runner.pongs >= pongs + 2);
  };
  await runner.settle();
  return runner;
}

test("a player that runs on while the gateway is frozen is not put back", async (t) => {
  const runner = await startRunner(t);
  let hasResumed = false;
  runner.client.on("resumed", () => (hasResumed = true));
  runner.gateway.child.kill("SIGSTOP");
  await sleep(OUTAGE_MS);
  runner.gateway.child.kill("SIGCONT");
  await until(() => hasResumed);
  await runner.settle();
  assert.deepEqual(runner.setbacks, []);
});

test("a player that runs on while its path is cut and the map is deployed is not put back", async (t) => {
  const runner = await startRunner(t);
  runner.path.isOpen = false;
  runner.path.cut();
  await sleep(OUTAGE_MS);
  const { stdout } = await promisify(execFile)(fangate, ["ctl", "--socket", runner.control, "upgrade", "--json"]);
  t.after(() => process.kill(JSON.parse(stdout).pid, "SIGKILL"));
  runner.path.isOpen = true;
  await until(() => runner.welcomes === 2);
  await runner.settle();
  assert.deepEqual(runner.setbacks, []);
});
