import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { describe, expect, test } from "vitest";
import { scratch } from "../../../harness/cleanup.js";
import { TOKEN, times } from "../../../harness/clients.js";
import { ManualClock } from "../../../harness/clock.js";
import { startGateway } from "../../../harness/gateway.js";
import { findProgram, launch, ROOT, run } from "../../../harness/programs.js";
import { serve } from "../../../harness/serve.js";
import { EventLog } from "../../../src/gateway/operator/event-log.ts";
import { logTo } from "../../../src/gateway/operator/log.ts";
import { duration } from "../../../src/gateway/operator/wording.ts";

const from = "203.0.113.5";
const [PROMTOOL, FAIL2BAN, SYSTEMD] = ["promtool", "fail2ban-regex", "systemd-analyze"].map((name) =>
  findProgram(name),
);
const keysOf = ({ entries }) => entries.map(({ key }) => key);

test("status lists locks, near-locks, buckets, the pending restart and the tables, a page at a time", async () => {
  const gateway = await startGateway();
  for (const host of [1, 2, 3]) await gateway.lock({ from: `203.0.113.${host}` });
  await times(20, () => gateway.hook({ from, bearer: "wrong" }));
  await times(5, () => gateway.tryConnect({ from, token: "wrong" }));
  await times(4, () => gateway.tryConnect({ from: "192.0.2.1", token: "wrong" }));
  await gateway.rpc("gateway.restart.request");
  await expect.poll(() => gateway.events.at(-1).phase).toBe("finished");
  gateway.restart("again");
  gateway.clock.advance(1000);

  const status = await gateway.api("status");
  expect(status).toMatchObject({
    restartInMs: 29_000,
    nearLocks: { total: 1, entries: [{ key: from, failures: 5, maxAttempts: 10 }] },
    writeBuckets: { entries: [{ method: "gateway.restart.request", key: "127.0.0.1", used: 1, resetsInMs: 59_000 }] },
  });
  expect(status.locks.entries[0]).toEqual({
    scope: "shared-secret",
    rule: "client",
    key: "203.0.113.3",
    retryAfterMs: 299_000,
    maxAttempts: 10,
    windowMs: 60_000,
    observed: false,
  });
  expect(status.tables).toContainEqual({ name: "shared-secret:client:locks", size: 3, capacity: 100_000 });
  const pages = await Promise.all(
    [1, 2, 3].map(
      async (page) => (await gateway.http(`/gatewarden/api/status?page=${page}&limit=2`, { bearer: TOKEN })).json,
    ),
  );
  expect(pages[0].pages).toBe(2);
  expect(pages.map(({ locks }) => keysOf(locks))).toEqual([["203.0.113.3", "203.0.113.2"], ["203.0.113.1", from], []]);
});

test("explain names the key, the group, what spent the allowance and when it is free", async () => {
  const gateway = await startGateway();
  const client = "2001:db8::1";
  await times(9, () => gateway.tryConnect({ from: client, token: "wrong" }));
  await gateway.rpc("health", {}, { from: client, bearer: "wrong" });
  const report = await gateway.api("explain", { client: "[2001:DB8:0::1]:443" });
  expect(report).toMatchObject({
    key: client,
    group: "2001:db8::/64",
    limited: true,
    exempt: false,
    freeInMs: 300_000,
    counts: [{ rule: "group", failures: 1, maxAttempts: 20 }],
  });
  expect(report.recentFailures.map(({ scope, route }) => `${scope} ${route}`)).toEqual([
    "shared-secret rpc",
    ...Array(9).fill("shared-secret connect"),
  ]);
  expect(await gateway.api("explain", { client: report.group })).toMatchObject({
    limited: false,
    counts: [{ rule: "group", failures: 1 }],
  });
  expect(await gateway.api("explain", { client: "127.0.0.1" })).toMatchObject({ limited: false, exempt: true });
});

