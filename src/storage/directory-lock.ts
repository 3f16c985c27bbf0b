import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** The shortest limit on a Unix socket's path, less room for the socket's name. */
const LONGEST_DIRECTORY_BYTES = 70;

/**
 * Takes a lock that other processes see, and returns the means to release it, or `undefined` if it stays taken.
 * The lock is a listening socket in the directory: unlike a pid or a timestamp, it is free the moment its holder dies.
 */
export async function lockDirectory(directory: string, name: string, tries: number): Promise<(() => void) | undefined> {
  const shortcut = Buffer.byteLength(resolve(directory)) > LONGEST_DIRECTORY_BYTES && mkdtempSync(join(tmpdir(), "gw"));
  try {
    if (shortcut) symlinkSync(resolve(directory), join(shortcut, "d"));
    for (let tried = 1; ; tried++) {
      const release = await tryLock(
        resolve(directory),
        shortcut ? join(shortcut, "d") : resolve(directory),
        `.${name}-`,
      );
      if (release || tried === tries) return release;
      // Two processes that try at once both give up. A random pause lets one of them win the next try.
      await sleep(5 + Math.random() * 40);
    }
  } finally {
    if (shortcut) rmSync(shortcut, { recursive: true });
  }
}

async function tryLock(directory: string, shortPath: string, prefix: string): Promise<(() => void) | undefined> {
  const own = `${prefix}${randomBytes(4).toString("hex")}.lock`;
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen(join(shortPath, own)), "listening");
  server.on("error", () => {});
  const release = () => {
    server.close();
    rmSync(join(directory, own), { force: true });
  };
  let taken = false;
  for (const other of readdirSync(directory)) {
    if (other === own || !other.startsWith(prefix) || !other.endsWith(".lock")) continue;
    if (await isListening(join(shortPath, other))) taken = true;
    else rmSync(join(directory, other), { force: true });
  }
  if (!taken && existsSync(join(directory, own))) return release;
  release();
  return undefined;
}

function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  return once(socket, "connect")
    .then(
      () => true,
      (error) => error.code !== "ECONNREFUSED" && error.code !== "ENOENT",
    )
    .finally(() => socket.destroy());
}
