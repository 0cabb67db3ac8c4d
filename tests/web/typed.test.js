// Generated JavaScript against Rust's bytes, and against newer rules through a real gateway. `.ci/types` runs it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Queue } from "./support.js";
import { fixtures, load, logIn } from "./typed-support.js";

const [Old, New, Shapes] = await Promise.all(["Old", "New", "Shapes"].map(load));
const everythingBytes = new Uint8Array(readFileSync(`${fixtures}/everything.bin`));

const everything = () => ({
  unsigned: [255, 65535, 2 ** 32 - 1, 2n ** 64n - 1n],
  signed: [-128, -32768, -(2 ** 31), -(2n ** 63n)],
  edges: [0n, -1n, 2n ** 52n, 2n ** 53n + 1n, -(2n ** 53n) - 1n, 2n ** 63n - 1n],
  floats: [1.5, -0.1],
  texts: ["", "\ufeffü🐺", "a".repeat(127), "é".repeat(9000)],
  letter: "🐺",
  bytes: Uint8Array.of(0, 128, 255),
  buffer: new Uint8Array(130).fill(200),
  key: Uint8Array.of(1, 2, 3, 4),
  position: [1, -2, 0.25],
  options: [undefined, [undefined], [0]],
  marker: [null],
  by_name: new Map([
    ["__proto__", 1n],
    ["gold", 2n],
  ]),
  by_number: new Map([
    [
      [65535, true],
      [undefined, ""],
    ],
  ]),
  forms: [
    { type: "Unit" },
    { type: "Value", value: 3 },
    { type: "Tuple", value: [-4, "four"] },
    { type: "Struct", value: { type: 7, value: true, unit: null, struct: { type: "Unit" } } },
    { type: "Empty", value: {} },
    { type: "Unknown" },
    { type: "Forms", value: 'a "b" */ /*~ ü' },
  ],
  plain: ["default", 'a "b" */ /*~ ü'],
  pages: [{ items: [1, 2] }, { items: ["one"] }],
  outcome: { type: "Ok", value: { secs: 1n, nanos: 500_000_000 } },
  tree: { type: "Branch", value: { type: "Branch", value: { type: "Leaf" } } },
  names: {
    ["__proto__"]: { items: [1, 2] },
    constructor: undefined,
    class: 1,
    names: 2,
    to_string: 3,
    toString: 4,
    "2nd-hand": true,
    renamed: 5,
  },
  long: [1, 2, 3, 4, 5, 6, 7, 8, [true]],
});

test("every shape has the same bytes as in Rust", () => {
  assert.deepEqual(Shapes.decode(everythingBytes), everything());
  assert.deepEqual(Shapes.encode(everything()), everythingBytes);
});

test("names that every object inherits are ordinary fields", () => {
  const { names } = Shapes.decode(everythingBytes);
  assert.equal(Object.getPrototypeOf(names), Object.prototype);
  delete names.constructor;
  assert.deepEqual(Shapes.encode({ ...everything(), names }), everythingBytes);
});

test("a wrong value is refused with its place, and harms no later message", () => {
  const loop = { type: "Branch" };
  loop.value = loop;
  for (const [change, words] of [
    [{ unsigned: [256, 0, 0, 0n] }, "Everything.unsigned must be a whole number from 0 to 255"],
    [{ unsigned: [0, 0, 0, -1n] }, "Everything.unsigned must be from 0"],
    [{ edges: [2 ** 53] }, "Everything.edges must be a bigint"],
    [{ floats: [1e39, 0] }, "Everything.floats must be a finite number"],
    [{ letter: undefined }, "Everything.letter must be a string"],
    [{ position: [1] }, "Everything.position must be an array of 3"],
    [{ by_name: { gold: 1n } }, "Everything.by_name must be a Map"],
    [{ plain: ["$unknown"] }, "Everything.plain must be a variant of Messages"],
    [{ tree: loop }, "a message must be at most 64 levels deep"],
  ]) {
    const isExpected = (error) => error instanceof TypeError && error.message.startsWith(words);
    assert.throws(() => Shapes.encode({ ...everything(), ...change }), isExpected, words);
  }
  assert.deepEqual(Shapes.encode(everything()), everythingBytes);
});

test("malformed bytes are refused with their cause", () => {
  for (const line of readFileSync(`${fixtures}/malformed.txt`, "utf8").split("\n")) {
    const [cause, hex] = line.split(":");
    assert.throws(() => Shapes.decode(Buffer.from(hex, "hex")), { name: "RangeError", message: new RegExp(cause) });
  }
});

test("fuzz: damaged bytes decode or are refused, and nothing else", () => {
  const whole = Shapes.encode({ ...everything(), texts: ["ü"] });
  let seed = 1;
  const random = (limit) => (seed = (seed * 48271) % 0x7fffffff) % limit;
  const rounds = 50_000;
  let refused = 0;
  for (let round = 0; round < rounds; round++) {
    const damaged = whole.slice();
    for (let changes = random(3); changes >= 0; changes--) damaged[random(whole.length)] = random(256);
    try {
      Shapes.decode(damaged);
    } catch (error) {
      assert.match(error.message, /^the message has /);
      refused++;
    }
  }
  assert.ok(refused > 0 && refused < rounds);
});

test("a client that is newer than the rules finds zero in the fields that they lack", () => {
  assert.deepEqual(New.decode(readFileSync(`${fixtures}/old-notice.bin`)), {
    type: "Bought",
    value: { weight: 0, extras: [], count: 2n, odds: 0, mood: "Sad", stars: 0, item: "axe" },
  });
});

test("a client generated before fields and variants were added still plays", async (t) => {
  const client = await logIn(t);
  const notices = new Queue();
  const game = Old.connect(client, (notice) => notices.push(notice));
  game.send({ type: "Buy", value: { item: "axe", count: 1 } });
  assert.deepEqual(await notices.next(), { type: "Bought", value: { item: "axe", count: 1, mood: "Glad", tax: 0 } });
  game.send({ type: "Buy", value: { item: "axe", count: 2 } });
  game.send({ type: "Ranks" });
  assert.equal((await notices.next()).value.mood, "$unknown");
  assert.deepEqual(await notices.next(), { type: "$unknown" });
  assert.deepEqual(await notices.next(), { type: "Page", value: 1 });

  const echoes = new Queue();
  Shapes.connect(client, (echo) => echoes.push(echo)).send(everything());
  assert.deepEqual(await echoes.next(), everything());
});
