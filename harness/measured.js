// Processes that report their own CPU time and memory, for the benchmark and the siege.
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { atEnd, scratch } from "./cleanup.js";
import { launch } from "./programs.js";
import { serve } from "./serve.js";

const PROBE = ["--expose-gc", "--import", fileURLToPath(new URL("probe.js", import.meta.url))];

export const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
export const median = (values) => percentile(values, 0.5);

/** Adds `nextMessage`, and `ask`, which sends a message and waits for the answer. Both reject if the process ends. */
function withMessages(running) {
  const { child, exited } = running;
  const died = exited.then(({ code, signal }) =>
    Promise.reject(new Error(`${child.spawnargs.join(" ")} ended: ${code ?? signal}`)),
  );
  died.catch(() => {});
  const nextMessage = async () => (await Promise.race([once(child, "message"), died]))[0];
  const ask = (message) => {
    child.send(message);
    return nextMessage();
  };
  return Object.assign(running, { nextMessage, ask });
}

export function startMeasured(script, args = [], node = []) {
  const running = launch(process.execPath, [...PROBE, ...node, script, ...args.map(String)], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  atEnd(running.stop);
  return withMessages(running);
}

/** As `serve`, with the state beside the config in `directory`. */
export async function serveMeasured(
  args = [],
  { directory = scratch(), node = [], stdio = ["ignore", "ignore", "ignore"], ...options } = {},
) {
  const measured = { ...options, directory, node: [...PROBE, ...node], stdio: [...stdio, "ipc"] };
  return withMessages(await serve(["--state-dir", directory, ...args], measured));
}

/** The server's CPU time, in microseconds, for each of the operations that `load` reports having made. */
export async function cpuEach(server, load) {
  const before = await server.ask("cpu");
  const count = await load(server.port);
  return ((await server.ask("cpu")) - before) / count;
}
