import { fileURLToPath } from "node:url";
import { startMeasured } from "../harness/measured.js";

/** Runs the contenders by turns, so that a noisy moment hits them alike. The first round warms up and is dropped. */
export async function rounds(count, contenders) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round <= count; round++) {
    for (const [name, measure] of Object.entries(contenders)) {
      const sample = await measure();
      if (round > 0) samples[name].push(sample);
    }
  }
  return samples;
}

/** A script in workers/, once it has said that it is ready. */
export async function worker(name, ...args) {
  const started = startMeasured(fileURLToPath(new URL(`workers/${name}.mjs`, import.meta.url)), args);
  return { ...started, ...(await started.nextMessage()) };
}
