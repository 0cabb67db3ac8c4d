// One character walks, drives, fights and takes the portal.
import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../pilot.js";
import { join } from "./stage.js";

const nearest = (wanted) => (sight) =>
  sight.ghosts.find(({ creature, dead, partner }) => creature === wanted && !dead && !partner);
const portal = ({ portals: [{ at }] }) => ({ x: at[0], y: at[1] });

test("playing", async (t) => {
  const ann = await join(t);
  const name = await ann.page.inputValue("#name");
  const score = () =>
    Promise.all(["#damage", "#kills"].map(async (id) => Number((await ann.text(id)).replace(",", ""))));

  await t.test("sees a native bot, and the overlay fills", async () => {
    await until("a bot is in view", async () => (await ann.look()).ghosts.some(({ name }) => /^bot\d+$/.test(name)));
    const figures = { range: /^80 m$/, ghosts: /^[1-9]/, latency: /^\d+ ms$/, saved: /^[\d.]+ [kM]?B · \d+%$/ };
    for (const [id, form] of Object.entries(figures))
      await until(`${id} shows`, async () => form.test(await ann.text(`#${id}`)));
  });

  await t.test("moves, as another player sees it", async (t) => {
    const other = await join(t, { width: 400, height: 300 });
    const goal = { x: (await ann.look()).x - 8, y: 200 };
    const isThere = ({ x }) => x < goal.x + 2;
    await ann.chase("it has walked west", () => goal, isThere);
    await until("the other has seen it", async () =>
      (await other.look()).ghosts.some((ghost) => ghost.name === name && isThere(ghost)),
    );
    assert.deepEqual(other.faults, []);
  });

  await t.test("drops a medic box", async () => {
    await until("the box is there", async () => {
      await ann.page.keyboard.press("7");
      const { id, ghosts } = await ann.look();
      return ghosts.some(({ creature, partner }) => creature === "medic_box" && partner === id);
    });
  });

  await t.test("drives a vehicle", async () => {
    const offer = "Press E to drive.";
    await until("it drives", async () => {
      await ann.chase("a wagon is at hand", nearest("war_wagon"), (_, wagon) => wagon?.away < 2.5);
      if ((await ann.text("#hint")) !== offer) return false;
      await ann.page.keyboard.press("e");
      // A bot may have been quicker.
      await until("the server has answered", async () => (await ann.text("#hint")) !== offer);
      return (await ann.look()).mount;
    });
    await ann.page.locator(".skill", { hasText: "Ballista" }).waitFor();
    await ann.chase(
      "it outruns a walker",
      () => ({ x: 200, y: 0 }),
      ({ speed }) => speed > 10,
    );
  });

  await t.test("its wagon stops outside a tent", async () => {
    const tent = (await ann.look()).boxes.find(({ name, at }) => name === "tent" && at[0] > 205 && at[1] < 190);
    const middle = { x: tent.at[0], y: tent.at[1] };
    const gap = ({ x, y }) => Math.hypot(x - middle.x, y - middle.y);
    // The tent reaches at least 2 m from its middle, and the wagon 2.2 m from its own.
    let nearestGap = Infinity;
    let looksAtTent = 0;
    await ann.chase(
      "it has driven against the tent",
      () => middle,
      (sight) => {
        nearestGap = Math.min(nearestGap, gap(sight));
        if (gap(sight) < 5.2) looksAtTent += 1;
        return looksAtTent >= 15;
      },
    );
    assert.ok(nearestGap > 4.1, `it came within ${nearestGap} m`);
  });

  await t.test("is told that a wagon cannot pass the portal", async () => {
    try {
      await ann.chase("the hint shows", portal, async () => /cannot pass the portal/.test(await ann.text("#hint")));
      await ann.chase(
        "it is clear of the portal",
        () => ({ x: 200, y: 170 }),
        ({ y }) => y < 185,
      );
    } finally {
      await ann.page.keyboard.press("e");
      await until("it is on foot", async () => !(await ann.look()).mount);
    }
  });

  await t.test("a click on a skill's button strikes at the nearest enemy", async () => {
    const prey = (sight) => nearest("jackal")(sight) ?? { x: 140, y: 200 };
    // The buttons are south of the player, and this pack is west of it.
    await ann.chase(
      "it is west of the camp",
      () => ({ x: 175, y: 200 }),
      ({ x }) => x < 177,
    );
    await ann.chase("a jackal is near", prey, (_, jackal) => jackal?.away < 14);
    await until("it faces an enemy after a click", async () => {
      await ann.page.locator(".skill", { hasText: "Thrust" }).click();
      const sight = await ann.look();
      const jackal = prey(sight);
      const isSouthward = Math.sin(sight.facing) < -0.7;
      const angle = Math.atan2(jackal.y - sight.y, jackal.x - sight.x);
      return !isSouthward && Math.cos(angle - sight.facing) > 0.95;
    });
    assert.equal(await ann.page.evaluate(() => document.activeElement.tagName), "BODY");
  });

  await t.test("kills a jackal", async () => {
    await ann.page.mouse.move(400, 200);
    await ann.page.mouse.down();
    await ann.chase(
      "it has a kill",
      (sight) => nearest("jackal")(sight) ?? { x: 140, y: 200 },
      async () => (await score())[1] > 0,
    );
    await ann.page.mouse.up();
  });

  await t.test("is told what a chest was worth", async () => {
    await ann.page.mouse.down();
    try {
      await ann.chase(
        "it has taken a chest",
        (sight) => nearest("chest")(sight) ?? nearest("jackal")(sight) ?? { x: 140, y: 200 },
        async () => /^You took a chest of \d+ points/.test(await ann.text("#hint")),
      );
    } finally {
      await ann.page.mouse.up();
    }
  });

  await t.test("keeps its damage beside its kills through the portal and a reload", async () => {
    await ann.chase("it is near the portal", portal, ({ x }) => x > 220);
    const before = await score();
    assert.ok(before[0] > 0);
    await ann.chase("it is in Basra", portal, ({ map }) => map === "basra");
    await ann.reads("#place", /basra/);
    assert.deepEqual(await score(), before);
    await ann.page.reload();
    await ann.reads("#place", /basra/);
    await ann.reads("#kills", /[1-9]/);
    assert.deepEqual(await score(), before);
    assert.equal(await ann.page.inputValue("#name"), name);
    assert.deepEqual(ann.faults, []);
  });
});
