import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { shieldBefore } from "../../../harness/shield.js";

const from = "203.0.113.5";
const post = (gateway, action, options) => gateway.http(`/gatewarden/api/${action}`, { method: "POST", ...options });
const withSession = (session) => ({ from, headers: { "x-gatewarden-session": session } });
const signIn = async (gateway) => withSession((await post(gateway, "sign-in", { from, bearer: TOKEN })).json.session);
const statusFor = async (gateway, caller) => (await post(gateway, "status", caller)).status;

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
});

test("a shield's status has no write buckets, restart or pairing", async () => {
  const shield = await shieldBefore(await startGateway());
  expect((await shield.cli("status")).stdout).not.toMatch(/Write|Restart/);
  expect(JSON.stringify(await shield.api("status"))).not.toMatch(/writeBuckets|restartInMs|node-pairing/);
});
