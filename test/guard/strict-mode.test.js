import { expect, test } from "vitest";
import { TOKEN, tally, times } from "../../harness/clients.js";
import { bareContext } from "../../harness/context.js";
import { startGateway } from "../../harness/gateway.js";
import { connectsTo, webhooksTo } from "../../harness/timeline.js";
import { clientFromKey } from "../../src/identity/client.ts";

const from = "203.0.113.5";
const DAY_MS = 86_400_000;

const statusOf = async (gateway, address, bearer) =>
  (await gateway.rpc("health", {}, { from: address, bearer })).status;

/** 100 guesses at six a minute, which the ordinary limit never stops. */
async function guessSlowly(gateway) {
  for (let index = 0; index < 100; index++) {
    gateway.clock.advance(10_000);
    expect(await statusOf(gateway, from, `wrong-${index}`)).toBe(401);
  }
}

test("100 slow guesses lock an address for a day", async () => {
  const gateway = await startGateway({ strict: true });
  await guessSlowly(gateway);
  await connectsTo(gateway).expectLocked({ from }, { retryAfterMs: DAY_MS });
});

test("1,000 from everyone lock the secret for newcomers only", async () => {
  const gateway = await startGateway({ strict: true });
  const { expectLocked, expectOpen } = connectsTo(gateway);
  const newcomer = { from: "192.0.2.1" };
  const paired = await gateway.paired();
  const regular = { from };
  await gateway.connect({ ...regular, token: TOKEN });

  const statuses = await times(1001, (index) => statusOf(gateway, `198.51.${index >> 8}.${index & 255}`, "wrong"));
  expect(tally(statuses)).toEqual({ 401: 1000, 429: 1 });
  await expectLocked(newcomer);
  await expectOpen(regular);
  await expectOpen({ ...newcomer, ...paired, token: undefined });
  await expectOpen({});

  expect(await gateway.api("unlock", { client: "192.0.2.0/24" })).toMatchObject({
    released: 0,
    everyoneStillLocked: true,
  });
  expect((await gateway.api("unlock", { client: newcomer.from })).released).toBe(1);
  await expectOpen(newcomer);
  expect(gateway.events.at(-1)).toMatchObject({ type: "login", address: newcomer.from, isNew: true });
  await expectLocked({ from: "192.0.2.2" });
});

test("one stale secret counts once, but not from a page or a webhook sender", async () => {
  const gateway = await startGateway({ strict: true });
  const connects = connectsTo(gateway);
  const webhooks = webhooksTo(gateway);
  const overTheDailyLimit = 150;
  await connects.fail({ from, token: "stale" }, { times: overTheDailyLimit });
  await connects.fail({ from }, { times: 10 - 1 });
  await connects.expectLocked({ from });

  await connects.fail({ origin: "http://localhost", token: "stale" }, { times: 10 });
  await connects.expectLocked({ origin: "http://localhost" });
  await webhooks.fail({ bearer: "stale" }, { times: 20 });
  await webhooks.expectLocked({});
});

test("observing reports what it would refuse, and leaves the ordinary limit as it is", async () => {
  const gateway = await startGateway({ observe: true });
  const { fail, expectLocked, expectOpen } = connectsTo(gateway);
  await guessSlowly(gateway);
  await expectOpen({ from });
  expect(gateway.events.filter(({ observed }) => observed)).toMatchObject([
    { type: "lock", rule: "daily", observed: true },
    { type: "refusal", rule: "daily", observed: true },
  ]);
  expect(gateway.logs.map(({ msg }) => msg)).not.toContain("AUTH_RATE_LIMITED");

  await fail({ from, token: "stale" }, { times: 10 });
  await expectLocked({ from });
});

test("an IPv6 /64 is one guesser: it gets 100 guesses a day, and cannot start the lock on everyone", async () => {
  const gateway = await startGateway({ strict: true });
  const statuses = await times(1100, (index) => {
    if (index % 19 === 0) gateway.clock.advance(61_000);
    return statusOf(gateway, `2001:db8::${(index + 1).toString(16)}`, `wrong-${index}`);
  });
  expect(tally(statuses)).toEqual({ 401: 100, 429: 1000 });
  expect((await gateway.api("status")).locks.entries).toMatchObject([{ rule: "daily", key: "2001:db8::/64" }]);
  await connectsTo(gateway).expectOpen({ from: "2001:db8:1::1" });
  expect((await gateway.api("unlock", { client: "2001:db8::/120" })).released).toBe(1);
  await connectsTo(gateway).expectOpen({ from: "2001:db8::1" });
});

test("the last 100,000 addresses that have used the secret are known", () => {
  const { guard, logins } = bareContext({ strict: "enforce", auth: { secret: TOKEN } });
  const clients = Array.from({ length: 100_001 }, (_, n) =>
    clientFromKey(`11.${n >> 16}.${(n >> 8) & 255}.${n & 255}`),
  );
  for (const client of clients) {
    guard.attempt({ scope: "shared-secret", client, route: "rpc" }, () => true);
    logins.noteSecret({ client, route: "rpc" }, TOKEN);
  }
  expect(logins.knownNetworks).toHaveLength(100_000);
  expect(logins.hasUsedSecret(clients[1])).toBe(true);
});
