import { appendFileSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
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
import { contains } from "../../../src/identity/range.ts";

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

    const change = await gateway.api("ban", {
      client: "203.0.113.77/24",
      for: "7d",
      reason: "a scanner",
      confirm: true,
    });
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

  test("an allowance exempts at once, an equal ban wins over it, and its end brings the lockout back", async () => {
    const gateway = await inFrontOf(await startGateway());
    await guesses(gateway, 10);
    await gateway.api("allow", { client: from });
    expect(await guesses(gateway, 20)).toEqual({ 401: 20 });
    expect((await gateway.api("explain", { client: from })).limited).toBe(false);
    await gateway.api("ban", { client: from, confirm: true });
    expect(await guesses(gateway, 1)).toEqual({ 403: 1 });
    await gateway.api("unban", { client: from });
    await gateway.api("disallow", { client: from });
    expect(await guesses(gateway, 1)).toEqual({ 429: 1 });
  });

  test("the failures of an allowed client are in the history, and lock nothing", async () => {
    const gateway = await inFrontOf(await startGateway());
    await gateway.api("allow", { client: from });
    expect(await guesses(gateway, 30)).toEqual({ 401: 30 });
    expect((await gateway.api("history", { client: from })).totals).toEqual({ failures: 30, refusals: 0, locks: 0 });
  });

  test("an allowance covers the gateway's own pages and those listed by name, but no other site's", async () => {
    const listed = "https://ui.example";
    const upstream = await startGateway({ config: { gateway: { controlUi: { allowedOrigins: [listed, "*"] } } } });
    const gateway = await inFrontOf(upstream);
    await gateway.api("allow", { client: from });
    const lastAnswerTo = async (origin) => {
      const page = { from, origin, headers: { host: "claw.example" }, bearer: "wrong" };
      return (await times(11, () => gateway.rpc("health", {}, page))).at(-1).status;
    };
    expect([await lastAnswerTo("https://claw.example"), await lastAnswerTo(listed)]).toEqual([401, 401]);
    expect(await lastAnswerTo("https://other.example")).toBe(429);
    expect(await lastAnswerTo(listed)).toBe(401);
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
  const { json } = await gateway.http("/gatewarden/api/ban", {
    from: "198.51.100.7",
    bearer: gateway.operatorToken,
    body,
  });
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
  await gateway.cli("ban", "203.0.113.0/24", "2001:db8::/64", "198.19.2.1");
  expect((await gateway.cli("ban", "2001:db8::/64", "--for", "1h")).stdout).toContain("already has a longer one");
  expect((await gateway.cli("unban", "198.19.2.9", "198.19.2.1")).stdout).toBe("Unbanned 198.19.2.1.\n");
  expect((await gateway.cli("unlock", "203.0.113.0/25")).code).toBe(1);
  expect((await gateway.cli("unban", from)).stdout).toContain("still banned as 203.0.113.0/24");
  expect((await gateway.cli("ban", from, "--for", "7 days")).stderr).toContain("such as 30m, 12h or 7d");
  expect((await gateway.cli("status")).stdout).toMatch(/Bans \(2\).*10\.0\.0\.0\/8 +for good +by hand +office\\u001b/s);
});

test.each([
  ["203.0.113.0/24", from, undefined, 200],
  [from, "203.0.113.0/24", undefined, 403],
  ["203.0.113.0/24", "203.0.113.0/24", undefined, 403],
  [from, "203.0.113.0/24", "fail2ban", 200],
])("a ban on %s against an allowance on %s, from the source %s, gives %i", async (ban, allowance, source, status) => {
  const gateway = await startGateway();
  await gateway.api("allow", { client: allowance });
  await gateway.api("ban", { client: ban, source, confirm: source === undefined });
  expect(await statusAt(gateway, from)).toBe(status);
  expect((await gateway.api("explain", { client: from })).limited).toBe(status === 403);
  await gateway.api("disallow", { client: allowance });
  expect(await statusAt(gateway, from)).toBe(403);
});

test("a ban by hand on an allowed, exempt or known address must be confirmed, and one from a source need not", async () => {
  const gateway = await startGateway({ exempt: ["198.19.2.200"] });
  await gateway.api("allow", { client: "198.19.2.1" });
  await gateway.connect({ from, token: TOKEN });
  await gateway.connect({ ...(await gateway.paired()), from: "2001:db8::7" });
  for (const client of ["198.19.2.0/25", "198.19.2.200", "203.0.113.0/24", "2001:db8::/48"]) {
    expect((await gateway.api("ban", { client })).error.type).toBe("confirmation_required");
    expect((await gateway.api("ban", { client, source: "feed" })).changed).toBe(1);
  }
  expect((await gateway.cli("ban", from)).stderr).toMatch(/the secret or a paired device has been used.*--yes/);
  expect([await statusAt(gateway, "198.19.2.1"), await statusAt(gateway, "198.19.2.200")]).toEqual([200, 200]);
});

test("lifting one source's ban leaves another's, and says how to lift that", async () => {
  const gateway = await startGateway();
  await gateway.cli("ban", from, "--reason", "by me");
  await gateway.cli("ban", from, "198.19.2.1", "--source", "fail2ban", "--for", "1h");
  await gateway.cli("unban", from, "--source", "fail2ban");
  expect(await statusAt(gateway, from)).toBe(403);
  expect((await gateway.cli("unban", "198.19.2.1")).stdout).toMatch(
    /no ban by hand on exactly 198\.19\.2\.1.*gatewarden unban 198\.19\.2\.1 --source fail2ban/s,
  );
  await gateway.cli("unban", "--source", "fail2ban");
  expect((await gateway.api("status")).bans.entries).toMatchObject([{ target: from, source: null, reason: "by me" }]);
  expect((await gateway.cli("unban")).stderr).toContain("takes clients, or --source");
});

test("unban and explain of a range name the bans inside it, and a longer ban keeps its reason", async () => {
  const gateway = await startGateway();
  await gateway.api("ban", { client: from, for: "1h", reason: "a scanner" });
  await gateway.api("ban", { client: from, for: "9999999999w" });
  for (const command of ["unban", "explain"])
    expect((await gateway.cli(command, "203.0.0.0/16")).stdout).toContain(
      `1 ban inside it stands:\n  ${from} for good (a scanner)`,
    );
});

test("bans that have ended take no room", async () => {
  const gateway = await startGateway();
  const feed = (first) => Array.from({ length: 130_000 }, (_, n) => `${first}.${n >> 16}.${(n >> 8) & 255}.${n & 255}`);
  const load = (first) => gateway.api("blocklist", { client: feed(first), source: `feed${first}`, for: "1h" });
  expect((await load(11)).changed).toBe(130_000);
  expect((await load(12)).error.message).toContain("at most 250000");
  gateway.clock.advance(3_600_000);
  expect((await load(12)).changed).toBe(130_000);
});

test("bans that have ended leave the file, though it was old at the start", async () => {
  const first = await startGateway();
  await first.api("ban", { client: from });
  await first.close();
  const path = join(first.stateDir, "access.jsonl");
  utimesSync(path, ...Array(2).fill(new Date(Date.now() - 20 * DAY_MS)));
  const second = await startGateway({ directory: first.directory });
  const client = Array.from({ length: 10_000 }, (_, n) => `11.0.${n >> 8}.${n & 255}`);
  await times(
    20,
    (feed) => second.clock.advance(1000) ?? second.api("blocklist", { client, source: `feed${feed}`, for: "1s" }),
  );
  expect(statSync(path).size).toBeLessThan(1_000_000);
});

test.each([
  ["zeroed", (bytes) => Buffer.alloc(bytes.length)],
  ["emptied", () => ""],
  ["halved", (bytes) => bytes.subarray(0, bytes.length / 2)],
  ["cut at a line's end", (bytes) => bytes.subarray(0, bytes.lastIndexOf("\n"))],
])("a file of bans that has been %s is kept aside, logged, and fails doctor", async (_how, damage) => {
  const first = await startGateway();
  await times(10, (host) => first.api("ban", { client: `198.19.2.${host}` }));
  await first.close();
  const path = join(first.stateDir, "access.jsonl");
  const damaged = Buffer.from(damage(readFileSync(path)));
  writeFileSync(path, damaged);
  const second = await startGateway({ directory: first.directory });
  const { copy } = second.logs.find(({ level, msg }) => level === "error" && msg.includes("damaged"));
  expect(readFileSync(copy)).toEqual(damaged);
  expect(await second.cli("doctor")).toMatchObject({ code: 1, stdout: expect.stringContaining(copy) });
});

test("status finds locks and bans by part of an address, or by a range", async () => {
  const gateway = await startGateway();
  for (const address of [from, "198.51.100.7"]) await gateway.lock({ from: address });
  await times(20, (host) => gateway.tryConnect({ from: `2001:db8::${host + 1}`, token: "wrong" }));
  await gateway.api("ban", { client: ["198.19.2.0/24", "203.0.113.9"] });
  const found = async (search) => {
    const { locks, bans } = await gateway.api("status", { search });
    return [...locks.entries.map(({ key }) => key), ...bans.entries.map(({ target }) => target)];
  };
  expect(await found("0.113.")).toEqual([from, "203.0.113.9"]);
  expect(await found("198.51.0.0/16")).toEqual(["198.51.100.7"]);
  expect(await found("198.19.2.200")).toEqual(["198.19.2.0/24"]);
  expect(await found("2001:DB8::99")).toEqual(["2001:db8::/64"]);
});

test("bans and allowances survive a kill and a torn line, in a private file", async () => {
  const first = await serve();
  const path = join(first.stateDir, "access.jsonl");
  await first.api("ban", { client: [from, "198.19.2.1"] });
  await first.api("unban", { client: "198.19.2.1" });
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

  writeFileSync(path, readFileSync(path, "utf8").replace('"version":2', '"version":3'));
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
  await here.api("ban", { client: ["198.19.2.1", "198.19.2.2"] });
  relay.isCut = true;
  const away = await startGateway({ redis: `redis://127.0.0.1:${relay.port}` });
  expect((await away.api("ban", { client: "198.19.2.3" })).everywhere).toBe(false);
  await here.api("unban", { client: "198.19.2.2" });
  relay.isCut = false;
  const bansAt = async (gateway) => (await gateway.api("status")).bans.entries.map(({ target }) => target).sort();
  for (const gateway of [here, away]) await expect.poll(() => bansAt(gateway)).toEqual(["198.19.2.1", "198.19.2.3"]);

  const connected = await away.connect({ from, token: TOKEN });
  await here.api("ban", { client: from, confirm: true });
  await connected.closed;
  await server.command("FLUSHALL");
  const newcomer = await startGateway({ redis: server.url });
  await expect.poll(() => bansAt(newcomer)).toEqual(["198.19.2.1", "198.19.2.3", from]);
});

test("the map of ranges holds to a plain list", () => {
  const word = fc.constantFrom(0, 1, -1, 0x10000, 0x7f000001, -0x35ff8efb, 0x20010db8);
  const address = fc.oneof(
    fc.record({ w0: fc.constant(0), w1: fc.constant(0), w2: fc.constant(0xffff), w3: word }),
    fc.record({ w0: word, w1: word, w2: word, w3: word }),
  );
  const step = fc.record({ base: address, bits: fc.nat(128), stands: fc.boolean(), asked: address });
  const property = fc.property(fc.array(step, { minLength: 50 }), (steps) => {
    const map = new RangeMap();
    steps.forEach(({ asked, ...range }, index) => {
      map.add(range, range.stands);
      const plain = steps.slice(0, index + 1).filter((each) => each.stands && contains(each, asked));
      expect(map.narrowest(asked, (stands) => stands)?.bits ?? -1).toBe(Math.max(-1, ...plain.map(({ bits }) => bits)));
    });
  });
  fc.assert(property, { ...SEEDED, numRuns: 200 });
});
