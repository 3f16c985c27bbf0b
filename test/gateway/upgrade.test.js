// The fixtures are what a strict shield of 0.2.0 left on disk and in Redis. It had seen the secret from 198.51.100.7,
// 100 failures by 2001:db8::5 and 60 by 2001:db8:1::5, bans on 203.0.113.0/24, 192.0.2.1 and 192.0.2.2, the last of them
// lifted, and an allowance for 192.0.2.9. On disk it also has a device that got in from 198.51.100.8.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { TOKEN } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { ROOT } from "../../harness/programs.js";
import { REDIS, redisServer } from "../../harness/redis.js";
import { shieldBefore } from "../../harness/shield.js";
import { RedisFleet } from "../../src/redis/fleet.ts";

const OWNER = "198.51.100.7";
const fixture = (name) => readFileSync(join(ROOT, "test/fixtures", name), "utf8");
/** The text as if it had been written just now, and not at `then`. */
const fresh = (text, then) => text.replace(/(?<=:)1\d{12}\b/g, (time) => Number(time) + Date.now() - then);
const startUpstream = () => startGateway({ config: { auth: { rateLimit: { maxAttempts: 1000 } } } });

async function expectListsAndLock(shield) {
  expect(await shield.api("status")).toMatchObject({
    locks: { entries: [{ rule: "daily", key: "2001:db8::/64" }] },
    allowances: { entries: [{ target: "192.0.2.9" }] },
  });
  expect((await shield.api("status")).bans.entries.sort((a, b) => a.target.localeCompare(b.target))).toMatchObject([
    { target: "192.0.2.1", source: null, until: expect.any(String) },
    { target: "203.0.113.0/24", reason: "a scanner", until: null },
  ]);
  expect(await shield.tryConnect({ from: "2001:db8::5", token: TOKEN })).toBe("AUTH_RATE_LIMITED");
  await shield.lockEveryone();
  expect(await shield.tryConnect({ from: OWNER, token: TOKEN })).toBe("ok");
}

test("the state directory of 0.2.0 opens whole, and again after it has been written to", async () => {
  const { now, device, deviceToken } = JSON.parse(fixture("state-0.2.0/about.json"));
  const directory = scratch();
  mkdirSync(join(directory, "state/history"), { recursive: true, mode: 0o700 });
  for (const name of readdirSync(join(ROOT, "test/fixtures/state-0.2.0"), { recursive: true })) {
    const today = name.replace(/\d{4}-\d\d-\d\d/, new Date().toISOString().slice(0, 10));
    if (name.includes(".json"))
      writeFileSync(join(directory, "state", today), fresh(fixture(`state-0.2.0/${name}`), now));
  }
  const upstream = await startUpstream();
  const first = await shieldBefore(upstream, { directory, strict: true });
  expect(await first.api("history")).toMatchObject({
    totals: { failures: 161, refusals: 2, locks: 1 },
    worst: [{ client: "2001:db8::/64", failures: 100, refusals: 2 }, { failures: 60 }, { client: device.id }],
    events: { total: 7 },
  });
  expect((await first.api("explain", { client: device.id.slice(0, 8) })).causes).toMatchObject([
    { app: "cli", count: 1 },
  ]);
  await first.api("allow", { client: "192.0.2.10" });
  await first.api("disallow", { client: "192.0.2.10" });
  await first.connect({ from: "192.0.2.11", token: TOKEN });
  await first.close();

  const second = await shieldBefore(upstream, { directory, strict: true });
  await expectListsAndLock(second);
  expect(second.events.filter(({ isNew }) => isNew)).toEqual([]);
  expect(await second.tryConnect({ from: OWNER, token: deviceToken })).toBe("DEVICE_IDENTITY_REQUIRED");
  expect([...first.logs, ...second.logs].filter(({ level }) => level === "error")).toEqual([]);
});

test.skipIf(!REDIS)("Redis: what the gateways of 0.2.0 stored opens whole, and the secret's tag is gone", async () => {
  const { now, keys } = JSON.parse(fixture("redis-0.2.0.json"));
  const server = await redisServer();
  for (const [key, { hash = {}, zset = {} }] of Object.entries(keys)) {
    for (const [field, value] of Object.entries(hash))
      await server.command(
        "HSET",
        key,
        field,
        key.endsWith("access") ? fresh(value, now) : Buffer.from(value, "base64"),
      );
    for (const [member, score] of Object.entries(zset)) await server.command("ZADD", key, score, member);
  }
  const { connect } = RedisFleet;
  const atThatTime = vi.spyOn(RedisFleet, "connect").mockImplementation(async (...args) => {
    const fleet = await connect(...args);
    fleet.client.serverTime = () => now;
    return fleet;
  });
  onTestFinished(() => atThatTime.mockRestore());

  const shield = await shieldBefore(await startUpstream(), { redis: server.url, strict: true });
  expect(await server.command("KEYS", "*:secret-*")).toEqual([]);
  expect((await shield.api("explain", { client: "2001:db8:1::/64" })).counts).toMatchObject([
    { rule: "daily", failures: 60 },
  ]);
  await expectListsAndLock(shield);
});
