import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { atEnd, scratch } from "./cleanup.js";
import { clientsOf, HOOK_TOKEN, TOKEN } from "./clients.js";
import { CLI, freePort, isListening, launch, run, waitFor } from "./programs.js";

/** The usual config, which trusts loopback as a proxy, with `gateway`, `gateway.auth` and top-level keys laid over it. */
export function configWith({ gateway, auth, ...rest } = {}) {
  return {
    gateway: { trustedProxies: ["127.0.0.1"], auth: { token: TOKEN, ...auth }, ...gateway },
    hooks: { enabled: true, token: HOOK_TOKEN },
    ...rest,
  };
}

/**
 * `gatewarden serve` in a process of its own, with `directory` as its home and working directory. `config: null` writes
 * no config. `node` are flags for Node, and `wrap` is a command to run it under. With `stdio`, its log is not read.
 */
export async function serve(args = [], { directory = scratch(), config = {}, env, node = [], wrap = [], stdio } = {}) {
  if (config) writeFileSync(join(directory, "openclaw.json"), JSON.stringify(configWith(config)), { mode: 0o600 });
  let port = stdio ? await freePort() : 0;
  const [program, ...rest] = [...wrap, process.execPath, ...node, CLI, "serve", "--port", String(port), ...args];
  const running = launch(program, rest, { cwd: directory, env: { HOME: directory, ...env }, stdio });
  atEnd(running.stop);
  const logs = () =>
    running.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
  await waitFor(
    () => `the gateway: ${running.stderr}`,
    () => (stdio ? isListening(port) : logs().some(({ msg }) => msg === "ready")),
  );
  port ||= logs().find(({ msg }) => msg === "listening").port;
  const cli = (...command) => run(process.execPath, [CLI, ...command], { cwd: directory, env: { HOME: directory } });
  return Object.assign(
    running,
    clientsOf(() => port),
    { port, logs, directory, cli, stateDir: join(directory, ".gatewarden") },
  );
}
