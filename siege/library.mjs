import assert from "node:assert/strict";
import { join } from "node:path";
import { startMeasured } from "../harness/measured.js";
import { ROOT, run } from "../harness/programs.js";
import { HEAP_CAP, megabytes, thousands } from "./besieged.mjs";

export async function library(scale) {
  const total = scale(5_000_000, 1_000_000);
  const worker = startMeasured(join(ROOT, "siege/library-worker.mjs"), [total], [HEAP_CAP]);
  const { fifths, colliding, left, stillWorks } = await worker.nextMessage();
  assert.ok(stillWorks && fifths[4].bytes < 1.1 * fifths[1].bytes, "memory stays flat");
  assert.ok(left < 2 ** 20, "memory is given back");
  const each = fifths.map(({ nanoseconds }) => nanoseconds.toFixed(0)).join(", ");
  return `${thousands(total)} clients at ${each} ns by fifths; colliding keys ${colliding.nanoseconds.toFixed(0)} ns; ${megabytes(fifths[4].bytes)} held, ${megabytes(Math.max(0, left))} afterwards`;
}

/** The tests' own fuzzers, for longer. */
export async function fuzz(scale) {
  const runs = scale(1_000_000, 50_000);
  const args = [
    "node_modules/vitest/vitest.mjs",
    "run",
    "--testTimeout=600000",
    "test/identity",
    "test/gateway/edge/handshake",
  ];
  const { code, stdout, stderr } = await run(process.execPath, args, { cwd: ROOT, env: { FUZZ_RUNS: String(runs) } });
  assert.equal(code, 0, stdout + stderr);
  return `${thousands(runs)} addresses, ${thousands(runs / 10)} chains, ${thousands(runs / 4)} origins and ${thousands(runs / 50)} connect frames, no fault`;
}
