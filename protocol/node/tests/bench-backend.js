// The outside backend of `fangate bench neighbours` and `fangate bench intake`, on the Node SDK. docs/operations/bench.md says
// what it has to do.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { Backend, Batch, LazyChannel } from "fangate-backend";

const PAYLOAD_BYTES = 32;
const PUBLISHED = 0;
const COUNTED = 2;

const [gateway, keyFile, ...numbers] = process.argv.slice(2);
const [clientCount, channelCount, channelsPerClient] = numbers.map(Number);
const channels = Array.from({ length: channelCount }, (_, number) => new LazyChannel(number));
/** How many messages each client has sent with no gap. */
const counts = new Map();

const backend = new Backend("bench", { gateways: [gateway], key: readFileSync(keyFile) });
await backend.waitForLinks();
console.log("linked");

backend.on("attached", ({ handle, instance }) => {
  for (let offset = 0; offset < channelsPerClient; offset++) {
    channels[(Number(instance) + offset) % channelCount].add(handle);
  }
  counts.set(handle, { value: 0 });
  if (counts.size === clientCount) console.log("attached");
});

const answer = Buffer.alloc(4);
backend.on("message", ({ handle, kind, payload }) => {
  const count = counts.get(handle);
  if (payload.readUInt32LE(0) === count.value) count.value += 1;
  if (kind === COUNTED) {
    answer.writeUInt32LE(count.value);
    backend.batch.send(handle, { kind: COUNTED, payload: answer });
  }
});

const batch = new Batch();
for await (const line of createInterface(process.stdin)) {
  const tick = Buffer.from(line, "hex");
  for (let start = 0; start < tick.length; start += PAYLOAD_BYTES) {
    const payload = tick.subarray(start, start + PAYLOAD_BYTES);
    channels[payload.readUInt32LE(0)].publish(batch, { kind: PUBLISHED, payload });
  }
  await backend.flush(batch);
}
await backend.shutdown();
