// Each sample in the guides of the clients and of the Rust backend, as it is written there, through a real gateway. Only its addresses are changed.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { Client } from "../../protocol/js/fangate.js";
import { runInBrowser } from "./browser.js";
import { readSamples, samples } from "./manual.js";
import {
  JOIN,
  MESSAGE,
  Queue,
  SEND,
  WebSocket,
  fangate,
  link,
  makeKeys,
  relay,
  root,
  start,
  startGateway,
  startMap,
} from "./support.js";

const run = promisify(execFile);
const built = join(root, "target/debug");

/** The languages of each guide's samples. A new sample needs a test below. */
const SAMPLES = {
  "docs/backend/rust.md": ["rust", "rust", "rust", "sh"],
  "docs/backend/sdk.md": ["rust"],
  "docs/clients/connect.md": ["rust", "c", "js", "sh", "toml", "js"],
  "docs/clients/map.md": ["js"],
  "docs/clients/rust.md": ["rust"],
  "docs/clients/sdk.md": ["rust"],
  "docs/clients/csharp.md": ["csharp"],
  "docs/reference/c-api.md": ["sh", "sh", "cpp"],
  "docs/reference/game-messages.md": [],
  "protocol/js/README.md": ["js", "js"],
};

/** A map with a hare that stands out of the player's reach. */
const FIELD = `
  map = { name = "oman", size = [40, 40], start = [10, 10], player = "hunter" }
  objects = [{ creature = "hare", at = [18, 14] }]
  factions = { people = { enemies = ["game"] }, game = { enemies = ["people"] } }
  creatures.hunter = { kind = "player", faction = "people", health = 100, speed = 6, skills = ["jab"], cylinders = [{ radius = 0.5, height = 2 }] }
  creatures.hare = { kind = "npc", faction = "game", health = 20, speed = 0, cylinders = [{ radius = 0.3, height = 1 }] }
  skills.jab = { cooldown = "200ms", times = [{ at = "17ms", damage = 10, volume = { shape = "sector", radius = 3, height = 2, from = -45, to = 45 } }] }`;

/** Skips lines up to one that matches. */
async function expectLine(lines, pattern) {
  for (let line = await lines.next(); !pattern.test(line); line = await lines.next()) {
    assert.doesNotMatch(line, /^uncaught|has ended$/);
  }
}

/** A gateway with the backend `chat`, behind a path that can be cut, and a folder in which to build and run. */
async function startSite(t, transport) {
  const site = await startSiteWithoutBackend(t, transport);
  return { ...site, backend: await link(t, site.gateway) };
}

async function startSiteWithoutBackend(t, transport) {
  const keys = makeKeys(t);
  const gateway = await startGateway(t, keys);
  const path = await relay(t, transport === "noise" ? `tcp://${gateway.native}` : gateway.url);
  const token = keys.mint("ann", { chat: "chat", world: "oman" });
  const cwd = keys.path("game");
  mkdirSync(cwd);
  symlinkSync(keys.path("."), join(cwd, "keys"));
  const env = { ...process.env, TOKEN: token, PUBLIC_KEY: keys.read("gateway.pub") };
  env.PATH = `${dirname(fangate)}:${env.PATH}`;
  const aim = (sample) =>
    sample
      .replace(/wss?:\/\/[\w.]+:7443/, path.front)
      .replace(/127\.0\.0\.1:74[01]0/g, new URL(path.front).host)
      .replace(/"[\d.]+:7401"(, "[\d.]+:7401")*/, `"${gateway.backends}"`);
  const write = (name, text) => writeFileSync(join(cwd, name), aim(text));
  return { keys, gateway, path, token, aim, write, options: { cwd, env } };
}

/** The sample says hello. Its path is cut, and it must still print a message of kind 7 for its first handle. */
async function expectHelloAndResume({ backend, path }, lines) {
  const { handle } = await backend.next();
  assert.deepEqual(await backend.next(), { type: MESSAGE, handle, number: 1, rest: Buffer.from("hello") });
  path.cut();
  backend.send(SEND, handle, 0, 7, Buffer.from("again"));
  await expectLine(lines, /^7\b/);
}