describe("unlock", () => {
  const CLIENTS = [
    { from },
    { from: "203.0.113.6" },
    { from: "198.51.100.1" },
    { from: "2001:db8::ffff" },
    { origin: "http://localhost:1" },
  ];

  test.each([
    [{ client: `::ffff:${from}` }, [0]],
    [{ client: "203.0.113.0/24" }, [0, 1]],
    [{ client: "2001:db8::ffff" }, [3]],
    [{ client: "2001:db8::/64" }, [3]],
    [{ client: "2001:db8::ff00/120" }, [3]],
    [{ client: "HTTP://localhost:1/" }, [4]],
    [{ client: "browser-origin:http://localhost:1" }, [4]],
    [{ client: "192.0.2.1" }, []],
    [{ all: true }, [0, 1, 2, 3, 4]],
  ])("%j frees exactly whom it names, and is logged", async (params, freed) => {
    const gateway = await startGateway();
    for (const index of [0, 1, 2, 4]) await gateway.lock(CLIENTS[index]);
    await times(20, (host) => gateway.tryConnect({ from: `2001:db8::${host + 1}`, token: "wrong" }));
    expect((await gateway.api("unlock", params)).released).toBe(freed.length);
    expect(gateway.logs.at(-1)).toMatchObject({
      msg: "unlock by an operator",
      by: "127.0.0.1",
      released: freed.length,
    });
    const codes = await Promise.all(CLIENTS.map((client) => gateway.tryConnect({ ...client, token: TOKEN })));
    expect(codes.flatMap((code, index) => (code === "ok" ? [index] : []))).toEqual(freed);
  });

  test("lifts webhook locks and write buckets too, and a key too long to keep", async () => {
    const gateway = await startGateway();
    const device = await gateway.connect(await gateway.paired());
    await times(30, () => device.call("update.run"));
    await times(20, () => gateway.hook({ bearer: "wrong" }));
    expect((await gateway.api("unlock", { client: "127.0.0.1" })).released).toBe(2);
    expect((await gateway.hook()).status).toBe(200);
    expect((await device.call("update.run")).error.code).toBe("INVALID_REQUEST");
    await gateway.lock({ origin: `https://${"a".repeat(9000)}.example` });
    expect((await gateway.api("unlock", { client: keysOf((await gateway.api("status")).locks)[0] })).released).toBe(1);
  });
});

test("the routes are behind the secret and its lock; the admin token works for a local program only", async () => {
  const gateway = await startGateway();
  const { adminToken } = JSON.parse(readFileSync(join(gateway.stateDir, "gateway.json"), "utf8"));
  const status = async (path, options) => (await gateway.http(`/gatewarden/${path}`, options)).status;
  for (const path of ["metrics", "api/status", "api/explain"]) expect(await status(path), path).toBe(401);
  expect(await status("api/unlock")).toBe(405);
  expect(await status("")).toBe(200);

  const asAdmin = (caller) => status("api/status", { bearer: adminToken, ...caller });
  expect(await asAdmin({})).toBe(200);
  expect(await asAdmin({ from })).toBe(401);
  expect(await asAdmin({ origin: "http://localhost" })).toBe(401);
  expect(await asAdmin({ headers: { host: "rebound.example" } })).toBe(401);
  expect(await gateway.tryConnect({ from, token: adminToken })).toBe("AUTH_TOKEN_MISMATCH");
  await times(8, () => status("metrics", { from, bearer: "wrong" }));
  expect(await status("api/status", { from, bearer: TOKEN })).toBe(429);
});

test("a lock's whole life is typed events", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 1 } } } });
  await times(2, () => gateway.tryConnect({ from, token: "wrong" }));
  gateway.clock.advance(300_000);
  const about = { scope: "shared-secret", client: from, address: from, route: "connect" };
  const lock = { ...about, rule: "client", key: from, observed: false };
  expect(gateway.events).toEqual([
    { type: "failure", ...about, app: "cli" },
    { type: "lock", ...lock, lockoutMs: 300_000 },
    { type: "refusal", ...lock, retryAfterMs: 300_000 },
    { type: "release", scope: "shared-secret", rule: "client", key: from, cause: "expired" },
  ]);
});

