// The name field, and the login service behind it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";

import { until } from "../pilot.js";
import { demo, join } from "./stage.js";

test("names", async (t) => {
  const pilot = await join(t, { name: "Zora" });
  const { page } = pilot;
  const enter = async (name) => {
    await page.fill("#name", name);
    await page.keyboard.press("Enter");
  };
  const playsAs = async () => {
    const { id, ghosts } = await pilot.look();
    return ghosts.find((ghost) => ghost.id === id)?.name;
  };

  await t.test("a click elsewhere brings back the true name", async () => {
    await page.fill("#name", "Somebody");
    await page.mouse.click(400, 250);
    assert.equal(await page.inputValue("#name"), "Zora");
  });

  await t.test("a new name comes only after a warning", async () => {
    await enter("Зора");
    await pilot.reads("#name-note", /a new character/i);
    await page.click("#keep-name");
    assert.deepEqual([await page.inputValue("#name"), await playsAs()], ["Zora", "Zora"]);
    await enter(" Зора ");
    await Promise.all([page.waitForURL(/name=%D0/), page.click("#start-anew")]);
    await until("it plays under the new name", async () => (await playsAs()) === "Зора");
  });

  await t.test("a bad name is refused beside the field, and play goes on", async () => {
    for (const [name, refusal] of [
      ["ж".repeat(18), /too long.* 16 characters/],
      ["bot7", /belongs to a bot/],
      ["   ", /besides spaces/],
    ]) {
      await enter(name);
      await pilot.reads("#name-note", refusal);
      assert.equal(await playsAs(), "Зора");
    }
  });

  await t.test("so is a bad name in the address", async () => {
    await page.goto(`${demo.url}?name=bot7`);
    await pilot.inState("playing");
    assert.match(await pilot.text("#name-note"), /belongs to a bot/);
    assert.equal(await page.inputValue("#name"), "Зора");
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
});
