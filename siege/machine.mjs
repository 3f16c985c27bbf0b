import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { openSync, readdirSync, readFileSync, rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { ipv4 } from "../harness/addresses.js";
import { atEnd, scratch } from "../harness/cleanup.js";
import { connect, newDevice, TOKEN, times, tryConnect } from "../harness/clients.js";
import { hookRequest, httpLoad } from "../harness/load.js";
import { serveMeasured } from "../harness/measured.js";
import { CLI, launch } from "../harness/programs.js";
import { besiege, megabytes, seededRandom } from "./besieged.mjs";

/** Nothing reads standard error, while strangers give it much to say. */
export async function blockedLog(scale) {
  const gateway = await besiege({ stderr: "pipe" });
  let index = 0;
  await httpLoad(gateway.port, () => hookRequest(ipv4(Math.floor(index++ / 25))), {
    count: 5e6,
    ms: scale(12_000, 2000),
  });
  const summary = `${megabytes(await gateway.liveBytes())} held; ${await gateway.lift()}`;
  gateway.child.kill("SIGTERM");
  assert.equal((await gateway.exited).code, 0, "it still closes cleanly");
  return summary;
}

/** The config, the state and the log are on a disk that fills up. */
export async function fullDisk() {
  if (process.getuid() !== 0) return "skipped: mounting a small disk needs root";
  const directory = scratch();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=256k", "tmpfs", directory]);
  atEnd(() => execFileSync("umount", ["--lazy", directory]));
  const gateway = await besiege({ directory, stderr: openSync(join(directory, "log"), "a") });
  const stored = () => ["openclaw.json", "devices.json"].map((name) => readFileSync(join(directory, name), "utf8"));
  const [admin, before] = [await connect(gateway.port, { token: TOKEN }), stored()];
  const patch = async () =>
    admin.call("config.patch", {
      raw: `{padding:"${"x".repeat(20_000)}"}`,
      baseHash: (await admin.ask("config.get")).hash,
    });
  const pair = () => tryConnect(gateway.port, { token: TOKEN, device: newDevice() });

  // With one block left a write fails half-way; with none, at once.
  writeFileSync(join(directory, "last block"), "x");
  assert.throws(() => writeFileSync(join(directory, "filler"), Buffer.alloc(2 ** 20)), { code: "ENOSPC" });
  rmSync(join(directory, "last block"));
  assert.equal((await patch()).error.code, "UNAVAILABLE");
  let index = 0;
  await httpLoad(gateway.port, () => hookRequest(ipv4(index++)), { count: 2000 });
  assert.deepEqual([await pair(), stored()], ["UNAVAILABLE", before]);
  const banned = Array.from({ length: 200 }, (_, host) => `198.18.0.${host}`);
  assert.equal((await gateway.api("ban", { client: banned })).saved, false);
  assert.equal((await gateway.http("/healthz", { from: banned[199] })).status, 403, "a ban that is not saved holds");
  rmSync(join(directory, "filler"));
  assert.equal((await gateway.api("ban", { client: "198.51.100.1" })).saved, true);
  assert.ok(readFileSync(join(directory, "access.jsonl"), "utf8").includes(banned[199]), "and is saved afterwards");
  assert.deepEqual([await pair(), (await patch()).ok], ["ok", true]);
  return `writes are refused whole, and work again afterwards; ${await gateway.lift()}`;
}

export async function clockJumps() {
  const gateway = await besiege({ node: ["--import", fileURLToPath(new URL("wall-clock.mjs", import.meta.url))] });
  const waits = await times(
    30,
    async () => (await sleep(20, await gateway.api("explain", { client: "203.0.113.1" }))).freeInMs,
  );
  assert.ok(
    waits.every((wait, index) => wait < (waits[index - 1] ?? 300_001) && wait > 280_000),
    `a lock counts down evenly: ${waits}`,
  );
  return `a lock counts down evenly on day 60 of uptime, while the wall clock jumps a year each way; ${await gateway.lift()}`;
}

/** A kill at the moment when each kind of file is being replaced. */
export async function kills(scale) {
  const [rounds, random] = [scale(12, 2), seededRandom()];
  let caught = 0;
  const killWhileWriting = (directory, name, child) => {
    // A .jsonl file is added to in place. The others are written under another name first.
    const written = name.endsWith(".jsonl") ? name : `${name}.`;
    const watcher = watch(directory, (_event, file) => file.startsWith(written) && child.kill("SIGKILL"));
    return () => {
      watcher.close();
      caught += readdirSync(directory).some((file) => file.endsWith(".unfinished")) ? 1 : 0;
    };
  };

  const upstream = await serveMeasured();
  const WRITES = {
    "devices.json": [[], (port) => connect(port, { token: TOKEN, device: newDevice() })],
    "known.jsonl": [
      ["--upstream", `ws://127.0.0.1:${upstream.port}`],
      (port) => connect(port, { token: TOKEN, device: newDevice() }),
    ],
    "openclaw.json": [
      [],
      async (port) => {
        const admin = await connect(port, { token: TOKEN });
        await admin.call("config.patch", {
          raw: `{padding:"${"x".repeat(random(500_000))}"}`,
          baseHash: (await admin.ask("config.get")).hash,
        });
      },
    ],
  };
  for (const [name, [args, write]] of Object.entries(WRITES)) {
    const directory = scratch();
    let gateway = await serveMeasured(args, { directory });
    await write(gateway.port);
    for (let round = 0; round < rounds; round++) {
      const stopWatching = killWhileWriting(directory, name, gateway.child);
      await write(gateway.port).catch(() => {});
      await gateway.exited;
      stopWatching();
      gateway = await serveMeasured(args, { directory, config: null });
      assert.equal(await tryConnect(gateway.port, { token: TOKEN }), "ok", `after a kill while writing ${name}`);
      assert.ok(!readdirSync(directory).some((file) => file.endsWith(".damaged")), "a kill is no damage");
    }
  }

  // The files of a start: the first config, generated secrets, and the note for the local commands.
  for (const name of ["openclaw.json", "secrets.json", "gateway.json"]) {
    for (let round = 0; round < rounds; round++) {
      const directory = scratch();
      if (name === "secrets.json") writeFileSync(join(directory, "openclaw.json"), "{}");
      const first = launch(process.execPath, [CLI, "serve", "--port", "0", "--state-dir", directory], {
        cwd: directory,
      });
      atEnd(first.stop);
      await first.exited.then(killWhileWriting(directory, name, first.child));
      for (const file of readdirSync(directory).filter((each) => each.endsWith(".json")))
        JSON.parse(readFileSync(join(directory, file), "utf8"));
      await (await serveMeasured([], { directory })).stop();
    }
  }
  return `${6 * rounds} kills, ${caught} of them in mid-write; every file was whole, and every next start worked`;
}
