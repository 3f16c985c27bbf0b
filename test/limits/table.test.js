import fc from "fast-check";
import { expect, test } from "vitest";
import { ManualClock } from "../../harness/clock.js";
import { SEEDED } from "../../harness/model.js";
import { ExpiringMap } from "../../src/common/expiring-map.ts";
import { hashKey, textKey } from "../../src/limits/key.ts";
import { NO_ROW, Table } from "../../src/limits/table.ts";

const keyFor = (id) => (id % 3 === 0 ? textKey(`name ${id}`) : { w0: id % 2, w1: 0, w2: 0xffff, w3: id << 20 });

test("a table behaves as a map in order of age, through growth, eviction and shrinking", () => {
  const step = fc.tuple(fc.constantFrom("touch", "touch", "touch", "touch", "remove", "sweep"), fc.nat(400));
  const property = fc.property(
    fc.integer({ min: 1, max: 300 }),
    fc.array(step, { minLength: 300, maxLength: 900 }),
    (maxSize, steps) => {
      const table = new Table(maxSize);
      const model = new Map();
      for (const [time, [action, id]] of steps.entries()) {
        const row = table.find(keyFor(id));
        expect(row === NO_ROW ? undefined : table.noteAt(row)).toBe(model.get(id));
        if (action === "touch") {
          const touched = table.touch(keyFor(id), time);
          table.setTime(touched, time);
          table.setValue(touched, id);
          table.setNote(touched, time);
          model.delete(id);
          model.set(id, time);
          if (model.size > maxSize) model.delete(model.keys().next().value);
        } else if (action === "remove" && model.delete(id)) {
          table.remove(row);
        } else if (action === "sweep" && id < 10) {
          table.removeWhere((each) => table.valueAt(each) % 7 !== 0);
          for (const each of model.keys()) if (each % 7 !== 0) model.delete(each);
        }
      }
      const rows = table.rowsWhere(() => true).reverse();
      expect(rows.map((row) => [table.keyAt(row), table.timeAt(row)])).toEqual(
        [...model].map(([id, time]) => [keyFor(id), time]),
      );
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test("keys that all have one hash are told apart, however often they come and go", () => {
  const table = new Table(100);
  const hash = 12_345;
  const held = new Set();
  for (let step = 0; step < 5000; step++) {
    const id = (step * step) % 97;
    const row = table.find(keyFor(id), hash);
    expect(row !== NO_ROW, `step ${step}`).toBe(held.has(id));
    if (held.delete(id)) table.remove(row);
    else held.add(id) && table.add(keyFor(id), 0, 0, hash);
  }
});

test("a large table finds exactly its newest keys after a flood", () => {
  const table = new Table(50_000);
  const key = (w3) => ({ w0: 0, w1: 0, w2: 0xffff, w3 });
  for (let index = 0; index < 300_000; index++) table.add(key(index), index, 0);
  let wrong = 0;
  for (let index = 0; index < 300_000; index++) if ((table.find(key(index)) !== NO_ROW) !== index >= 250_000) wrong++;
  expect(wrong).toBe(0);
  expect(table.size).toBe(50_000);
});

test.each([
  ["multiples of a large power of two", (i) => ({ w0: 0, w1: 0, w2: 0xffff, w3: i << 18 })],
  ["words that cancel out", (i) => ({ w0: i, w1: i, w2: i, w3: i })],
  ["words with a constant sum", (i) => ({ w0: 1, w1: 1, w2: i, w3: -i })],
  [
    "texts that collide under the usual times-31 hash",
    (i) => textKey([...i.toString(2).padStart(14, "0")].map((bit) => (bit === "1" ? "Aa" : "BB")).join("")),
  ],
  ["long texts that differ only at the end", (i) => textKey("x".repeat(500) + i)],
])("%s spread like random keys", (_name, keyOf) => {
  const buckets = new Uint16Array(2 ** 14);
  for (let index = 0; index < buckets.length; index++) buckets[hashKey(keyOf(index)) & (buckets.length - 1)]++;
  expect(Math.max(...buckets)).toBeLessThan(100);
});

test("a long key is stored at a bounded size, and stays distinct", () => {
  const [a, b] = ["a", "b"].map((end) => textKey("x".repeat(16_000) + end));
  expect(a.text.length).toBeLessThanOrEqual(128);
  expect(a.text).not.toBe(b.text);
});

test("an expiring map is bounded, and an entry lasts exactly its lifetime", () => {
  const clock = new ManualClock();
  const map = new ExpiringMap(clock, 2, 100);
  for (const name of ["a", "b", "c"]) map.set(name, name);
  clock.advance(99);
  expect(map.values()).toEqual(["b", "c"]);
  clock.advance(1);
  expect(map.get("c")).toBeUndefined();
  expect(map.values()).toEqual([]);
});
