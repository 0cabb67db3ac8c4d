// Talking: what is typed arrives whole, as text.
import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../pilot.js";
import { join } from "./stage.js";

const MARKUP_NAME = "<img src=x onerror=alert(1)>";
const MARKUP_LINE = "<b id=injected>hi</b><script>alert(2)</script>&amp;";

test("chat", async (t) => {
  const listener = await join(t, { width: 400, height: 300 });
  const speaker = await join(t, { name: MARKUP_NAME, width: 400, height: 300 });
  await until("the two see each other", async () =>
    (await listener.look()).ghosts.some(({ name }) => name === MARKUP_NAME),
  );
  const heard = (reach, text) =>
    listener.page.locator(`#lines .${reach} bdi:last-child`, { hasText: text }).allTextContents();

  await t.test("goes to those near and to the world, and markup stays text", async () => {
    await speaker.say(MARKUP_LINE, { changeReach: true });
    await speaker.say(MARKUP_LINE, { changeReach: true });
    for (const reach of ["local", "world"]) {
      const line = listener.page.locator(`#lines .${reach}`, { hasText: MARKUP_LINE });
      assert.equal(await line.textContent(), MARKUP_NAME + MARKUP_LINE);
    }
    assert.equal(await listener.page.locator("#lines :not(li, bdi), #injected").count(), 0);
    assert.equal(await speaker.page.inputValue("#name"), MARKUP_NAME);
  });

  await t.test("200 Cyrillic letters all arrive", async () => {
    const long = "ж".repeat(200);
    await speaker.say(long);
    await until("all are heard", async () => (await heard("local", "ж")).join("") === long);
  });

  await t.test("lines that come too fast wait their turn, and all arrive in order", async () => {
    const words = [..."abcdef"].map((letter) => `quick${letter.repeat(200)}`);
    await speaker.say(words.join(" "));
    await speaker.say("quick end");
    await until("the last is heard", async () => (await heard("local", "quick end")).length > 0);
    assert.deepEqual(await heard("local", "quick"), [...words, "quick end"]);
  });

  await t.test("Tab opens the chat to the world", async () => {
    await speaker.page.keyboard.press("Tab");
    assert.equal(await speaker.page.evaluate(() => document.activeElement.id), "speech");
    await speaker.page.keyboard.insertText("to everyone");
    await speaker.page.keyboard.press("Enter");
    await until("it is heard", async () => (await heard("world", "to everyone")).length === 1);
  });

  await t.test("more than can wait stays in the field, even through a reload", async () => {
    const flood = "x".repeat(6000);
    await speaker.say(flood);
    await speaker.reads("#chat-note", /too much/);
    await speaker.page.reload();
    await speaker.inState("playing");
    assert.equal(await speaker.page.inputValue("#speech"), flood);
    assert.deepEqual([...speaker.faults, ...listener.faults], []);
  });
});
