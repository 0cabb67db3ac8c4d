// The JavaScript client through a real gateway.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { WebSocket as PackagedWebSocket } from "ws";

import { Client, Reason } from "../../protocol/js/fangate.js";
import { WebSocket, link, makeKeys, record, root, start, startGateway } from "./support.js";
import { ACCEPT, ATTACHED, DETACHED, JOIN, KICK, MESSAGE, OFFERED, PUBLISH, SEND, TRANSFER } from "./support.js";

const NATIVE_CLIENT = `
import sys, peers
client = peers.Client(*sys.argv[1:])
kind, payload = client.receive()
client.send("chat", kind + 1, payload.upper())
print(client.receive(), flush=True)
`;

async function logIn(t, flags = []) {
  const keys = makeKeys(t);
  const gateway = await startGateway(t, keys, flags);
  const backend = await link(t, gateway);
  const client = new Client(gateway.url, { token: () => keys.mint("ann"), WebSocket, minBackoffMs: 10 });
  const events = record(t, client);
  assert.equal((await events.next())[0], "connected");
  return { keys, gateway, backend, client, events, handle: (await backend.next()).handle };
}

const message = (kind, payload) => ["message", { kind, payload: new Uint8Array(Buffer.from(payload)) }];

test("over TLS it shares a channel with a native client", async (t) => {
  const keys = makeKeys(t);
  const [certificate, key] = [keys.path("cert.pem"), keys.path("key.pem")];
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  const gateway = await startGateway(t, keys, ["--tls-certificate", certificate, "--tls-key", key]);
  const backend = await link(t, gateway);
  const distrusting = new Client(gateway.url, { token: keys.mint("ann"), WebSocket });
  await assert.rejects(distrusting.ready(), { reason: Reason.CONNECTION_LOST });

  // Only the package can be given an authority of its own.
  class Trusting extends PackagedWebSocket {
    constructor(url, protocol) {
      super(url, protocol, { ca: keys.read("cert.pem") });
    }
  }
  const client = new Client(gateway.url, { token: keys.mint("ann"), WebSocket: Trusting });
  const events = record(t, client);
  const args = ["-Bc", NATIVE_CLIENT, gateway.native, keys.read("gateway.pub"), keys.mint("bob")];
  const native = start(t, "python3", args, { cwd: join(root, "protocol/python") });
  backend.send(JOIN, "room", 2, (await backend.next()).handle, (await backend.next()).handle);
  await events.next();
  client.send("chat", 7, "hello");
  for (let relayed = 0; relayed < 2; relayed++) {
    const { number, rest } = await backend.next();
    backend.send(PUBLISH, "room", 0, 0, number, rest);
  }
  assert.deepEqual([await events.next(), await events.next()], [message(7, "hello"), message(8, "HELLO")]);
  assert.equal(await native.lines.next(), "(8, b'HELLO')");
});

test("the longest payload and the highest kind cross, and misuse is refused", async (t) => {
  const { backend, client, events, handle } = await logIn(t);
  const longest = Buffer.alloc(client.welcome.maxPayloadBytes, "fangate");
  assert.throws(() => client.send("chat", 1, Buffer.alloc(longest.length + 1)), { code: "too_large" });
  assert.throws(() => client.send("world", 1), { code: "unknown_route" });
  assert.throws(() => client.send("chat", 2 ** 32), RangeError);
  assert.throws(() => client.send("chat", 1, {}), TypeError);
  client.send("chat", 2 ** 32 - 1, longest);
  assert.deepEqual(await backend.next(), { type: MESSAGE, handle, number: 2 ** 32 - 1, rest: longest });
  backend.send(SEND, handle, 0, 2 ** 32 - 1, longest);
  assert.deepEqual(await events.next(), message(2 ** 32 - 1, longest));
});

test("what is sent before close arrives, and the backend hears `normal`", async (t) => {
  const { backend, client } = await logIn(t);
  for (let kind = 0; kind < 200; kind++) client.send("chat", kind);
  client.close();
  assert.throws(() => client.send("chat", 1), { code: "not_connected" });
  for (let kind = 0; kind < 200; kind++) assert.equal((await backend.next()).number, kind);
  const { type, number } = await backend.next();
  assert.deepEqual([type, number], [DETACHED, Reason.NORMAL]);
});

