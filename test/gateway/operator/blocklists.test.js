import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startGateway } from "../../../harness/gateway.js";
import { REDIS, redisServer } from "../../../harness/redis.js";
import { readBlocklist } from "../../../src/cli/blocklist.ts";

const BOTH = ["198.19.2.1", "203.0.113.0/24"];
const statusAt = async (gateway, from) => (await gateway.http("/healthz", { from })).status;
const bansOf = async (gateway) => (await gateway.api("status")).bans.entries.map(({ target }) => target).sort();

function load(gateway, content, ...flags) {
  const path = join(gateway.directory, "my list.txt");
  writeFileSync(path, content);
  return gateway.cli("ban", "--from", path, ...flags);
}

test.each([
  ["comments", "# made at 12:30 by 198.51.100.1\n\n198.19.2.1 # ssh\n; note\n203.0.113.0/24 ; SBL1\n// end"],
  ["scores", "198.19.2.1\t9\n203.0.113.0/24\t3\n"],
  ["quotes and a heading", '"ip","seen"\r\n"198.19.2.1","2027-01-01 10:00:00"\r\n"203.0.113.0/24","x"\r\n'],
  ["a score before the address", "9 198.19.2.1\n3,203.0.113.0/24"],
  ["JSON lines", '{"cidr":"198.19.2.1","id":"A"}\n{"cidr":"203.0.113.0\\/24"}\n{"type":"metadata","size":2}'],
  ["one JSON value", JSON.stringify({ meta: { at: "now" }, data: BOTH.map((ip) => ({ ip, score: 100 })) })],
  ["spans", "198.19.2.1\n203.0.113.0\t203.0.113.255\t24\n"],
  ["quoted spans", '"198.19.2.1","198.19.2.1"\n"203.0.113.0","203.0.113.255"'],
  ["named spans", "Some Corp:198.19.2.1-198.19.2.1\nOther Corp:203.0.113.0-203.0.113.255"],
  ["a second address as a remark", "198.19.2.1,198.51.100.1\n[Jan 4] 203.0.113.0/24 -> 198.51.100.1"],
  ["masks", "198.19.2.1 255.255.255.255\n203.0.113.0 255.255.255.0"],
  ["everything on one line", "198.19.2.1, 203.0.113.0/24"],
  ["its publisher's address", JSON.stringify({ updatedBy: "198.51.100.1", ips: BOTH })],
  ["a proxy's rules", "deny 198.19.2.1;\ndeny 203.0.113.0/24;\n"],
])("a list with %s is read", (_kind, text) =>
  expect(
    readBlocklist(text, "list")
      .filter((entry) => /^\d/.test(entry))
      .map((entry) => entry.replace("/32", "")),
  ).toEqual(BOTH),
);

