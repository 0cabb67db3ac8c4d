// The browser and the demo that the page's tests share.
import assert from "node:assert/strict";
import { after } from "node:test";

import { Pilot, startBrowser, startDemo } from "../pilot.js";

export const [demo, browser] = await Promise.all([startDemo(12), startBrowser()]);
after(async () => {
  const [totals] = await Promise.all([demo.stop(), browser.close()]);
  assert.equal(totals.lost, 0);
});

/** A page that plays until the test ends. Drawing is most of a test's cost, so its window is small. */
export async function join(t, { name, url = demo.url, width = 800, height = 500 } = {}) {
  const query = name === undefined ? "" : `?name=${encodeURIComponent(name)}`;
  const pilot = await Pilot.open(browser, url + query, { viewport: { width, height } });
  t.after(() => pilot.page.close());
  await pilot.inState("playing");
  return pilot;
}
