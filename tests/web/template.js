// Plays a new project's page in Chromium, with keys and mouse as a person would.
// Usage: node tests/web/template.js URL, where a `fangate dev` without bots serves. SCREENSHOT names a picture to save.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { after, test } from "node:test";

import { Pilot, startBrowser, until } from "./pilot.js";

const [url] = process.argv.slice(2);
assert.ok(url, "give the URL that `fangate dev` prints");
const browser = await startBrowser();
after(() => browser.close());

/** Notes where each text of the last frame was drawn, in pixels from the player. The test sees no more than a person. */
function watchCanvas() {
  const { fillText, setTransform } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.setTransform = function (...values) {
    globalThis.drawn = {};
    setTransform.apply(this, values);
  };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    globalThis.drawn[text] = { x: x - this.canvas.width / 2, y: y - this.canvas.height / 2 };
    fillText.call(this, text, x, y);
  };
}

/** Enters a name that no earlier run has used, so that the hero is new. */
async function join(t, name) {
  const { page, faults } = await Pilot.open(browser, url);
  t.after(() => page.close());
  await page.addInitScript(watchCanvas);
  const user = name + randomInt(1e6);
  await page.getByLabel("Your name").fill(user);
  await page.getByRole("button", { name: "Play" }).click();
  await page.waitForSelector("#hero");
  const find = (label) => page.evaluate((label) => globalThis.drawn?.[label], label);
  const shows = (selector, text) =>
    until(`${selector} has ${text}`, async () => (await page.textContent(selector)).includes(text));

  /** Takes a short step toward a label, and says whether it is within about two metres. */
  async function stepToward(label) {
    const at = await find(label);
    if (!at) return false;
    const keys = [at.x > 20 && "d", at.x < -20 && "a", at.y > 40 && "s", at.y < 0 && "w"].filter(Boolean);
    for (const key of keys) await page.keyboard.down(key);
    await page.waitForTimeout(100);
    for (const key of keys) await page.keyboard.up(key);
    return keys.length === 0;
  }
  const walkTo = (label) => until(`the player is at the ${label}`, () => stepToward(label));
  return { page, faults, user, find, shows, stepToward, walkTo };
}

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
