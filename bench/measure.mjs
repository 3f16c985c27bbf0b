// Rounds, medians and processes: what every section of the benchmark shares.
import { fork } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CLEAN_ENV, CLI, freePort, isListening, makeDirectory, waitFor } from "../test/support/programs.js";
import { HOOK_TOKEN, TOKEN } from "../test/support/wire.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const undos = [];

export const atEnd = (undo) => undos.push(undo);

/** Ends everything that has been started so far. */
export async function cleanUp() {
  while (undos.length > 0) await undos.pop()();
}

export const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
export const median = (values) => percentile(values, 0.5);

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

/** A process of its own. `ask` sends it a message and waits for its answer. */
export function start(
  script,
  args = [],
  { node = [], execArgv: before = [], env, stdio = ["ignore", "ignore", "inherit"], ...options } = {},
) {
  const execArgv = [...before, "--expose-gc", "--import", here("workers/probe.mjs"), ...node];
  const child = fork(script, args.map(String), {
    execArgv,
    stdio: [...stdio, "ipc"],
    env: { ...CLEAN_ENV, ...env },
    ...options,
  });
  const exited = once(child, "exit");
  const stop = () => child.kill("SIGKILL") && exited;
  atEnd(stop);
  const died = exited.then(([code, signal]) =>
    Promise.reject(new Error(`${script} ${args.join(" ")} ended: ${code ?? signal}`)),
  );
  died.catch(() => {});
  const ask = async (message) => {
    child.send(message);
    return (await Promise.race([once(child, "message"), died]))[0];
  };
  return { child, ask, stop, exited };
}

/** A script in workers/, once it has said that it is ready. */
export async function worker(name, ...args) {
  const started = start(here(`workers/${name}.mjs`), args);
  const [ready] = await Promise.race([
    once(started.child, "message"),
    started.exited.then(() => Promise.reject(new Error(`${name} did not start`))),
  ]);
  return { ...started, ...ready };
}

export function scratch() {
  const directory = makeDirectory();
  atEnd(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** `gatewarden serve`, as an operator runs it, behind a trusted loopback proxy. */
export async function serve(args = [], { directory = scratch(), config, rateLimit, ...options } = {}) {
  const [port, own] = [await freePort(), join(directory, "openclaw.json")];
  const settings = {
    gateway: { trustedProxies: ["127.0.0.1"], auth: { token: TOKEN, rateLimit } },
    hooks: { enabled: true, token: HOOK_TOKEN },
  };
  if (!config) writeFileSync(own, JSON.stringify(settings));
  const flags = ["serve", "--config", config ?? own, "--state-dir", directory, "--port", port, ...args];
  const server = start(CLI, flags, { stdio: ["ignore", "ignore", "ignore"], ...options });
  await waitFor("the gateway", () => isListening(port));
  return { ...server, port, directory };
}

/** The server's CPU time, in microseconds, for each of the operations that `load` reports having made. */
export async function cpuEach(server, load) {
  const before = await server.ask("cpu");
  const count = await load(server.port);
  return ((await server.ask("cpu")) - before) / count;
}
