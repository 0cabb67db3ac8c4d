// Headless Chromium plays the page that `fangate demo` serves.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";

import { Pilot, startBrowser, startDemo, until } from "./pilot.js";

const MARKUP_NAME = "<img src=x onerror=alert(1)>";
const MARKUP_LINE = "<b id=injected>hi</b><script>alert(2)</script>&amp;";
const nearest = (wanted) => (sight) =>
  sight.ghosts.find(({ creature, dead, partner }) => creature === wanted && !dead && !partner);

test("the demo page", async (t) => {
  const demo = await startDemo(12);
  t.after(demo.stop);
  const browser = await startBrowser();
  t.after(() => browser.close());
  const ann = await Pilot.open(browser, demo.url);
  await ann.inState("playing");
  const small = { viewport: { width: 400, height: 300 } };
  const other = await Pilot.open(browser, `${demo.url}?name=${encodeURIComponent(MARKUP_NAME)}`, small);
  await other.inState("playing");
  const name = await ann.page.inputValue("#name");

  await t.test("sees a native bot, and the overlay fills", async () => {
    await until("a bot is in view", async () => (await ann.look()).ghosts.some(({ name }) => /^bot\d+$/.test(name)));
    const figures = { range: /^80 m$/, ghosts: /^[1-9]/, latency: /^\d+ ms$/, saved: /^[\d.]+ [kM]?B · \d+%$/ };
    for (const [id, form] of Object.entries(figures))
      await until(`${id} shows`, async () => form.test(await ann.text(`#${id}`)));
  });

  await t.test("chats locally and to the world, and markup stays text", async () => {
    await until("the two see each other", async () =>
      (await ann.look()).ghosts.some(({ name }) => name === MARKUP_NAME),
    );
    await other.say(MARKUP_LINE);
    await other.say(MARKUP_LINE, { changeReach: true });
    for (const reach of ["local", "world"]) {
      const line = ann.page.locator(`#lines .${reach}`, { hasText: MARKUP_LINE });
      assert.equal(await line.textContent(), MARKUP_NAME + MARKUP_LINE);
    }
    assert.equal(await ann.page.locator("#lines :not(li, bdi), #injected").count(), 0);
    assert.equal(await other.page.inputValue("#name"), MARKUP_NAME);
  });

  await t.test("moves, as another player sees it", async () => {
    const goal = { x: (await ann.look()).x - 8, y: 200 };
    const isThere = ({ x }) => x < goal.x + 2;
    await ann.chase("it has walked west", () => goal, isThere);
    await until("the other has seen it", async () =>
      (await other.look()).ghosts.some((ghost) => ghost.name === name && isThere(ghost)),
    );
    assert.deepEqual(other.faults, []);
    await other.page.close();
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
    await ann.page.keyboard.press("e");
    await until("it is on foot", async () => !(await ann.look()).mount);
  });

  await t.test("lands a hit", async () => {
    const before = await ann.text("#damage");
    await ann.page.mouse.move(480, 200);
    await ann.page.mouse.down();
    await ann.chase(
      "it has hurt something",
      (sight) => nearest("jackal")(sight) ?? { x: 200, y: 148 },
      async () => (await ann.text("#damage")) !== before,
    );
    await ann.page.mouse.up();
  });

  await t.test("takes the portal, and is there again after a reload", async () => {
    await ann.chase(
      "it is in Basra",
      ({ portals: [{ at }] }) => ({ x: at[0], y: at[1] }),
      ({ map }) => map === "basra",
    );
    await ann.page.reload();
    await ann.inState("playing");
    assert.deepEqual([(await ann.look()).map, await ann.page.inputValue("#name")], ["basra", name]);
    assert.deepEqual(ann.faults, []);
  });

  await t.test("refuses a bad name, a bot's name, a foreign host and an unknown path", async () => {
    const status = async (path, options, body) => {
      const [response] = await once(request(new URL(path, demo.url), options).end(body), "response");
      return response.resume().statusCode;
    };
    for (const name of ["", "x".repeat(33), "a\nb", "bot1"])
      assert.equal(await status("/login", { method: "POST" }, name), 400);
    assert.equal(await status("/login", { method: "POST", headers: { host: "game.example" } }, "eve"), 403);
    assert.equal(await status("/Cargo.toml"), 404);
  });

  await t.test("loses nothing, and says so when the demo has ended", async () => {
    assert.equal((await demo.stop()).lost, 0);
    await ann.inState("connecting");
    assert.notEqual(await ann.text("#notice"), "");
  });
});