test("a route goes down, comes up and moves", async (t) => {
  const { gateway, backend, client, events } = await logIn(t);
  backend.close();
  assert.deepEqual(await events.next(), ["routeDown", { route: "chat", reason: Reason.LINK_LOST }]);
  assert.throws(() => client.send("chat", 1), { code: "route_down" });
  const [source, target] = [await link(t, gateway), await link(t, gateway, "other")];
  assert.deepEqual(await events.next(), ["routeUp", { route: "chat" }]);
  source.send(TRANSFER, (await source.next()).handle, "other", "");
  const offer = await target.next();
  assert.equal(offer.type, OFFERED);
  target.send(ACCEPT, offer.handle);
  assert.deepEqual(await events.next(), ["transferred", { route: "chat" }]);
});

test("it reconnects only for a reason that allows it", async (t) => {
  const { backend, events, handle } = await logIn(t);
  backend.send(KICK, handle, 2001, "come back");
  const [name, { cause }] = await events.next();
  assert.deepEqual([name, cause.reason, cause.detail], ["reconnecting", 2001, "come back"]);
  assert.equal((await events.next())[0], "connected");
  assert.equal((await backend.next()).type, DETACHED);
  const again = await backend.next();
  assert.equal(again.type, ATTACHED);
  backend.send(KICK, again.handle, Reason.KICKED, "stay away");
  const [last, error] = await events.next();
  assert.deepEqual([last, error.message], ["closed", 'kicked (8): "stay away"']);
});

test("when a gateway drains it waits as asked, then tries the next", async (t) => {
  const keys = makeKeys(t);
  const first = await startGateway(t, keys, ["--drain-timeout", "200ms", "--retry-delay", "300ms"]);
  const second = await startGateway(t, keys);
  const options = { token: async () => keys.mint("ann"), WebSocket, minBackoffMs: 10 };
  const events = record(t, new Client([first.url, second.url], options));
  await events.next();
  first.child.kill("SIGTERM");
  assert.equal((await events.next())[0], "goAway");
  const [, { cause, delayMs }] = await events.next();
  assert.equal(cause.reason, Reason.GOING_AWAY);
  assert.ok(cause.retryAfterMs >= 300 && delayMs > cause.retryAfterMs);
  assert.equal((await events.next())[0], "connected");
});

test("a token may end in a newline, as one read from a file does", async (t) => {
  const keys = makeKeys(t);
  const { url } = await startGateway(t, keys);
  const events = record(t, new Client(url, { token: `${keys.mint("ann")}\r\n`, WebSocket }));
  assert.equal((await events.next())[0], "connected");
});

test("a bad token is final, and a failing token function is retried up to the limit", async (t) => {
  const { url } = await startGateway(t, makeKeys(t));
  await assert.rejects(new Client(url, { token: () => "a.b.c", WebSocket }).ready(), { reason: Reason.BAD_TOKEN });
  const token = t.mock.fn(() => assert.fail("the login service is down"));
  await assert.rejects(
    new Client(url, { token, WebSocket, minBackoffMs: 1, maxAttempts: 3 }).ready(),
    /service is down/,
  );
  assert.equal(token.mock.callCount(), 3);
});

/** The token function that a document shows, with `fetch` as its parameter. */
function documented(path) {
  const [source] = readFileSync(join(root, path), "utf8").match(/^async function token\(\) \{$.*?^\}$/ms);
  return new Function("fetch", `return (${source})()`);
}

for (const [name, ask, detail] of [
  ["the token function of the guide", (fetch) => documented("docs/clients/connect.md")(fetch), /answered 502/],
  ["the token function of the README", (fetch) => documented("protocol/js/README.md")(fetch), /answered 502/],
  ["a token function that ignores the status", async (fetch) => (await fetch("/token")).text(), /no JWT/],
]) {
  test(`a login service that answers 502 once gets a retry, with ${name}`, async (t) => {
    const keys = makeKeys(t);
    const { url } = await startGateway(t, keys);
    let requests = 0;
    const service = createServer((request, response) => {
      if (requests++ === 0) response.writeHead(502).end("<h1>502 Bad Gateway</h1>");
      else response.end(keys.mint("ann"));
    });
    t.after(() => service.close().closeAllConnections());
    await once(service.listen(0, "127.0.0.1"), "listening");
    const token = () => ask((path, options) => fetch(`http://127.0.0.1:${service.address().port}${path}`, options));
    const events = record(t, new Client(url, { token, WebSocket, minBackoffMs: 1 }));
    const [first, { cause }] = await events.next();
    assert.equal(first, "reconnecting");
    assert.match(cause.detail, detail);
    assert.equal((await events.next())[0], "connected");
  });
}