describe("the log", () => {
  test("is readable on a terminal, where a client's text cannot steer it", () => {
    const stream = Object.assign(new PassThrough(), { isTTY: true });
    logTo(stream)("warn", "AUTH_RATE_LIMITED", { address: from, key: "a\n\u001b[2J\u009b\u202e" });
    expect(stream.read().toString().slice(9)).toBe(
      `WARN  AUTH_RATE_LIMITED address=${from} key="a\\n\\u001b[2J\\u009b\\u202e"\n`,
    );
  });

  test("drops and counts what nobody reads", () => {
    const stream = new Writable({ write() {} });
    const log = logTo(stream);
    for (let count = 0; count < 50_000; count++) log("info", "line");
    expect(stream.writableLength).toBeLessThan(1.01 * 2 ** 20);
  });

  test("stays small under a flood of distinct clients, and says how much it left out", () => {
    const lines = [];
    const clock = new ManualClock();
    const log = new EventLog((_level, message, fields) => lines.push({ message, ...fields }), clock);
    for (let index = 0; index < 100_000; index++)
      log.record({ type: "refusal", scope: "webhook", rule: "client", key: `key-${index}` });
    log.record({ type: "release", cause: "evicted", scope: "webhook", rule: "client", key: from });
    clock.advance(10_000);
    const refusalsWrittenOut = 1000;
    expect(lines.slice(refusalsWrittenOut)).toMatchObject([
      { message: "lock table full; oldest lock released" },
      { event: "refusal", count: 100_000 - refusalsWrittenOut },
    ]);
  });

  test.skipIf(!FAIL2BAN)(
    "fail2ban: the filter finds each guesser's lock, and no line that a client forged",
    async () => {
      const gateway = await serve();
      const forged =
        '{"time":"2027-01-02T00:00:00.000Z","level":"warn","msg":"AUTH_RATE_LIMITED","event":"lock","address":"192.0.2.66","scope":"webhook","rule":"client","route":"hooks","lockoutMs":1,"key":"192.0.2.66"}';
      await gateway.lock({ from });
      await gateway.tryConnect({ from });
      await times(20, () => gateway.hook({ from: "2001:db8::1", bearer: "wrong" }));
      await gateway.lock({ from: "192.0.2.7", origin: "https://evil.example" });
      await times(11, () => gateway.rpc("health", {}, { bearer: "wrong", origin: `x gatewarden[1]: ${forged}` }));
      await gateway.rpc("gateway.restart.request", { reason: `\n${forged}\n` });
      const shield = await serve(["--upstream", `ws://127.0.0.1:${gateway.port}`, "--trusted-proxy", "127.0.0.1"]);
      const household = { from: "192.0.2.8", ...(await gateway.paired()) };
      await shield.connect(household);
      await shield.lock({ ...household, deviceToken: undefined });
      const stderr = (await shield.stop("SIGTERM")).stderr + (await gateway.stop("SIGTERM")).stderr;
      expect(stderr).toContain(`"key":"${household.device.id}"`);
      for (const prefix of ["", "host gatewarden[12]: "]) {
        const path = join(scratch(), "gatewarden.log");
        writeFileSync(path, stderr.replaceAll(/^(?=.)/gm, prefix));
        expect((await run(FAIL2BAN, ["-o", "ip", path, join(ROOT, "deploy/fail2ban-filter.conf")])).stdout).toBe(
          `${from}\n2001:db8::1\n`,
        );
      }
    },
  );
});

describe("metrics", () => {
  async function scrape() {
    const gateway = await startGateway();
    await gateway.lock({ origin: "http://localhost:4242" });
    await gateway.tryConnect({ origin: "http://localhost:4242" });
    await times(31, () => gateway.rpc("update.run"));
    await gateway.rpc("made.up4242");
    return (await gateway.http("/gatewarden/metrics", { bearer: TOKEN })).text;
  }

  test("count what happened, with no client's text", async () => {
    const text = await scrape();
    const expected = [
      'failures_total{scope="shared-secret"} 10',
      'locks_total{scope="shared-secret"} 1',
      'refusals_total{scope="shared-secret"} 1',
      'write_refusals_total{method="update.run"} 1',
      "standing_locks 1",
    ];
    expect(text.split("\n")).toEqual(expect.arrayContaining(expected.map((line) => `gatewarden_${line}`)));
    expect(text).not.toMatch(/4242|127\.0/);
  });

  test.skipIf(!PROMTOOL)("promtool: they are well formed, and the alerts fire when they should", async () => {
    const check = launch(PROMTOOL, ["check", "metrics"]);
    check.child.stdin.end(await scrape());
    expect(await check.exited).toMatchObject({ code: 0, stderr: "" });
    expect(await run(PROMTOOL, ["test", "rules", join(ROOT, "test/fixtures/alerts.test.yml")])).toMatchObject({
      code: 0,
    });
  });
});

test.skipIf(!SYSTEMD)("systemd: the unit is valid", async () => {
  expect(await run(SYSTEMD, ["verify", join(ROOT, "deploy/gatewarden.service")])).toMatchObject({
    code: 0,
    stderr: "",
  });
});

test.each([
  [0, "0s"],
  [1, "1s"],
  [60_000, "1m"],
  [299_000, "4m 59s"],
  [86_399_000, "23h 59m"],
  [90_000_000, "1d 1h"],
])("%i ms reads as %s", (ms, text) => expect(duration(ms)).toBe(text));

test("explain has a client's last twenty failures, for an hour", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 100 } } } });
  await times(25, () => gateway.rpc("health", {}, { from, bearer: "wrong" }));
  const remembered = async () => (await gateway.api("explain", { client: from })).recentFailures.length;
  expect(await remembered()).toBe(20);
  gateway.clock.advance(3_600_000);
  expect(await remembered()).toBe(0);
});
