// Runs a module in headless Chromium or Firefox. It needs no driver, which Debian's Firefox lacks.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { WebSocketServer } from "ws";

import { root } from "./support.js";

/** The page sends back what the module logs or throws, and gives lines from the test to `onLine`. */
const PAGE = `<!doctype html>
<script type="importmap">
  { "imports": { "fangate-client": "/protocol/js/fangate.js", "fangate-client/map": "/protocol/js/map.js" } }
</script>
<script type="module">
  const test = new WebSocket("ws://" + location.host);
  test.onmessage = ({ data }) => globalThis.onLine(data);
  test.onopen = () => import("/protocol/js/module-under-test.js").catch((error) => console.log("uncaught", error));
  console.log = (...words) => test.send(words.join(" "));
  onerror = (message) => console.log("uncaught", message);
</script>`;

/** Without these Firefox calls on its maker's services. */
const FIREFOX_PREFERENCES = {
  "network.proxy.type": 0,
  "network.dns.disabled": true,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
  "browser.preonboarding.enabled": false,
};

const LAUNCHERS = {
  chromium(profile) {
    const quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
    const offline = ["--no-proxy-server", "--disable-quic"];
    // Chromium refuses to start as root with its sandbox.
    const sandbox = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
    const flags = ["--disable-gpu", "--remote-debugging-port=0", `--user-data-dir=${profile}`];
    return [process.env.CHROMIUM ?? "chromium", ...flags, ...quiet, ...offline, ...sandbox];
  },
  firefox(profile) {
    const line = ([name, value]) => `user_pref("${name}", ${value});\n`;
    writeFileSync(join(profile, "user.js"), Object.entries(FIREFOX_PREFERENCES).map(line).join(""));
    return [process.env.FIREFOX ?? "firefox-esr", "--no-remote", "--profile", profile];
  },
};

/**
 * The module lies beside fangate.js, and can import any other script of the repository by its path. `files` has the
 * texts of further paths. This returns once the page is there.
 */
export async function runInBrowser(name, source, onLog, files = {}) {
  const texts = { ...files, "/": PAGE, "/protocol/js/module-under-test.js": source };
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://page");
    const isScript = pathname.endsWith(".js");
    const text = texts[pathname] ?? (isScript && (await readFile(join(root, pathname)).catch(() => undefined)));
    response.writeHead(text ? 200 : 404, { "Content-Type": isScript ? "text/javascript" : "text/html" });
    response.end(text || "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connected = once(new WebSocketServer({ server }), "connection");

  const profile = mkdtempSync(join(tmpdir(), `fangate-${name}-`));
  const [program, ...flags] = LAUNCHERS[name](profile);
  const url = `http://127.0.0.1:${server.address().port}/`;
  // In a process group of its own, its helpers can be ended with it.
  const options = { stdio: "ignore", detached: true, env: { ...process.env, HOME: profile } };
  const browser = spawn(program, ["--headless", ...flags, url], options);
  const ended = once(browser, "exit");
  const failed = ended.then(([code]) => Promise.reject(new Error(`${program} ended with status ${code}`)));
  const [socket] = await Promise.race([connected, failed]);
  socket.on("message", (line) => onLog(String(line))).on("error", () => {});

  async function stop() {
    process.kill(-browser.pid, "SIGKILL");
    await ended;
    socket.terminate();
    server.close().closeAllConnections();
    rmSync(profile, { recursive: true, maxRetries: 5 });
  }
  return { send: (line) => socket.send(line), stop };
}