/** The sample has logged in with its route down, and must say hello once the backend links. */
async function expectLateHello(t, site, lines, loggedIn) {
  await expectLine(lines, loggedIn);
  await expectHelloAndResume({ ...site, backend: await link(t, site.gateway) }, lines);
}

async function runRustProgram(t, site, source) {
  site.write("game.rs", source);
  const crates = ["fangate_client", "fangate_backend"].flatMap((name) => [
    "--extern",
    `${name}=${built}/lib${name}.rlib`,
  ]);
  await run(
    "rustc",
    ["--edition", "2024", "-D", "warnings", "game.rs", ...crates, "-L", `${built}/deps`],
    site.options,
  );
  return start(t, "./game", [], site.options).lines;
}

const runRust = (t, site, guide) => runRustProgram(t, site, samples(guide, "rust")[0]);

/** Logs a user in, and waits until its route `chat` is up. Gives the client, and a queue of the texts that it gets. */
async function enterChat(t, { gateway, keys }, user) {
  const client = new Client(gateway.url, { token: keys.mint(user), WebSocket });
  t.after(() => client.close());
  const [heard, routesUp] = [new Queue(), new Queue()];
  client.on("message", ({ payload }) => heard.push(new TextDecoder().decode(payload)));
  client.on("routeUp", ({ route }) => routesUp.push(route));
  await client.ready();
  if (!client.welcome.routes[0].up) await routesUp.next();
  return { client, heard };
}

async function runC(t, site, compiler, name) {
  const library = ["-I", join(root, "protocol/c/include"), "-L", built, "-lfangate_c", `-Wl,-rpath,${built}`];
  await run(compiler, ["-Wall", "-Werror", name, ...library, "-o", "game"], site.options);
  return start(t, "stdbuf", ["-oL", "./game"], site.options).lines;
}

