// Takes six candidates for the README's picture: `node tests/web/screenshot.js PREFIX`.
import { setTimeout as sleep } from "node:timers/promises";

import { Pilot, startBrowser, startDemo } from "./pilot.js";

const wyrm = ({ ghosts }) => ghosts.find(({ creature }) => creature === "sand_wyrm");
const [demo, browser] = [await startDemo(80), await startBrowser()];
try {
  const pilot = await Pilot.open(browser, `${demo.url}?name=Sindbad`, { viewport: { width: 1440, height: 810 } });
  await pilot.inState("playing");
  await pilot.page.click("#close-guide");
  await pilot.chase(
    "the wyrm is near",
    (sight) => wyrm(sight) ?? { x: 200, y: 258 },
    (_, goal) => goal?.away < 16,
  );
  await pilot.page.keyboard.press("4");
  await pilot.say("I am bringing the wyrm!", { changeReach: true });
  await pilot.chase(
    "it is back at the camp",
    () => ({ x: 206, y: 228 }),
    ({ y }) => y < 230,
  );
  await pilot.chase(
    "the wyrm has followed",
    () => undefined,
    (sight) => wyrm(sight).away < 10,
  );
  const sight = await pilot.look();
  await pilot.aim(sight, wyrm(sight));
  await pilot.page.keyboard.press("3");
  for (let shot = 1; shot <= 6; shot++) {
    await sleep(250);
    await pilot.page.screenshot({ path: `${process.argv[2]}-${shot}.jpg`, quality: 82 });
  }
} finally {
  await Promise.all([browser.close(), demo.stop()]);
}
