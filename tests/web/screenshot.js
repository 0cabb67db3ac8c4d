// Takes the README's picture: `node tests/web/screenshot.js docs/images/demo.jpg`.
import { setTimeout as sleep } from "node:timers/promises";

import { Pilot, startBrowser, startDemo } from "./pilot.js";

const [demo, browser] = [await startDemo(400), await startBrowser()];
try {
  const pilot = await Pilot.open(browser, `${demo.url}?name=Sindbad`, { viewport: { width: 1440, height: 810 } });
  await pilot.inState("playing");
  await pilot.say("To the wyrm!", { changeReach: true });
  const wyrm = ({ ghosts }) => ghosts.find(({ creature }) => creature === "sand_wyrm");
  const north = ({ x, y }) => ({ x, y: y + 10 });
  await pilot.chase(
    "the wyrm is near",
    (sight) => wyrm(sight) ?? north(sight),
    (_, goal) => goal?.away < 11,
  );
  await pilot.page.keyboard.press("3");
  await sleep(600);
  await pilot.page.screenshot({ path: process.argv[2] });
} finally {
  await Promise.all([browser.close(), demo.stop()]);
}
