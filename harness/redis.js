// Redis servers of our own on loopback. GATEWARDEN_TEST_REDIS names another server program, such as valkey-server.
import { rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createClient } from "@redis/client";
import { atEnd, makeDirectory } from "./cleanup.js";
import { findProgram, freePort, launchServer, listen } from "./programs.js";

export const REDIS = process.env.GATEWARDEN_TEST_REDIS ?? findProgram("redis-server", "valkey-server");

/** `settings` may be a function of the port. Whoever starts one calls `stop`. */
export async function startRedis(settings = "", { port, args = [], login } = {}) {
  const directory = makeDirectory();
  const chosen = port ?? (await freePort());
  const path = join(directory, "redis.conf");
  writeFileSync(
    path,
    `bind 127.0.0.1\nport ${chosen}\ndir ${directory}\n${args.length ? "" : 'save ""'}\n${typeof settings === "function" ? settings(chosen) : settings}\n`,
  );
  const server = await launchServer(REDIS, [path, ...args], chosen);
  server.exited.then(() => rmSync(directory, { recursive: true, force: true }));
  const url = `redis://127.0.0.1:${chosen}`;
  async function command(...words) {
    const client = await createClient({ url, RESP: 2, ...login })
      .on("error", () => {})
      .connect();
    return client
      .sendCommand(words.map((word) => (Buffer.isBuffer(word) ? word : String(word))))
      .finally(() => client.destroy());
  }
  return Object.assign(server, { url, command });
}

/** As `startRedis`, until the end. */
export async function redisServer(...args) {
  const server = await startRedis(...args);
  atEnd(() => server.stop());
  return server;
}

/** A network before a server: it delays each answer by `delayMs`, and refuses connections while `isCut`. */
export async function startRelay(port, server = createServer(), event = "connection") {
  const relay = { isCut: false, delayMs: 0 };
  server.on(event, (near) => {
    if (relay.isCut) return near.destroy();
    const far = connect(port, "127.0.0.1");
    near.pipe(far).on("data", (chunk) => setTimeout(() => near.write(chunk), relay.delayMs));
    for (const socket of [near, far]) socket.on("error", () => {}).on("close", () => near.destroy() && far.destroy());
  });
  return Object.assign(relay, { port: await listen(server) });
}
