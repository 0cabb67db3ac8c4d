// The page while its map is frozen, while the browser is offline, and while the demo is stopped and started again.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";

import { startDemo, until } from "../pilot.js";
import { join } from "./stage.js";

async function isFree(port) {
  const server = createServer().listen(port, "127.0.0.1");
  const isListening = await once(server, "listening").then(
    () => true,
    () => false,
  );
  await new Promise((resolve) => server.close(resolve));
  return isListening;
}

/** The first of two free ports, below those that Linux hands out, so that they stay free between two demos. */
function choosePort() {
  return until("two ports are free", async () => {
    const port = randomInt(20_000, 30_000);
    return (await isFree(port)) && (await isFree(port + 1)) && port;
  });
}

/** Waits for a notice, and fails if the page blames the map server meanwhile. */
function isToldTheCause(pilot, cause) {
  return until(`the notice reads ${cause}`, async () => {
    const notice = await pilot.text("#notice");
    assert.doesNotMatch(notice + (await pilot.text("#hint")), /map server/);
    return cause.test(notice);
  });
}

test("after an outage that outlasts its session, the page says that it has missed lines", async (t) => {
  const demo = await startDemo(0, [], { FANGATE_RESUME_WINDOW: "1s" });
  t.after(() => demo.stop());
  const pilot = await join(t, { url: demo.url });
  await pilot.page.context().setOffline(true);
  await until("the session has ended", async () => !(await pilot.look()).map);
  await pilot.page.context().setOffline(false);
  await pilot.inState("playing");
  await pilot.reads("#lines", /missed/);
  assert.doesNotMatch(await pilot.text("#lines"), /score/);
});

test("outages", async (t) => {
  const flags = ["--port", `${await choosePort()}`];
  let demo = await startDemo(0, flags);
  t.after(() => demo.stop());
  const pilot = await join(t, { url: demo.url });
  const opacity = () => pilot.page.evaluate(() => getComputedStyle(document.getElementById("players")).opacity);

  await t.test("while the map is frozen, the figures show as stale", async () => {
    await pilot.reads("#link-rate", /B\/s/);
    const oman = Number(execFileSync("pgrep", ["--parent", `${demo.pid}`, "--full", "map-1.toml"]));
    assert.ok(oman > 1);
    process.kill(oman, "SIGSTOP");
    try {
      await pilot.reads("#latency", /no answer for \d+ s/);
      assert.deepEqual([await pilot.text("#link-rate"), await opacity()], ["–", "0.35"]);
      await pilot.reads("#hint", /The map server is not answering/);
    } finally {
      process.kill(oman, "SIGCONT");
    }
    await pilot.reads("#latency", /^\d+ ms$/);
    assert.equal(await opacity(), "1");
  });

  await t.test("a browser that is offline is told so, and then plays on with nothing missed", async () => {
    await pilot.page.context().setOffline(true);
    try {
      await isToldTheCause(pilot, /^This browser is offline/);
    } finally {
      await pilot.page.context().setOffline(false);
    }
    await pilot.inState("playing");
    await pilot.reads("#latency", /^\d+ ms$/);
    assert.equal(await pilot.text("#lines"), "");
  });

  await t.test("a stopped demo gets plain words, and then play goes on, with what was said meanwhile", async () => {
    await demo.stop();
    pilot.faults.length = 0;
    await isToldTheCause(pilot, /^The demo is not answering/);
    assert.equal(await pilot.text("#latency"), "–");
    await pilot.say("is anybody there?");
    await pilot.reads("#chat-note", /when you are back/);
    // The browser logs each request that fails.
    await until("it has tried six times", () => pilot.faults.length >= 6);
    demo = await startDemo(0, flags);
    await pilot.inState("playing");
    await pilot.reads("#lines", /is anybody there\?/);
    assert.equal(await pilot.text("#notice"), "");
  });

  await t.test("in a demo that was started again, the page says that the score is new", async () => {
    await pilot.reads("#lines", /score are new/);
  });
});
