// The samples in the guides, as they are written there, through a real gateway. Only their addresses are changed.
// The package is the one that `npm pack` has made, which FANGATE_NODE_PACKAGE names.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { WebSocket, makeKeys, record, root, start, startGateway } from "../../../tests/web/support.js";
import { Client } from "../../js/fangate.js";

const run = promisify(execFile);

function readSamples(guide, language) {
  const blocks = readFileSync(join(root, "docs", guide), "utf8").matchAll(/^```(\w+).*\n([^]*?)^```$/gm);
  return [...blocks].filter((block) => block[1] === language).map((block) => block[2]);
}

/** A gateway, and a folder in which to build and run. */
async function startSite(t) {
  const keys = makeKeys(t);
  const gateway = await startGateway(t, keys);
  const cwd = keys.path("game");
  mkdirSync(join(cwd, "dice"), { recursive: true });
  symlinkSync(keys.path("."), join(cwd, "keys"));
  const write = (name, sample) => writeFileSync(join(cwd, name), sample.replace("127.0.0.1:7401", gateway.backends));
  const logIn = (user, address) => {
    const client = new Client(gateway.url, { token: keys.mint(user, { chat: address }), WebSocket });
    const events = record(t, client);
    const nextLine = async () => {
      const [name, event] = await events.next();
      return name === "message" ? Buffer.from(event.payload).toString() : nextLine();
    };
    return { client, nextLine };
  };
  return { cwd, write, logIn };
}

/** Installs the package, and checks the types of `files` as a user's compiler would. */
async function installAndCheck({ cwd }, files) {
  const options = ["--silent", "--offline", "--no-audit", "--prefix", "dice"];
  await run("npm", ["install", ...options, process.env.FANGATE_NODE_PACKAGE], { cwd });
  const types = ["--typeRoots", join(root, "tests/web/node_modules/@types"), "--types", "node"];
  const check = run("tsc", ["--strict", "--noEmit", "--module", "nodenext", ...types, ...files], { cwd });
  await check.catch(({ stdout }) => assert.fail(stdout));
}

async function expectDice(site) {
  const players = [site.logIn("ann", "dice/7"), site.logIn("bob", "dice/7")];
  for (const player of players) assert.equal(await player.nextLine(), "Say anything to roll.");
  players[0].client.send("chat", 1, "go");
  for (const player of players) assert.match(await player.nextLine(), /^ann rolls [1-6]$/);
}

describe("the first backend", { concurrency: 2 }, () => {
  test("in Rust plays dice", async (t) => {
    const site = await startSite(t);
    site.write("dice/main.rs", readSamples("backend/first-backend.md", "rust")[0]);
    // This is the build that the job has just made, which Cargo only has to describe.
    const build = "build --locked -p fangate -p fangate-node --lib --message-format json".split(" ");
    const { stdout } = await run("cargo", build, { cwd: root, maxBuffer: Infinity });
    const artifacts = JSON.parse(`[${stdout.trim().split("\n")}]`);
    const crates = ["fangate_backend", "fastrand"].flatMap((name) => {
      const { filenames } = artifacts.find((it) => it.reason === "compiler-artifact" && it.target.name === name);
      return ["--extern", `${name}=${filenames[0]}`];
    });
    const flags = ["--edition", "2024", "-D", "warnings", "-L", join(root, "target/debug/deps"), ...crates];
    await run("rustc", [...flags, "dice/main.rs"], { cwd: site.cwd });
    start(t, "./main", [], { cwd: site.cwd });
    await expectDice(site);
  });

  test("in TypeScript plays dice", async (t) => {
    const site = await startSite(t);
    site.write("dice/main.mts", readSamples("backend/first-backend.md", "ts")[0]);
    await installAndCheck(site, ["dice/main.mts"]);
    start(t, process.execPath, ["dice/main.mts"], { cwd: site.cwd });
    await expectDice(site);
  });
});

test("the Node SDK's page has a lobby that runs, and samples with the right types", async (t) => {
  const site = await startSite(t);
  const [lobby, ...fragments] = readSamples("backend/node.md", "ts");
  site.write("dice/lobby.mts", lobby);
  site.write("dice/all.mts", [lobby, ...fragments].join("\n"));
  await installAndCheck(site, ["dice/all.mts"]);
  start(t, process.execPath, ["dice/lobby.mts"], { cwd: site.cwd });
  const ann = site.logIn("ann", "lobby");
  assert.equal(await ann.nextLine(), "Welcome");
  assert.equal(await ann.nextLine(), "ann has come");
});
