// A fail2ban server of its own runs the shipped jail, filter and action on a journal file that holds the shield's log.

import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { TOKEN, times } from "../../harness/clients.js";
import { CLI, findProgram, launch, run } from "../../harness/programs.js";
import { serve } from "../../harness/serve.js";
import { GUESSER, NEIGHBOUR as OWNER, shipped } from "./site.js";

const [SERVER, CLIENT] = ["fail2ban-server", "fail2ban-client"].map((name) => findProgram(name));
const JOURNAL_WRITER = ["/usr/lib", "/lib"].map((lib) => `${lib}/systemd/systemd-journal-remote`).find(existsSync);
const CAN_RUN = SERVER && JOURNAL_WRITER && spawnSync("/usr/bin/python3", ["-c", "import systemd"]).status === 0;
const SLOWLY = { interval: 100, timeout: 20_000 };
const bansOf = async (gateway) => (await gateway.api("status")).bans.entries;

/** The log as systemd would keep it for gatewarden.service. */
function writeJournal(path, log) {
  const start = (Date.now() - 10_000) * 1000;
  const entry = (line, index) =>
    [
      `__REALTIME_TIMESTAMP=${start + index}`,
      `__MONOTONIC_TIMESTAMP=${index + 1}`,
      `_BOOT_ID=${"1".repeat(32)}`,
      "_HOSTNAME=server",
      "_SYSTEMD_UNIT=gatewarden.service",
      "SYSLOG_IDENTIFIER=gatewarden",
      "_PID=12",
      `MESSAGE=${line}\n\n`,
    ].join("\n");
  const input = log.trim().split("\n").map(entry).join("");
  execFileSync(JOURNAL_WRITER, ["--output", path, "-"], { input, stdio: "pipe" });
}

/** Starts fail2ban with the jail's own action switched on, so that no firewall is touched. It gives its client. */
function startFail2ban(shield, settings = "") {
  const directory = scratch();
  const write = (name, text, mode) => writeFileSync(join(directory, name), text, { mode });
  cpSync("/etc/fail2ban", directory, { recursive: true, filter: (path) => !/\.local$|jail\.d\/./.test(path) });
  rmSync(join(directory, "fail2ban.d"), { recursive: true, force: true });
  writeJournal(join(directory, "shield.journal"), shield.stderr);
  write("gatewarden", `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, 0o755);
  write("filter.d/gatewarden.conf", shipped("fail2ban-filter.conf"));
  write("action.d/gatewarden.conf", shipped("fail2ban-action.conf").replace("/var/lib/gatewarden", shield.stateDir));
  write("jail.d/gatewarden.conf", shipped("fail2ban-jail.conf").replace("#action", "action"));
  write(
    "jail.d/gatewarden.local",
    `[gatewarden]\nbackend = systemd[journalfiles="${directory}/shield.journal"]\n${settings}`,
  );
  write("fail2ban.local", `[DEFAULT]\nlogtarget = STDERR\ndbfile = ${directory}/bans.sqlite3\n`);
  const own = ["-c", directory, "-s", join(directory, "socket"), "-p", join(directory, "pid")];
  const server = launch(SERVER, [...own, "-f", "start"], { env: { PATH: `${directory}:${process.env.PATH}` } });
  atEnd(() => server.stop());
  return async (...command) => (await run(CLIENT, [...own, ...command])).stdout.trim();
}

test.skipIf(!CAN_RUN)(
  "fail2ban and systemd: the third lock is a ban in the shield, and the second is not",
  async () => {
    const upstream = await serve();
    const config = join(upstream.directory, "openclaw.json");
    const flags = ["--upstream", `ws://127.0.0.1:${upstream.port}`, "--config", config, "--trusted-proxy", "127.0.0.1"];
    const shield = await serve(flags, { config: null });
    for (const from of [OWNER, OWNER, GUESSER, GUESSER, GUESSER]) {
      await shield.lock({ from });
      await shield.cli("unlock", from);
    }
    expect(shield.logs().filter(({ event }) => event === "lock")).toHaveLength(5);

    const fail2ban = startFail2ban(shield);
    const statusOf = async (from) => (await shield.http("/healthz", { from })).status;
    await expect.poll(() => statusOf(GUESSER), { interval: 100, timeout: 20_000 }).toBe(403);
    expect(await fail2ban("status", "gatewarden")).toMatch(/Total failed:\s+5\n[\s\S]*Total banned:\s+1\n/);
    expect(await shield.tryConnect({ from: OWNER, token: TOKEN })).toBe("ok");

    await shield.api("ban", { client: GUESSER });
    await fail2ban("set", "gatewarden", "unbanip", GUESSER);
    await expect.poll(() => bansOf(shield), SLOWLY).toMatchObject([{ target: GUESSER, source: null }]);
  },
);

describe.skipIf(!CAN_RUN)("fail2ban and systemd", { timeout: 60_000 }, () => {
  test("a bantime of -1 bans for good", async () => {
    const gateway = await serve();
    await times(3, () => gateway.lock({ from: GUESSER }).then(() => gateway.api("unlock", { client: GUESSER })));
    startFail2ban(gateway, "bantime = -1\n");
    await expect
      .poll(() => bansOf(gateway), SLOWLY)
      .toMatchObject([{ target: GUESSER, source: "fail2ban", until: null }]);
  });

  test("bantime.increment prolongs the second ban", async () => {
    const gateway = await serve();
    const fail2ban = startFail2ban(gateway, "bantime = 4\nbantime.increment = true\nbantime.multipliers = 1 9000\n");
    await expect.poll(() => fail2ban("set", "gatewarden", "banip", GUESSER), SLOWLY).toBe("1");
    await expect.poll(() => bansOf(gateway), SLOWLY).toHaveLength(1);
    await expect.poll(() => fail2ban("status", "gatewarden"), SLOWLY).toMatch(/Currently banned:\s+0/);
    await fail2ban("set", "gatewarden", "banip", GUESSER);
    const hoursLeft = async () => Math.round((Date.parse((await bansOf(gateway))[0]?.until) - Date.now()) / 3_600_000);
    await expect.poll(hoursLeft, SLOWLY).toBe(10);
  });
});
