// Makes the changes of docs/game/first-game.md to a new project, and sees in Chromium what the page promises.
// Usage, in the project's folder: node first-game.js URL LOG, where `fangate dev` serves at URL and prints to the file LOG.
import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { readSamples } from "./manual.js";
import { startBrowser, until } from "./pilot.js";
import { enterGame } from "./project-page.js";

const [url, log] = process.argv.slice(2);
assert.ok(url && log, "give the URL that `fangate dev` prints, and the file that it prints to");
const samples = readSamples("docs/game/first-game.md");
const read = (file) => readFileSync(file, "utf8");

/** Takes the page's next sample. The prose before it must have each of these names and snippets in backticks. */
function nextSample(...quoted) {
  const { prose, text } = samples.shift();
  for (const words of quoted)
    assert.ok(prose.includes(`\`${words}\``), `the page no longer says \`${words}\` before:\n${text}`);
  return text;
}

function edit(file, pattern, change) {
  assert.match(read(file), pattern, file);
  writeFileSync(file, read(file).replace(pattern, change));
}

/** Makes some changes, and waits until `fangate dev` has said these words. */
async function save(change, words) {
  const start = read(log).length;
  change();
  await until(`fangate dev says "${words}"`, () => read(log).includes(words, start));
}

function addMonster() {
  appendFileSync("content/common.toml", `\n${nextSample("content/common.toml")}`);
  const spawners = nextSample("content/town.toml");
  edit("content/town.toml", /^spawners = .*\n/m, () => spawners);
}

function addGift() {
  const variant = nextSample("src/messages.rs", "Request");
  edit("src/messages.rs", /pub enum Request \{\n[^]*?^(?=\})/m, (variants) => variants + variant);

  const field = nextSample("src/hero.rs", "Hero", "gift_day: 0");
  edit("src/hero.rs", /pub struct Hero \{\n[^]*?^(?=\})/m, (fields) => fields + field);
  edit("src/hero.rs", /Self \{ (?=experience: 0)/, "$&gift_day: 0, ");

  writeFileSync("src/gift.rs", nextSample("src/gift.rs", "mod gift;", "src/lib.rs"));
  edit("src/lib.rs", /^mod /m, "mod gift;\n$&");
  const arm = nextSample("src/requests.rs");
  edit("src/requests.rs", /match request \{\n/, (start) => start + arm);
}

function addKey() {
  const line = nextSample("web/main.js");
  edit("web/main.js", /"Space".*\n/, (space) => space + line);
}

/** `.ci/project` runs this test afterwards. */
function addTest() {
  writeFileSync("tests/game/gift.rs", nextSample("tests/game/gift.rs", "mod gift;", "tests/game/main.rs"));
  edit("tests/game/main.rs", /^mod /m, "mod gift;\n$&");
}

test("a newcomer adds a boar and a daily gift while playing", async (t) => {
  const browser = await startBrowser();
  t.after(() => browser.close());
  const { page, find, shows } = await enterGame(t, browser, url, "ada");

  await save(addMonster, "Content is in force");
  await until("the boar is in view to the south", async () => (await find("boar"))?.y > 0);

  await save(addGift, "The rules are live");
  await until("the client knows the request", () => read("web/messages.js").includes("claim_gift"));

  addKey();
  // The key does nothing until the page has loaded again.
  await until("G gives the gift", async () => {
    await page.keyboard.press("g");
    return (await page.textContent("#gold")) === "125";
  });
  await until("a second gift is refused", async () => {
    await page.keyboard.press("g");
    return (await page.textContent("#status")) === "Not so fast.";
  });
  await shows("#gold", "125");

  addTest();
  assert.deepEqual(samples, [], "the page has a sample that this test does not use");
});
