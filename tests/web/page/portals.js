// Finding portals, and what is under way while one is taken.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { until } from "../pilot.js";
import { join } from "./stage.js";

const portalTo = (map) => (sight) => {
  const portal = sight.portals.find(({ to }) => to === map);
  return portal && { x: portal.at[0], y: portal.at[1] };
};

const walkTo = (pilot, goal) =>
  pilot.chase(
    `it is at ${goal.x}, ${goal.y}`,
    () => goal,
    ({ x, y }) => Math.hypot(x - goal.x, y - goal.y) < 1.2,
  );

test("the radar names each portal's map", async (t) => {
  const pilot = await join(t, { width: 1280, height: 800 });
  await pilot.page.evaluate(() => {
    const pen = document.getElementById("radar").getContext("2d");
    globalThis.radarTexts = new Set();
    pen.fillText = (text) => globalThis.radarTexts.add(text);
  });
  const texts = () => pilot.page.evaluate(() => [...globalThis.radarTexts].sort());
  await until("the radar has text", async () => (await texts()).length > 0);
  assert.deepEqual(await texts(), ["Basra", "Crypt"]);
});

test("the manual says on which map the crypt's portal is", async (t) => {
  const pilot = await join(t);
  const manual = readFileSync(new URL("../../../docs/demo.md", import.meta.url), "utf8");
  const [, named] = manual.match(/A portal in (\w+)[^.]* leads to a crypt/);
  const sight = await pilot.look();
  assert.ok(portalTo("crypt")(sight));
  assert.equal(named.toLowerCase(), sight.map);
});

test("who leaves the crypt with the keys held stays out, until a key is pressed anew", async (t) => {
  const pilot = await join(t);
  await pilot.chase("it is in the crypt", portalTo("crypt"), ({ map }) => map === "crypt");
  await walkTo(pilot, { x: 9, y: 8 });
  await pilot.hold({ a: true, s: true });
  await until("it is in Oman", async () => (await pilot.look()).map === "oman");
  const entrance = portalTo("crypt")(await pilot.look());
  await until("it has come to the entrance, and has stayed out or gone by", async () => {
    // A real keyboard repeats a key that is held.
    await pilot.page.keyboard.down("s");
    const { map, x, y } = await pilot.look();
    assert.equal(map, "oman");
    return Math.hypot(x - entrance.x, y - entrance.y) < 3.1;
  });
  await sleep(1000);
  assert.equal((await pilot.look()).map, "oman");

  await pilot.hold({ a: false, s: false });
  await pilot.chase("it is in the crypt again", portalTo("crypt"), ({ map }) => map === "crypt");
});

test("a line that is said offline on the way into a portal is posted once", async (t) => {
  const line = "said on the doorstep";
  const watcher = await join(t, { width: 400, height: 300 });
  const pilot = await join(t, { width: 400, height: 300 });
  const count = (reader) => reader.page.locator("#lines li", { hasText: line }).count();
  await walkTo(pilot, { x: 230.5, y: 204 });

  await pilot.page.context().setOffline(true);
  await pilot.hold({ d: true });
  await until("it stands in the portal", async () => (await pilot.look()).x > 235);
  await pilot.hold({ d: false });
  await pilot.say(line);
  await pilot.page.context().setOffline(false);
  await until("it is in Basra", async () => (await pilot.look()).map === "basra");

  // Lines go in order, so this one comes behind any second posting.
  await pilot.say("over", { changeReach: true });
  await Promise.all([pilot.reads("#lines", /over/), watcher.reads("#lines", /over/)]);
  assert.equal(await count(pilot), 1);
  assert.equal(await count(watcher), 0, "it was posted in Oman too");
});
