// A newcomer among the demo's 200 bots.
import assert from "node:assert/strict";
import { test } from "node:test";
import { WebSocket } from "ws";

import { decode } from "../../../protocol/js/map.js";
import { Client } from "../../../protocol/js/fangate.js";
import { startDemo, until } from "../pilot.js";
import { join } from "./stage.js";

/** People who stand where they start, so that the test samples more of the camp than one page would. */
const BYSTANDERS = 8;
/** In the chat panel. */
const MORE_LINES_THAN_FIT = 12;

async function standBy(t, url, name) {
  const { gateway, token } = await (await fetch(`${url}login`, { method: "POST", body: name })).json();
  const client = new Client(gateway, { token, WebSocket });
  t.after(() => client.close());
  const heard = { id: 0, lines: 0, blows: 0, damageTaken: 0 };
  client.on("message", ({ kind, payload }) => {
    const message = decode(kind, payload);
    if (message?.type === "welcome") heard.id = message.id;
    if (message?.type === "said") heard.lines += 1;
    if (message?.type === "hurt") heard.blows += 1;
    if (message?.type === "hurt" && message.id === heard.id) heard.damageTaken += message.amount;
  });
  await client.ready();
  return heard;
}

/** Whether the text is on the page, and not scrolled out of its panel. */
function isInSight(page, text) {
  return page
    .getByText(text)
    .first()
    .evaluate(
      (element) =>
        new Promise((resolve) => {
          new IntersectionObserver(([entry]) => resolve(entry.intersectionRatio > 0.9)).observe(element);
        }),
    );
}

test("among 200 bots", async (t) => {
  const demo = await startDemo(200);
  t.after(demo.stop);
  // The name begins as a bot's does, and is a person's.
  const names = Array.from({ length: BYSTANDERS }, (_, number) => `botanist ${number}`);
  const bystanders = await Promise.all(names.map((name) => standBy(t, demo.url, name)));
  const pilot = await join(t, { url: demo.url });
  await pilot.say("a person speaks");
  await t.test("those beyond the nearest are in the background", async () => {
    await until("the overlay counts them", async () => Number(await pilot.text("#background")) > 0);
  });
  const [heard] = bystanders;
  const enoughLines = heard.lines + MORE_LINES_THAN_FIT;
  await until("the bots have talked and fought", () => heard.lines >= enoughLines && heard.blows >= 500);

  await t.test("the directions and a person's line stay in sight", async () => {
    assert.ok(await isInSight(pilot.page, "The sand wyrm is north"));
    assert.ok(await isInSight(pilot.page, "a person speaks"));
  });

  await t.test("nobody who stays at the start is hurt", async () => {
    assert.deepEqual(
      bystanders.map(({ damageTaken }) => damageTaken),
      Array(BYSTANDERS).fill(0),
    );
    assert.equal(await pilot.text("#health"), "1,000 / 1,000");
  });

  await t.test("the bots lose nothing", async () => assert.equal((await demo.stop()).lost, 0));
});