describe("the samples", { concurrency: 3 }, () => {
  test("are all known", () => {
    for (const [guide, languages] of Object.entries(SAMPLES)) {
      assert.deepEqual(
        readSamples(guide).map(({ language }) => language),
        languages,
        guide,
      );
    }
  });

  test("in C#, built on the package, play and resume", async (t) => {
    const site = await startSite(t, "websocket");
    startMap(t, site.keys, [site.gateway]);
    const { version } = JSON.parse(readFileSync(join(root, "protocol/csharp/package.json"), "utf8"));
    site.write("Program.cs", samples("docs/clients/csharp.md", "csharp")[0]);
    site.write(
      "Game.csproj",
      `<Project Sdk="Microsoft.NET.Sdk">
        <PropertyGroup><TargetFramework>net9.0</TargetFramework><OutputType>Exe</OutputType>
          <ImplicitUsings>enable</ImplicitUsings><UseAppHost>false</UseAppHost>
          <EnableDefaultItems>false</EnableDefaultItems></PropertyGroup>
        <ItemGroup><Compile Include="Program.cs" /><PackageReference Include="Fangate.Client" Version="${version}" /></ItemGroup>
      </Project>`,
    );
    const quietly = ["--verbosity", "quiet", "--disable-build-servers"];
    const packages = site.keys.path("packages");
    await run("dotnet", ["pack", join(root, "protocol/csharp/Dotnet~/Fangate"), "--output", packages, ...quietly]);
    site.options.env.NUGET_PACKAGES = site.keys.path("installed");
    await run("dotnet", ["build", "--source", packages, "--output", "out", ...quietly], site.options);
    const { lines } = start(t, "dotnet", ["out/Game.dll"], site.options);
    await expectLine(lines, /^creature \d+ is at/);
    site.path.cut();
    await expectLine(lines, /^Resumed/);
  });

  for (const guide of ["docs/clients/connect.md", "protocol/js/README.md"]) {
    for (const browser of ["chromium", "firefox"]) {
      test(`in JavaScript of ${guide} resume, and draw again after a new login, in ${browser}`, async (t) => {
        const site = await startSite(t, "websocket");
        const other = await startGateway(t, site.keys);
        await link(t, other);
        startMap(t, site.keys, [site.gateway, other]);
        // The login service is slow enough for a ping to fall due while the client is not logged in.
        const game = `
          const quickFetch = fetch;
          globalThis.fetch = (...request) => new Promise((done) => setTimeout(done, 1100)).then(() => quickFetch(...request));
          let logins = 0;
          const draw = (ghost) => ghost === map.own && console.log("drawn after login", logins);
          ${samples(guide, "js").map(site.aim).join("")}
          client.on("connected", () => (logins += 1));`;
        const lines = new Queue();
        const page = await runInBrowser(browser, game, (line) => lines.push(line), { "/token": site.token });
        t.after(page.stop);
        await expectHelloAndResume(site, lines);
        await expectLine(lines, /^drawn after login 1/);
        site.path.url = other.url;
        site.path.cut();
        await expectLine(lines, /^drawn after login 2/);
      });
    }
  }

  for (const guide of ["docs/clients/connect.md", "docs/clients/rust.md"]) {
    test(`in Rust of ${guide} resume`, async (t) => {
      const site = await startSite(t, "noise");
      await expectHelloAndResume(site, await runRust(t, site, guide));
    });

    test(`in Rust of ${guide} outlast an absent backend`, async (t) => {
      const site = await startSiteWithoutBackend(t, "noise");
      await expectLateHello(t, site, await runRust(t, site, guide), /^not sent/);
    });
  }

  test("of docs/clients/sdk.md keep a line until its backend links, and resume", async (t) => {
    const site = await startSiteWithoutBackend(t, "noise");
    await expectLateHello(t, site, await runRust(t, site, "docs/clients/sdk.md"), /^logged in as ann/);
  });

  test("of docs/clients/map.md walk to an enemy and kill it", async (t) => {
    const site = await startSiteWithoutBackend(t, "websocket");
    site.write("field.toml", FIELD);
    startMap(t, site.keys, [site.gateway], ["--content", join(site.options.cwd, "field.toml")]);
    const game = `
      const draw = (creature) => creature.condition.dead && console.log("killed");
      ${site.aim(samples("docs/clients/connect.md", "js")[0])}
      ${samples("docs/clients/map.md", "js")[0]}`;
    const lines = new Queue();
    const page = await runInBrowser("chromium", game, (line) => lines.push(line), { "/token": site.token });
    t.after(page.stop);
    await expectLine(lines, /^killed/);
  });

  test("of docs/backend/sdk.md pass a line on, and keep it for a latecomer", async (t) => {
    const site = await startSiteWithoutBackend(t, "websocket");
    await runRust(t, site, "docs/backend/sdk.md");
    const ann = await enterChat(t, site, "ann");
    ann.client.send("chat", 1, "far too long".repeat(20));
    ann.client.send("chat", 1, "hello");
    assert.equal(await ann.heard.next(), "hello");
    assert.equal(await (await enterChat(t, site, "bob")).heard.next(), "hello");
  });

  test("of docs/backend/rust.md link and watch a channel, and the one for NATS compiles", async (t) => {
    const site = await startSiteWithoutBackend(t, "websocket");
    const [starting, watching, discovering] = samples("docs/backend/rust.md", "rust");
    const program = `
      #![allow(unused)]
      use std::task::{Context, Poll, Waker};
      use fangate_backend::{Backend, Event};
      type Outcome = Result<(), Box<dyn std::error::Error>>;

      fn discover() -> Outcome { let key = "".parse()?; ${discovering} Ok(()) }
      async fn watch() -> Outcome {
        ${starting.replace("link.key", "keys/link.key")}
        let mut online = std::collections::BTreeSet::new();
        ${watching.replace("loop {", 'loop { println!("{online:?}");')}
      }
      fn main() -> Outcome {
        let mut watch = std::pin::pin!(watch());
        loop {
          if let Poll::Ready(outcome) = watch.as_mut().poll(&mut Context::from_waker(Waker::noop())) { return outcome; }
          std::thread::sleep(std::time::Duration::from_millis(5));
        }
      }`;
    const lines = await runRustProgram(t, site, program);
    const guilds = await link(t, site.gateway, "guilds");
    const client = new Client(site.gateway.url, { token: site.keys.mint("ann", { guild: "guilds" }), WebSocket });
    t.after(() => client.close());
    guilds.send(JOIN, "guild/7", 1, (await guilds.next()).handle);
    await expectLine(lines, /^\{"ann"\}$/);
    client.close();
    await expectLine(lines, /^\{\}$/);
  });

  for (const guide of ["docs/clients/connect.md", "protocol/js/README.md"]) {
    test(`in JavaScript of ${guide} outlast an absent backend`, async (t) => {
      const site = await startSiteWithoutBackend(t, "websocket");
      const game = `${site.aim(samples(guide, "js")[0])} client.on("connected", () => console.log("logged in"));`;
      const lines = new Queue();
      const page = await runInBrowser("chromium", game, (line) => lines.push(line), { "/token": site.token });
      t.after(page.stop);
      await expectLateHello(t, site, lines, /^logged in/);
    });
  }

  test("in C outlast an absent backend", async (t) => {
    const site = await startSiteWithoutBackend(t, "noise");
    site.write("game.c", samples("docs/clients/connect.md", "c")[0]);
    await expectLateHello(t, site, await runC(t, site, "cc", "game.c"), /^not sent/);
  });

  test("in C resume", async (t) => {
    const site = await startSite(t, "noise");
    site.write("game.c", samples("docs/clients/connect.md", "c")[0]);
    await expectHelloAndResume(site, await runC(t, site, "cc", "game.c"));
  });

  test("for Unreal take messages", async (t) => {
    const site = await startSite(t, "noise");
    site.write(
      "game.cpp",
      `#include <fangate.h>
      #include <cstdio>
      #include <cstdlib>
      #include <unistd.h>
      using uint8 = unsigned char;
      template <class T> struct TArrayView { TArrayView(T *, size_t) {} };
      void HandleMessage(unsigned Kind, TArrayView<const uint8>) { printf("%u\\n", Kind); }
      int main() {
        FangateClientOptions Options = {sizeof Options, "127.0.0.1:7400", getenv("PUBLIC_KEY"), getenv("TOKEN")};
        FangateClient *Client;
        for (fangate_client_start(&Options, &Client);; usleep(16000)) { ${samples("docs/reference/c-api.md", "cpp")[0]} }
      }`,
    );
    const lines = await runC(t, site, "c++", "game.cpp");
    site.backend.send(SEND, (await site.backend.next()).handle, 0, 7, Buffer.alloc(1));
    await expectLine(lines, /^7$/);
  });

  test("of the C examples chat, on the ports that they name, in a network namespace", async (t) => {
    const { options } = await startSite(t, "noise");
    const cwd = join(options.cwd, "clone");
    mkdirSync(join(cwd, "target"), { recursive: true });
    // The first sample builds for release, which takes minutes. The debug build has the same files.
    symlinkSync(built, join(cwd, "target/release"));
    symlinkSync(join(root, "protocol"), join(cwd, "protocol"));
    const script = `ip link set lo up; trap 'kill $(jobs -p)' EXIT; ${samples("docs/reference/c-api.md", "sh")[1]}`;
    const { stdout } = await run("unshare", ["--map-root-user", "--net", "bash", "-ec", script], { ...options, cwd });
    assert.match(stdout, /^hello$/m);
  });

  test("of the gateway's flags and settings take WebSockets", async (t) => {
    const { keys, options } = await startSite(t, "websocket");
    const [command] = samples("docs/clients/connect.md", "sh");
    const [settings] = samples("docs/clients/connect.md", "toml");
    const certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout privkey.pem -out fullchain.pem";
    await run("openssl", certificate.split(" "), { cwd: keys.path(".") });
    const anyPort = (text) => text.replace(/(127\.0\.0\.1|\[::\]):7443/, "127.0.0.1:0");
    const expectListener = async (line, name) => {
      const otherPorts = `--listen 127.0.0.1:0 --backend-listen 127.0.0.1:0 --metrics-listen "" --log-level error`;
      const script = `exec ${line.trim()} ${otherPorts} --control-socket ${name}.sock`;
      assert.equal(JSON.parse(await start(t, "sh", ["-c", script], options).lines.next()).websocket_listen.length, 1);
    };
    await expectListener(anyPort(command), "cleartext");
    writeFileSync(keys.path("tls.toml"), anyPort(settings) + keys.read("gateway.toml"));
    await expectListener("fangate gateway --config keys/tls.toml", "tls");
  });
});
