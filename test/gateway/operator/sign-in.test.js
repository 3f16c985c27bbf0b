import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { GATEWAY_AND_SHIELD, shieldBefore } from "../../../harness/shield.js";

const from = "203.0.113.5";
const post = (gateway, action, options) => gateway.http(`/gatewarden/api/${action}`, { method: "POST", ...options });
const withSession = (session) => ({ from, headers: { "x-gatewarden-session": session } });
const signIn = async (gateway) =>
  withSession((await post(gateway, "sign-in", { from, bearer: gateway.operatorToken })).json.session);
const statusFor = async (gateway, caller) => (await post(gateway, "status", caller)).status;

describe.each(GATEWAY_AND_SHIELD)("on %s", (_kind, start) => {
  test("from another machine the secret opens only the metrics, and its use is seen", async () => {
    const { gateway } = await start();
    await gateway.api("ban", { client: "198.19.2.1" });
    const thief = { from, bearer: TOKEN, body: { client: "198.19.2.1", source: "list" } };
    const actions = "status explain history unlock ban unban blocklist allow disallow sign-in open doctor front-door";
    for (const action of actions.split(" "))
      expect((await post(gateway, action, thief)).json.error.message).toContain("operator-token");
    expect((await post(gateway, "devices", thief)).status).toBe(403);
    expect((await gateway.http("/gatewarden/metrics", { from, bearer: TOKEN })).status).toBe(200);
    expect(await gateway.api("status")).toMatchObject({ bans: { total: 1 }, allowances: { total: 0 } });
    expect(gateway.events.filter(({ isNew }) => isNew)).toMatchObject([{ address: from, route: "operator" }]);
  });

  test("the operator's token works from anywhere, under a lock and after a new secret, and opens nothing else", async () => {
    const { gateway, upstream } = await start();
    const operator = { from, bearer: gateway.operatorToken };
    expect((await gateway.rpc("health", {}, operator)).status).toBe(401);
    await gateway.lock({ from });
    upstream.edit({ auth: { token: `${TOKEN}-new` } });
    gateway.standStill();
    expect(await statusFor(gateway, operator)).toBe(200);
    expect((await gateway.http("/gatewarden/metrics", operator)).status).toBe(200);
    expect((await post(gateway, "devices", operator)).status).toBe(403);
  });
});

test("with authentication off, another machine still needs the operator's token", async () => {
  const gateway = await startGateway({ config: { auth: { mode: "none" } } });
  expect([await statusFor(gateway, {}), await statusFor(gateway, { from })]).toEqual([200, 403]);
});

test("the operator's token is private, outlives a restart, serves --url, and is not taken if it is short", async () => {
  const first = await startGateway();
  const path = join(first.stateDir, "operator-token");
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await first.close();
  const second = await startGateway({ directory: first.directory });
  expect(second.operatorToken).toBe(first.operatorToken);
  expect((await second.cli("status", "--url", second.url, "--token-file", path)).code).toBe(0);
  await second.close();
  writeFileSync(path, "hunter2\n");
  const third = await startGateway({ directory: first.directory });
  expect(await statusFor(third, { from, bearer: "hunter2" })).toBe(401);
  expect(third.logs).toContainEqual(expect.objectContaining({ error: expect.stringContaining("too short") }));
});

test("a session passes its address's lock for 12 hours, cannot prolong itself, and is no guess once it has ended", async () => {
  const gateway = await startGateway();
  const session = await signIn(gateway);
  for (const action of ["sign-in", "open"]) expect((await post(gateway, action, session)).status).toBe(401);
  gateway.clock.advance(12 * 3_600_000 - 1);
  await gateway.lock({ from });
  expect((await post(gateway, "unlock", { ...session, body: { client: from } })).json.released).toBe(1);
  gateway.clock.advance(1);
  expect(tally(await times(20, () => statusFor(gateway, session)))).toEqual({ 401: 20 });
  expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
});

test("a session ends at sign-out or with the secret, but not with another edit", async () => {
  const gateway = await startGateway();
  const [first, second] = await times(2, () => signIn(gateway));
  await post(gateway, "sign-out", first);
  gateway.edit({ auth: { rateLimit: { maxAttempts: 5 } } });
  expect([await statusFor(gateway, first), await statusFor(gateway, second)]).toEqual([401, 200]);
  gateway.edit({ auth: { token: `${TOKEN}-new` } });
  expect(await statusFor(gateway, second)).toBe(401);
});

test("the link of open works once, within a minute", async () => {
  const gateway = await startGateway();
  const codes = await times(2, async () => /\/gatewarden\/#code=(.+)\n/.exec((await gateway.cli("open")).stdout)[1]);
  const spend = async (code) => (await post(gateway, "sign-in", { headers: { "x-gatewarden-code": code } })).status;
  expect([await spend(codes[0]), await spend(codes[0])]).toEqual([200, 401]);
  gateway.clock.advance(60_000);
  expect(await spend(codes[1])).toBe(401);
});

test("on a shield that trusts loopback, a tunnel has one allowance whatever it claims, which Prometheus passes", async () => {
  const shield = await shieldBefore(await startGateway(), { trustedProxies: ["127.0.0.1"], exempt: ["127.0.0.0/8"] });
  const guess = (index) => statusFor(shield, { bearer: "wrong", headers: { host: `host-${index}.example` } });
  expect(tally(await times(11, guess))).toEqual({ 401: 10, 429: 1 });

  const bearer = readFileSync(join(shield.stateDir, "metrics-token"), "utf8").trim();
  expect((await shield.http("/gatewarden/metrics", { bearer })).text).toContain("gatewarden_standing_locks 1");
  expect((await post(shield, "unlock", { bearer, body: { all: true } })).status).toBe(403);
  expect((await shield.cli("unlock", "127.0.0.1")).stdout).toContain("Lifted 1 limit");
  expect(await statusFor(shield, { bearer: TOKEN })).toBe(200);
  expect(await statusFor(shield, { bearer: TOKEN, headers: { host: "gateway.example.com" } })).toBe(403);
});

test("a shield's status has no write buckets, restart or pairing", async () => {
  const shield = await shieldBefore(await startGateway());
  expect((await shield.cli("status")).stdout).not.toMatch(/Write|Restart/);
  expect(JSON.stringify(await shield.api("status"))).not.toMatch(/writeBuckets|restartInMs|node-pairing/);
});
