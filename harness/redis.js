// Redis servers of our own on loopback. GATEWARDEN_TEST_REDIS names another server program, such as valkey-server.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@redis/client";
import { makeDirectory } from "./cleanup.js";
import { findProgram, freePort, launchServer } from "./programs.js";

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
    return client.sendCommand(words.map(String)).finally(() => client.destroy());
  }
  return Object.assign(server, { url, command });
}
