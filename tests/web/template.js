// Plays a new project's page in Chromium, with keys and mouse as a person would.
// Usage: node tests/web/template.js URL, where a `fangate dev` without bots serves. SCREENSHOT names a picture to save.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { after, test } from "node:test";

import { startBrowser, until } from "./pilot.js";
import { enterGame } from "./project-page.js";

const [url] = process.argv.slice(2);
assert.ok(url, "give the URL that `fangate dev` prints");
const browser = await startBrowser();
after(() => browser.close());

/** Enters a name that no earlier run has used, so that the hero is new. */
const join = (t, name) => enterGame(t, browser, url, name + randomInt(1e6));

test("a player buys, fights, loots and sells", async (t) => {
  const { page, faults, find, shows, stepToward, walkTo } = await join(t, "Ada");
  assert.deepEqual([await page.textContent("#level"), await page.textContent("#gold")], ["1", "100"]);

  await walkTo("vendor");
  const ware = (item) => page.locator("#wares li", { hasText: item });
  const priceOf = async (item) => Number((await ware(item).textContent()).match(/(\d+) gold/)[1]);
  const price = await priceOf("potion");
  await ware("potion").getByText("Buy").click();
  await shows("#inventory", "potion × 1");
  assert.equal(await page.textContent("#gold"), `${100 - price}`);
  await ware("crown").getByText("Buy").click();
  await shows("#status", "You lack the gold");

  await until("the wolf has dropped its pelt", async () => {
    await stepToward("wolf");
    await page.keyboard.press("Space");
    return find("pelt");
  });
  await shows("#level", "2");
  assert.ok(await page.isHidden("#vendor"));
  await walkTo("pelt");
  await page.keyboard.press("e");
  await shows("#inventory", "pelt × 1");

  await walkTo("vendor");
  const gain = Math.floor((await priceOf("pelt")) / 2);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
  await ware("pelt").getByText("Sell").click();
  await shows("#gold", `${100 - price + gain}`);
  assert.deepEqual(faults, []);
});

test("players see each other, and their names and speech stay text", async (t) => {
  const [eve, bob] = [await join(t, "<img src=x>"), await join(t, "Bob")];
  assert.equal(await eve.page.textContent("#name"), eve.user);
  await until("Bob sees Eve", () => bob.find(eve.user));
  await eve.page.keyboard.press("Enter");
  await eve.page.keyboard.type("<img src=y> wasd");
  await eve.page.keyboard.press("Enter");
  await until("Bob hears Eve", () => bob.find("“<img src=y> wasd”"));
  for (const { page, faults } of [eve, bob]) assert.deepEqual([await page.locator("img").count(), faults], [0, []]);
});
