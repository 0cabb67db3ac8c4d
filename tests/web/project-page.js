// A player on the page of a project that `fangate new` made.
import { Pilot, until } from "./pilot.js";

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

/** Opens the page, and plays as this user until the test ends. */
export async function enterGame(t, browser, url, user) {
  const { page, faults } = await Pilot.open(browser, url);
  t.after(() => page.close());
  await page.addInitScript(watchCanvas);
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