test("what cannot be banned is skipped and named, and the rest is loaded", async () => {
  const gateway = await startGateway({ config: { gateway: { trustedProxies: ["127.0.0.1", "198.51.100.9"] } } });
  const unusable = ["127.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "224.0.0.0/3", "198.51.100.0/24", "example.com"];
  const latin1 = Buffer.from(`# \xa9 somebody\r\n${[...BOTH, ...unusable].join("\r\n")}`, "latin1");
  const { code, stdout } = await load(gateway, Buffer.concat([Buffer.from("\ufeff"), latin1]));
  expect(code).toBe(0);
  expect(stdout).toMatch(/^my_list.txt now bans 2 entries for good: 2 added and 0 lifted.\nSkipped 6 entries:/);
  expect(stdout).toMatch(/this machine.*private or tailnet.*reserved.*trusted proxy.*example\.com: it is no address/s);
  expect(await bansOf(gateway)).toEqual(BOTH);
});

test("a range that was cut short, and a span that is no CIDR range, are skipped", async () => {
  const gateway = await startGateway();
  const { stdout } = await load(
    gateway,
    [...BOTH, "198.19.2.3-198.19.2.9", "2001:db8::1-2001:db8::ff", "2a0b:4340::/3"].join("\n"),
  );
  expect(stdout).toMatch(/Skipped 3 entries.*2a0b:4340::\/3: it looks cut short/s);
  expect(await bansOf(gateway)).toEqual(BOTH);
});

test("a list replaces itself whole, and leaves other bans and allowed addresses alone", async () => {
  const gateway = await startGateway();
  await gateway.api("ban", { client: "198.19.2.1" });
  await gateway.api("allow", { client: "203.0.113.5" });
  await load(gateway, [...BOTH, "198.19.2.2"].join("\n"));
  expect([await statusAt(gateway, "203.0.113.5"), await statusAt(gateway, "203.0.113.6")]).toEqual([200, 403]);
  expect((await load(gateway, "198.19.2.3\n198.19.2.2")).stdout).toContain("1 added and 2 lifted");
  expect(await bansOf(gateway)).toEqual(["198.19.2.1", "198.19.2.2", "198.19.2.3"]);
  await gateway.cli("unban", "198.19.2.3", "--source", "my_list.txt");
  await gateway.close();
  expect(await bansOf(await startGateway({ directory: gateway.directory }))).toEqual(["198.19.2.1", "198.19.2.2"]);
});

test.each([
  ["empty", ""],
  ["only comments", "# the list is being rebuilt\n"],
  ["an error page", "<html>\n<h1>Too many requests</h1>\n<p>Your address is 198.51.100.1</p>\n</html>"],
  ["JSON that is cut short", '{"data":[{"ip":"198.19.2.7"},{"ip":"198.19.2.8"},{"i'],
  ["JSON on several lines that is cut short", '[\n"198.19.2.7",\n"198.19.2.8",\n"198.19.2.1'],
  ["an error in JSON", '{"error":"rate limited","ip":"198.51.100.1"}'],
  ["an error in words", "Rate limit exceeded for your IP 198.51.100.1\n"],
  ["only private ranges", "10.0.0.0/8\n"],
  ["UTF-16", Buffer.from("\ufeff198.19.2.7\n", "utf16le")],
])("a list that is %s changes nothing", async (_kind, content) => {
  const gateway = await startGateway();
  await load(gateway, BOTH.join("\n"));
  expect(await load(gateway, content)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no address|cut short/),
  });
  expect(await bansOf(gateway)).toEqual(BOTH);
});

test("a pipe needs a name, and a missing file is named", async () => {
  const gateway = await startGateway();
  expect((await gateway.cli("ban", "--from", "/dev/stdin")).stderr).toContain("--source");
  expect((await gateway.cli("ban", "--from", "no-such.txt")).stderr).toContain("no-such.txt");
  expect((await gateway.cli("ban", "198.19.2.1", "--from", "list.txt")).stderr).toContain("either clients or --from");
});

test.skipIf(!REDIS)(
  "Redis: a fleet takes a long list and its replacement, and a later ban fetches only itself",
  async () => {
    const server = await redisServer();
    const [here, there] = [await startGateway({ redis: server.url }), await startGateway({ redis: server.url })];
    const lines = Array.from({ length: 120_000 }, (_, n) => `11.${n >> 16}.${(n >> 8) & 255}.${n & 255}\t${n % 9}`);
    expect((await load(here, lines.join("\n"))).stdout).toContain("120,000 added");
    await expect.poll(() => statusAt(there, "11.1.212.191"), { timeout: 10_000 }).toBe(403);

    await server.command("CONFIG", "RESETSTAT");
    await here.api("ban", { client: "198.19.2.9" });
    await expect.poll(() => statusAt(there, "198.19.2.9")).toBe(403);
    expect(Number(/total_net_output_bytes:(\d+)/.exec(await server.command("INFO", "stats"))[1])).toBeLessThan(20_000);

    await load(here, "198.19.2.1");
    await expect.poll(() => bansOf(there)).toEqual(["198.19.2.1", "198.19.2.9"]);
  },
);
