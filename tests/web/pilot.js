// Plays the demo page in headless Chromium, with keys and mouse as a person would.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

import { keysToward } from "./steering.js";
import { fangate } from "./support.js";

/** How long a wait may take. A run that is expected to fail, as against a release, can set it lower. */
const PATIENCE_MS = Number(process.env.FANGATE_PATIENCE_MS ?? 90_000);

/** Gives the first truthy result of `attempt`. */
export async function until(what, attempt) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(40)) {
    const result = await attempt();
    if (result) return result;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export async function startDemo(bots, flags = [], variables = {}) {
  const options = { env: { ...process.env, ...variables } };
  const child = spawn(fangate, ["demo", "--bots", `${bots}`, "--duration", "10m", "--json", ...flags], options);
  let [log, totals] = ["", ""];
  child.stderr.on("data", (data) => (log += data));
  child.stdout.on("data", (data) => (totals += data));
  const ended = once(child, "close");
  await until("the bots play", () => (assert.equal(child.exitCode, null, log), log.includes("bots are playing")));
  const stop = async () => (child.killed || child.kill("SIGINT"), await ended, JSON.parse(totals));
  return { url: log.match(/http:\S+/)[0], pid: child.pid, stop };
}

export function startBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export class Pilot {
  /** Errors on the page, and requests that leave the demo. */
  faults = [];
  #held = new Set();

  static async open(browser, url, options = { viewport: { width: 960, height: 600 } }) {
    const pilot = new Pilot();
    const page = (pilot.page = await browser.newPage(options));
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => pilot.faults.push(error.stack));
    page.on("console", (line) => line.type() === "error" && pilot.faults.push(line.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && pilot.faults.push(request.url()),
    );
    await page.goto(url);
    return pilot;
  }

  inState(state) {
    return this.page.waitForSelector(`body[data-state=${state}]`, { state: "attached" });
  }

  /** What the page knows, with the ghosts nearest first. */
  look() {
    return this.page.evaluate(async () => {
      const { game } = await import("/main.js");
      if (!game?.world.catalog) return { ghosts: [] };
      const { world } = game;
      const ghosts = [...world.ghosts.values()].map((ghost) => ({
        ...{
          ...ghost.motion,
          ...ghost.condition,
          id: ghost.id,
          name: ghost.name,
          creature: world.archetypeOf(ghost).name,
        },
        away: Math.hypot(ghost.motion.x - world.motion.x, ghost.motion.y - world.motion.y),
      }));
      ghosts.sort((a, b) => a.away - b.away);
      const { map, portals, terrain } = world.catalog;
      const mount = world.archetypeOf(world.mount)?.name;
      return { ...world.motion, id: world.ownId, map, portals, boxes: terrain?.boxes ?? [], mount, ghosts };
    });
  }

  async aim(from, to) {
    const [{ width, height }, angle] = [this.page.viewportSize(), Math.atan2(to.y - from.y, to.x - from.x)];
    await this.page.mouse.move(width / 2 + 100 * Math.cos(angle), height / 2 - 100 * Math.sin(angle));
  }

  /** Walks and aims at what `choose` picks from each look, until `isDone`. */
  async chase(what, choose, isDone) {
    await until(what, async () => {
      const sight = await this.look();
      const goal = sight.map && choose(sight);
      if (await isDone(sight, goal)) return true;
      if (!goal) return false;
      await this.aim(sight, goal);
      await this.hold(keysToward(sight, goal));
    });
    await this.hold({ d: false, a: false, w: false, s: false });
  }

  async hold(keys) {
    for (const [key, down] of Object.entries(keys)) {
      if (down === this.#held.has(key)) continue;
      this.#held[down ? "add" : "delete"](key);
      await this.page.keyboard[down ? "down" : "up"](key);
    }
  }

  async say(text, { changeReach = false } = {}) {
    await this.page.keyboard.press("Enter");
    if (changeReach) await this.page.keyboard.press("Tab");
    await this.page.keyboard.insertText(text);
    await this.page.keyboard.press("Enter");
  }

  /** Waits until the text of `selector` matches `pattern`. */
  reads(selector, pattern) {
    return until(`${selector} reads ${pattern}`, async () => pattern.test(await this.text(selector)));
  }

  text(selector) {
    return this.page.locator(selector).textContent();
  }
}
