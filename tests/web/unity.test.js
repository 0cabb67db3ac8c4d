// The WebGL bridge of the Unity package, with a stand-in for Emscripten, through a real gateway.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { runInNewContext } from "node:vm";

import { WebSocket, makeKeys, startGateway } from "./support.js";

const SOURCE = readFileSync(new URL("../../protocol/csharp/Runtime/WebSockets/Fangate.jslib", import.meta.url), "utf8");
const [CONNECTING, OPEN, CLOSED] = [0, 1, 2];

/** The heap's bytes from `base` on are used. Addresses reach the bridge as signed 32-bit numbers. */
function load(base = 0) {
  const page = { WebSocket, TextDecoder, HEAPU8: new Uint8Array(base + 4096), console: { error() {} } };
  Object.assign(page, { LibraryManager: { library: {} }, mergeInto: Object.assign, autoAddDeps() {} });
  runInNewContext(SOURCE, page);
  page.fangateSockets = page.LibraryManager.library.$fangateSockets;
  /** Puts bytes in the heap, and gives their address and length. */
  const put = (bytes) => (page.HEAPU8.set(bytes, base + 8), [(base + 8) | 0, bytes.length]);
  return { bridge: page.LibraryManager.library, heap: page.HEAPU8.subarray(base), put };
}

async function until(holds) {
  while (!holds()) await setTimeout(5);
}

for (const base of [0, 2 ** 31]) {
  test(`the bridge logs in and reads the welcome, at addresses from ${base}`, async (t) => {
    const keys = makeKeys(t);
    const gateway = await startGateway(t, keys);
    const { bridge, heap, put } = load(base);
    const id = bridge.FangateOpen(...put(Buffer.from(gateway.url)));
    await until(() => bridge.FangateState(id) !== CONNECTING);
    assert.equal(bridge.FangateState(id), OPEN);
    const token = Buffer.from((await keys.mint("ann")).trim());
    const twoByteVarint = (value) => [(value & 0x7f) | 0x80, value >> 7];
    const hello = [...twoByteVarint(token.length + 4), 1, 0, ...twoByteVarint(token.length), ...token];
    bridge.FangateSend(id, ...put(hello));
    await until(() => bridge.FangateUnread(id) > 0);
    const length = bridge.FangateUnread(id);
    bridge.FangateRead(id, (base + 2048) | 0);
    assert.ok(Buffer.from(heap.subarray(2048, 2048 + length)).includes("ann"));
    assert.deepEqual([heap[2049], bridge.FangateUnread(id), bridge.FangateUnsent(id)], [1, 0, 0]);
    bridge.FangateClose(id, 1000);
    assert.equal(bridge.FangateState(id), CLOSED);
  });
}

test("an address that the browser refuses gives a closed socket", () => {
  const { bridge, put } = load();
  assert.equal(bridge.FangateState(bridge.FangateOpen(...put(Buffer.from("no address")))), CLOSED);
});
