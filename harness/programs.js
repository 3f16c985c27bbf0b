// Finding, starting and waiting for other programs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { atEnd } from "./cleanup.js";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const CLI = join(ROOT, "dist/cli/main.js");

/** The environment without anything that would point a gateway at the developer's own set-up, or into a test mode. */
export const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(OPENCLAW_|GATEWARDEN_|VITEST|TEST$|NODE_ENV$)/.test(name)),
);

export function findProgram(...names) {
  const directories = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  return names.flatMap((name) => directories.map((directory) => join(directory, name))).find(existsSync);
}

export const BUN = [join(ROOT, ".cache/bun/bin/bun")].find(existsSync) ?? findProgram("bun");

/** Starts a server of this process on loopback until the end, and gives its port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections?.());
  return server.address().port;
}

/** From below the range that the kernel hands out, so that no outgoing connection takes it before it is used. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + 2 * Math.floor(Math.random() * 4000);
    const server = createServer().listen(port, "127.0.0.1");
    if (await once(server, "listening").catch(() => false)) {
      await once(server.close(), "close");
      return port;
    }
  }
}

export async function waitFor(what, test, timeoutMs = 20_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(10)) {
    const result = await test();
    if (result) return result;
  }
  throw new Error(`gave up waiting for ${typeof what === "function" ? what() : what}`);
}

export function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Starts a process and keeps what it prints, unless `stdio` says where that goes. */
export function launch(program, args, options = {}) {
  const child = spawn(program, args, { ...options, env: { ...CLEAN_ENV, ...options.env } });
  const running = { child, stdout: "", stderr: "" };
  for (const name of options.stdio ? [] : ["stdout", "stderr"])
    child[name]?.on("data", (chunk) => (running[name] += chunk));
  running.exited = once(child, "close").then(([code, signal]) => ({
    code,
    signal,
    stdout: running.stdout,
    stderr: running.stderr,
  }));
  running.stop = (signal = "SIGKILL") => {
    child.kill(signal);
    return running.exited;
  };
  return running;
}

export const run = (program, args, options) => launch(program, args, options).exited;

export async function launchServer(program, args, port, options) {
  const running = launch(program, args, options);
  try {
    await waitFor(
      () => `${program}: ${running.stdout}${running.stderr}`,
      () => isListening(port),
    );
  } catch (error) {
    await running.stop();
    throw error;
  }
  return Object.assign(running, { port });
}
