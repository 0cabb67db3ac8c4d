// The CPU time of a search and its answer through the real client and its socket, typed and packed by hand.
import { load, logIn } from "./typed-support.js";

const RAW_KIND = 100;
const PER_BATCH = 200;
const BATCHES = 40;
const ROUNDS = 5;

const cleanUps = [];
const client = await logIn({ after: (cleanUp) => cleanUps.push(cleanUp) });
let take;
const game = (await load("Market")).connect(client, (notice) => take(notice.value));

// The baseline uses the same shortcuts as the generated code: one buffer, and a loop for short ASCII.
const buffer = new Uint8Array(256);
const bufferView = new DataView(buffer.buffer);
function sendByHand({ item, lots, price }) {
  buffer[0] = item.length;
  for (let index = 0; index < item.length; index++) buffer[1 + index] = item.charCodeAt(index);
  bufferView.setUint32(1 + item.length, lots, true);
  bufferView.setBigUint64(5 + item.length, price, true);
  client.send("world", RAW_KIND, buffer.subarray(0, 13 + item.length));
}
client.on("message", ({ kind, payload }) => {
  if (kind !== RAW_KIND) return;
  const view = new DataView(payload.buffer, payload.byteOffset, payload.length);
  const lots = [];
  for (let at = 0; at < payload.length; at += 12) {
    const number = view.getBigUint64(at, true);
    const end = at + 9 + payload[at + 8];
    let item = "";
    for (at += 9; at < end; at++) item += String.fromCharCode(payload[at]);
    lots.push({ number, item, count: view.getUint32(at, true), price: view.getBigUint64(at + 4, true) });
  }
  take(lots);
});

async function nanosecondsFor(send, lots) {
  const start = process.cpuUsage();
  for (let batch = 0; batch < BATCHES; batch++) {
    await new Promise((resolve) => {
      let left = PER_BATCH;
      take = (found) => {
        if (found.length !== lots || found[0].item !== "potion" || found[0].price !== 1200n)
          throw new Error("wrong lots");
        if (--left === 0) resolve();
      };
      for (let sent = 0; sent < PER_BATCH; sent++) send({ item: "potion", lots, price: 1200n });
    });
  }
  const { user, system } = process.cpuUsage(start);
  return ((user + system) * 1000) / (BATCHES * PER_BATCH);
}

for (const lots of [1, 20]) {
  let [raw, typed] = [Infinity, Infinity];
  for (let round = 0; round < ROUNDS; round++) {
    raw = Math.min(raw, await nanosecondsFor(sendByHand, lots));
    typed = Math.min(typed, await nanosecondsFor((value) => game.send({ type: "Search", value }), lots));
  }
  console.log(
    `JavaScript, ${lots} lots: raw ${raw.toFixed()} ns, typed ${typed.toFixed()} ns, ratio ${(typed / raw).toFixed(2)}`,
  );
}
for (const cleanUp of cleanUps) cleanUp();
