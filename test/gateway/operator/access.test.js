import { appendFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { SEEDED } from "../../../harness/model.js";
import { REDIS, redisServer, startRelay } from "../../../harness/redis.js";
import { serve } from "../../../harness/serve.js";
import { shieldBefore } from "../../../harness/shield.js";
import { RangeMap } from "../../../src/guard/range-map.ts";
import { contains, formatRange } from "../../../src/identity/range.ts";

const from = "203.0.113.5";
const DAY_MS = 86_400_000;
const statusAt = async (gateway, address, path = "/healthz") => (await gateway.http(path, { from: address })).status;
const guesses = async (gateway, count) =>
  tally(await times(count, async () => (await gateway.rpc("health", {}, { from, bearer: "wrong" })).status));

describe.each([
  ["a gateway", (gateway) => gateway],
  ["a shield", (gateway) => shieldBefore(gateway)],
])("on %s", (_kind, inFrontOf) => {
  test("a ban refuses everything, closes that client's connections only, and ends on time", async () => {
    const upstream = await startGateway();
    const paired = await upstream.paired();
    const gateway = await inFrontOf(upstream);
    const banned = await gateway.connect({ ...paired, from });
    const neighbour = await gateway.connect({ ...paired, from: "203.0.114.5" });

    const change = await gateway.api("ban", { client: "203.0.113.77/24", for: "7d", reason: "a scanner" });
    expect(change).toMatchObject({ target: "203.0.113.0/24", closed: 1, saved: true });
    await banned.closed;
    expect((await neighbour.call("health")).ok).toBe(true);
    for (const path of ["/healthz", "/hooks/wake", "/gatewarden/", "//["])
      expect(await statusAt(gateway, from, path)).toBe(403);
    await expect(gateway.connect({ ...paired, from })).rejects.toMatchObject({ status: 403 });
    expect(await gateway.api("explain", { client: from })).toMatchObject({
      limited: true,
      ban: { reason: "a scanner" },
    });
    expect((await gateway.api("unlock", { client: from })).isFree).toBe(false);

    gateway.clock.advance(7 * DAY_MS - 1);
    expect(await statusAt(gateway, from)).toBe(403);
    gateway.clock.advance(1);
    expect(await statusAt(gateway, from, "/gatewarden/")).toBe(200);
  });

  test("an allowance exempts at once, a ban wins over it, and its end brings the lockout back", async () => {
    const gateway = await inFrontOf(await startGateway());
    await guesses(gateway, 10);
    await gateway.api("allow", { client: from });
    expect(await guesses(gateway, 20)).toEqual({ 401: 20 });
    expect((await gateway.api("explain", { client: from })).limited).toBe(false);
    await gateway.api("ban", { client: from });
    expect(await guesses(gateway, 1)).toEqual({ 403: 1 });
    await gateway.api("unban", { client: from });
    await gateway.api("disallow", { client: from });
    expect(await guesses(gateway, 1)).toEqual({ 429: 1 });
  });
});

test.each([
  ["198.51.100.0/24", "your own address, 198.51.100.7"],
  ["10.0.0.0/7", "the trusted proxy 10.0.0.0/24"],
  ["10.0.0.9", "the trusted proxy"],
  ["127.0.0.2", "this machine"],
  ["::/0", "this machine"],
  ["example.com", "not an address"],
])("a ban on %s is refused", async (client, why) => {
  const gateway = await startGateway({ config: { gateway: { trustedProxies: ["127.0.0.1", "10.0.0.0/24"] } } });
  const body = { client: [from, client] };
  const { json } = await gateway.http("/gatewarden/api/ban", { from: "198.51.100.7", bearer: TOKEN, body });
  expect(json.error.message).toContain(why);
  expect((await gateway.api("status")).bans.total).toBe(0);
});

test("the commands ask before a wide allowance, and say what a wider ban still covers", async () => {
  const gateway = await startGateway();
  expect(await gateway.cli("allow", "198.51.100.7/2")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/192\.0\.0\.0\/2 is 1,073,741,824 addresses.*--yes/),
  });
  expect((await gateway.cli("allow", "10.0.0.0/8", "--yes", "--reason", "office\u001b[2J")).stdout).toBe(
    "Allowed 10.0.0.0/8 for good.\n",
  );
  expect((await gateway.cli("ban", "198.51.100.7/2")).stderr).toContain("would be refused");
  await gateway.cli("ban", "203.0.113.0/24", "2001:db8::/64", "192.0.2.1");
  expect((await gateway.cli("ban", "2001:db8::/64", "--for", "1h")).stdout).toContain("already has a longer one");
  expect((await gateway.cli("unban", "192.0.2.9", "192.0.2.1")).stdout).toBe("Unbanned 192.0.2.1.\n");
  expect((await gateway.cli("unlock", "203.0.113.0/25")).code).toBe(1);
  expect((await gateway.cli("unban", from)).stdout).toContain("still banned as 203.0.113.0/24");
  expect((await gateway.cli("ban", from, "--for", "7 days")).stderr).toContain("such as 30m, 12h or 7d");
  expect((await gateway.cli("status")).stdout).toMatch(/Bans \(2\).*10\.0\.0\.0\/8 +for good +office\\u001b/s);
});

