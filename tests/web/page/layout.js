// What a newcomer can see and read, in large and small windows.
import assert from "node:assert/strict";
import { test } from "node:test";

import { join } from "./stage.js";

const WINDOWS = [
  [1440, 810],
  [1366, 650],
  [1280, 800],
  [960, 600],
  [800, 500],
  [640, 480],
];

/** The panels that leave the window, or cover another or the player. It runs in the page. */
function misplacedPanels() {
  const panels = [...document.querySelectorAll("#self, #guide, #overlay, #chat, #skills, #keys")]
    .filter((panel) => panel.checkVisibility())
    .map((panel) => ({ id: panel.id, ...panel.getBoundingClientRect().toJSON() }));
  const [x, y] = [innerWidth / 2, innerHeight / 2];
  const player = { id: "player", left: x - 20, right: x + 20, top: y - 20, bottom: y + 20 };
  const faults = [];
  for (const a of panels) {
    if (a.left < 0 || a.top < 0 || a.right > innerWidth || a.bottom > innerHeight) faults.push(`${a.id} is cut`);
    for (const b of [...panels, player]) {
      const overlaps = a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      if (a !== b && overlaps) faults.push(`${a.id} covers ${b.id}`);
    }
  }
  return faults;
}

test("the layout", async (t) => {
  const pilot = await join(t);
  const { page } = pilot;
  await page.locator(".skill").first().waitFor();

  await t.test("no text is under 12 px, and every skill's label fits", async () => {
    const unreadable = await page.evaluate(() =>
      [...document.querySelectorAll("body *")]
        .filter((element) => {
          const isCut =
            element.matches(".skill") &&
            (element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight);
          return isCut || parseFloat(getComputedStyle(element).fontSize) < 12;
        })
        .map((element) => element.textContent),
    );
    assert.deepEqual(unreadable, []);
  });

  await t.test("the overlay uses plain words, and the help explains it", async () => {
    assert.doesNotMatch(await pilot.text("#overlay"), /ghost|kept|cull|fan-out/i);
    await page.keyboard.press("h");
    const help = await page.locator("dialog[open]").textContent();
    for (const term of ["Radar", "Idle object", "Objects in view", "Latency", "Map to gateway", "Saved"]) {
      assert.ok(help.includes(term), term);
    }
    await page.keyboard.press("Escape");
  });

  await t.test("each entry of the legend has a colour of its own, and the dots' are the radar's", async () => {
    const colours = await page.evaluate(() =>
      [...document.querySelectorAll("#legend > *")].map((entry) => getComputedStyle(entry, "::before").backgroundColor),
    );
    assert.equal(new Set(colours).size, colours.length);
    const dots = await page.evaluate(async () => {
      const { factionColour } = await import("/paint.js");
      const { style } = document.createElement("i");
      return ["red", "blue", "wild"].map((faction) => Object.assign(style, { color: factionColour(faction) }).color);
    });
    assert.deepEqual(colours.slice(0, 3), dots);
  });

  for (const [width, height] of WINDOWS) {
    await t.test(`at ${width} by ${height} nothing is covered, and a click finds the controls`, async () => {
      await page.setViewportSize({ width, height });
      assert.deepEqual(await page.evaluate(misplacedPanels), []);
      await page.getByRole("button", { name: "Help" }).click();
      assert.ok(await page.getByText("Walk or drive").isVisible());
      await page.keyboard.press("Escape");
    });
  }
});