test("status finds locks and bans by part of an address, or by a range", async () => {
  const gateway = await startGateway();
  for (const address of [from, "198.51.100.7"]) await gateway.lock({ from: address });
  await times(20, (host) => gateway.tryConnect({ from: `2001:db8::${host + 1}`, token: "wrong" }));
  await gateway.api("ban", { client: ["192.0.2.0/24", "203.0.113.9"] });
  const found = async (search) => {
    const { locks, bans } = await gateway.api("status", { search });
    return [...locks.entries.map(({ key }) => key), ...bans.entries.map(({ target }) => target)];
  };
  expect(await found("0.113.")).toEqual([from, "203.0.113.9"]);
  expect(await found("198.51.0.0/16")).toEqual(["198.51.100.7"]);
  expect(await found("192.0.2.200")).toEqual(["192.0.2.0/24"]);
  expect(await found("2001:DB8::99")).toEqual(["2001:db8::/64"]);
});

test("bans and allowances survive a kill and a torn line, in a private file", async () => {
  const first = await serve();
  const path = join(first.stateDir, "access.jsonl");
  await first.api("ban", { client: [from, "192.0.2.1"] });
  await first.api("unban", { client: "192.0.2.1" });
  appendFileSync(path, '\n{"id":"ban 192.0');
  await first.api("allow", { client: "198.51.100.7" });
  await first.stop();

  const second = await serve([], { directory: first.directory });
  expect(await second.api("status")).toMatchObject({
    bans: { entries: [{ target: from }] },
    allowances: { entries: [{ target: "198.51.100.7" }] },
  });
  expect(await statusAt(second, from)).toBe(403);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await second.stop();

  writeFileSync(path, readFileSync(path, "utf8").replace('"version":1', '"version":2'));
  expect((await second.cli("serve", "--port", "0")).stderr).toContain("needs a newer gatewarden");
});

test("the file does not grow with changes to one entry", async () => {
  const gateway = await startGateway();
  await times(3, () => gateway.api("ban", { client: Array(2000).fill(from) }));
  await times(1100, () => gateway.api("ban", { client: from }));
  expect(readFileSync(join(gateway.stateDir, "access.jsonl"), "utf8").split("\n").length).toBeLessThan(1010);
});

test.skipIf(!REDIS)("Redis: a fleet shares them, through an outage and a flush", async () => {
  const server = await redisServer();
  const relay = await startRelay(server.port);
  const here = await startGateway({ redis: server.url });
  await here.api("ban", { client: ["192.0.2.1", "192.0.2.2"] });
  relay.isCut = true;
  const away = await startGateway({ redis: `redis://127.0.0.1:${relay.port}` });
  expect((await away.api("ban", { client: "192.0.2.3" })).everywhere).toBe(false);
  await here.api("unban", { client: "192.0.2.2" });
  relay.isCut = false;
  const bansAt = async (gateway) => (await gateway.api("status")).bans.entries.map(({ target }) => target).sort();
  for (const gateway of [here, away]) await expect.poll(() => bansAt(gateway)).toEqual(["192.0.2.1", "192.0.2.3"]);

  const connected = await away.connect({ from, token: TOKEN });
  await here.api("ban", { client: from });
  await connected.closed;
  await server.command("FLUSHALL");
  const newcomer = await startGateway({ redis: server.url });
  await expect.poll(() => bansAt(newcomer)).toEqual(["192.0.2.1", "192.0.2.3", from]);
});

test("the map of ranges holds to a plain list", () => {
  const word = fc.constantFrom(0, 1, -1, 0x10000, 0x7f000001, -0x35ff8efb, 0x20010db8);
  const address = fc.oneof(
    fc.record({ w0: fc.constant(0), w1: fc.constant(0), w2: fc.constant(0xffff), w3: word }),
    fc.record({ w0: word, w1: word, w2: word, w3: word }),
  );
  const step = fc.record({ base: address, bits: fc.nat(128), adds: fc.boolean(), asked: address });
  const property = fc.property(fc.array(step, { minLength: 50 }), (steps) => {
    const map = new RangeMap();
    const plain = new Map();
    for (const { adds, asked, ...range } of steps) {
      const label = formatRange(range);
      const removed = adds ? undefined : ([...plain.values()][range.bits % (plain.size || 1)] ?? range);
      if (removed) map.delete(removed);
      else map.set(range, label);
      if (removed) plain.delete(formatRange(removed));
      else plain.set(label, range);
      const covering = [...plain].filter(([, each]) => contains(each, asked)).map(([name]) => name);
      expect(covering.length > 0 ? covering : [undefined]).toContain(map.find(asked, () => true));
      expect(map.size).toBe(plain.size);
    }
  });
  fc.assert(property, { ...SEEDED, numRuns: 200 });
});
