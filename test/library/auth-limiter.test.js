import { describe, expect, test } from "vitest";
import { atOnce, tally } from "../../harness/clients.js";
import { ManualClock, settle } from "../../harness/clock.js";
import { holdsToLockoutModel } from "../../harness/model.js";
import { createAuthLimiter } from "../../src/index.ts";

const IP = "203.0.113.5";

function setUp(options, start) {
  const clock = new ManualClock(start);
  const limiter = createAuthLimiter({ clock, ...options });
  const fail = (client, count = 1, scope) => Array.from({ length: count }, () => limiter.recordFailure(client, scope));
  return { clock, limiter, fail };
}

test("it holds to the model", () =>
  holdsToLockoutModel((options, clock) => [createAuthLimiter({ ...options, clock })], 200));

test.each([0, 2 ** 31 - 100_000, 60 * 86_400_000])(
  "the tenth failure locks for exactly five minutes, at an uptime of %i ms",
  (start) => {
    const { clock, limiter, fail } = setUp({}, start);
    fail(IP, 9);
    expect(limiter.check(IP)).toEqual({ allowed: true, remaining: 1 });
    fail(IP);
    expect(limiter.check(IP)).toEqual({ allowed: false, reason: "locked", retryAfterMs: 300_000 });
    clock.advance(299_999);
    fail(IP, 50);
    expect(limiter.check(IP).retryAfterMs).toBe(1);
    clock.advance(1);
    expect(limiter.check(IP)).toEqual({ allowed: true, remaining: 10 });
  },
);

test("a failure counts for exactly one minute", () => {
  const { clock, limiter, fail } = setUp();
  fail(IP, 4);
  clock.advance(59_999);
  fail(IP);
  expect(limiter.check(IP).remaining).toBe(5);
  clock.advance(1);
  expect(limiter.check(IP).remaining).toBe(9);
});

test("every spelling of an address is one client", () => {
  const { limiter, fail } = setUp();
  for (const spelling of [
    IP,
    `${IP}:4711`,
    `::ffff:${IP}`,
    "::FFFF:cb00:7105",
    "[::ffff:cb00:7105]:80",
    "64:ff9b::cb00:7105",
  ])
    fail(spelling);
  for (const spelling of ["2001:db8::1", "2001:0DB8:0:0:0:0:0:0001", "[2001:db8::1]:443", "2001:db8::1%eth0"])
    fail(spelling);
  expect([limiter.check(IP).remaining, limiter.check("2001:db8::1").remaining]).toEqual([4, 6]);
});

test("loopback is a client like any other", () => {
  const { limiter, fail } = setUp();
  fail("127.0.0.1", 10);
  expect(limiter.check("127.0.0.1").allowed).toBe(false);
});

test.each([
  ["127.0.0.1", true],
  ["127.9.9.9", true],
  ["::1", true],
  ["::ffff:127.0.0.1", true],
  ["64:ff9b::7f00:1", false],
  ["10.0.0.1", false],
  ["127.1", false],
  ["localhost", false],
  ["browser-origin:http://localhost", false],
])("with exemptLoopback, %s is exempt: %s", (client, isExempt) => {
  const { limiter, fail } = setUp({ exemptLoopback: true });
  fail(client, 10);
  expect(limiter.check(client).allowed).toBe(isExempt);
});

test("webhook senders that are known by name count apart", () => {
  const { limiter, fail } = setUp();
  fail("one sender", 20, "webhook");
  expect(limiter.check("one sender", "webhook").allowed).toBe(false);
  expect(limiter.check("another", "webhook")).toEqual({ allowed: true, remaining: 20 });
});

test("twenty members lock their /64; one member, or a machine-made secret, does not", () => {
  const { limiter, fail } = setUp();
  fail("2001:db8::1", 10);
  for (let host = 2; host < 20; host++) fail(`2001:db8::${host}`);
  for (let host = 1; host < 40; host++) fail(`2001:db8::${host}`, 1, "device-token");
  expect([limiter.check("2001:db8::ffff").allowed, limiter.check("2001:db8::ffff", "device-token").allowed]).toEqual([
    true,
    true,
  ]);
  fail("2001:db8::20");
  expect([limiter.check("2001:db8::ffff").retryAfterMs, limiter.check("2001:db8:0:1::1").allowed]).toEqual([
    300_000,
    true,
  ]);
});

describe("a full table", () => {
  test("forgets the stalest count, keeps its locks, and refuses no newcomer", () => {
    const { limiter, fail } = setUp({ maxKeys: 3 });
    fail(IP, 10);
    for (const host of [1, 2, 3, 1, 4]) fail(`198.51.100.${host}`);
    expect([1, 2, 3, 4, 5].map((host) => limiter.check(`198.51.100.${host}`).remaining)).toEqual([8, 10, 9, 9, 10]);
    expect(limiter.check(IP).allowed).toBe(false);
  });

  test("of locks releases the oldest, in that scope only", () => {
    const { limiter, fail } = setUp({ maxKeys: 2 });
    fail(IP, 10, "device-token");
    for (const host of [1, 2, 3]) fail(`198.51.100.${host}`, 10);
    expect([1, 2, 3].map((host) => limiter.check(`198.51.100.${host}`).allowed)).toEqual([true, false, false]);
    expect(limiter.check(IP, "device-token").allowed).toBe(false);
  });
});

test("its timer stops once its tables are empty", () => {
  const { clock, fail } = setUp();
  fail(IP, 10);
  clock.advance(299_000);
  expect(clock.pending).toBe(1);
  clock.advance(10_000);
  expect(clock.pending).toBe(0);
});

describe("attempt", () => {
  const slowly = (answer, onCall) => async () => {
    onCall?.();
    await settle();
    return answer;
  };
  const reasons = (outcomes) => tally(outcomes.map(({ reason }) => reason ?? "allowed"));

  test("compares 10 of 200 wrong credentials sent at once", async () => {
    const { limiter } = setUp();
    let compared = 0;
    expect(
      reasons(
        await atOnce(200, () =>
          limiter.attempt(
            IP,
            slowly(false, () => compared++),
          ),
        ),
      ),
    ).toEqual({ wrong: 10, locked: 190 });
    expect(compared).toBe(10);
  });

  test("compares 20 of 200 from the hosts of one network", async () => {
    const { limiter } = setUp();
    expect(reasons(await atOnce(200, (host) => limiter.attempt(`2001:db8::${host + 1}`, slowly(false))))).toEqual({
      wrong: 20,
      locked: 180,
    });
  });

  test("lets 256 wait behind the 10 slots, and turns the rest away uncounted", async () => {
    const { limiter } = setUp();
    expect(reasons(await atOnce(300, () => limiter.attempt(IP, slowly(true))))).toEqual({ allowed: 266, busy: 34 });
    expect(limiter.check(IP).remaining).toBe(10);
  });

  test("gives the slot back, uncounted, when the verifier throws or answers with an object", async () => {
    const { limiter } = setUp({ maxAttempts: 1 });
    await expect(limiter.attempt(IP, () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    await expect(limiter.attempt(IP, () => Promise.reject(new Error("down")))).rejects.toThrow("down");
    await expect(limiter.attempt(IP, async () => ({ ok: false }))).rejects.toThrow("true or false");
    expect(await limiter.attempt(IP, () => true)).toEqual({ allowed: true });
  });

  test("with no account, logging in between guesses earns none", async () => {
    const { limiter } = setUp();
    let compared = 0;
    for (let guess = 1; guess <= 100; guess++) {
      await limiter.attempt(IP, () => ++compared < 0);
      if (guess % 9 === 0) await limiter.attempt(IP, () => true);
    }
    expect(compared).toBe(10);
  });

  test.each(["is slow", "loses its client"])("holds the slot while a verifier that %s still runs", async (how) => {
    const { clock, limiter } = setUp({ maxAttempts: 1 });
    const leaving = new AbortController();
    let answer;
    const first = limiter.attempt(IP, () => new Promise((resolve) => (answer = resolve)), { signal: leaving.signal });
    const second = limiter.attempt(IP, expect.unreachable);
    if (how === "is slow") clock.advance(10_000);
    else leaving.abort();
    expect((await first).reason).toBe("busy");
    answer(false);
    expect((await second).reason).toBe("locked");
  });

  test("takes the slot back from a verifier that hangs for a further minute, and counts its late no", async () => {
    const { clock, limiter } = setUp({ maxAttempts: 1 });
    let [answer, secondRan] = [undefined, false];
    limiter.attempt(IP, () => new Promise((resolve) => (answer = resolve)));
    const second = limiter.attempt(IP, () => (secondRan = true));
    clock.advance(10_000);
    clock.advance(59_999);
    await settle();
    expect(secondRan).toBe(false);
    clock.advance(1);
    expect(await second).toEqual({ allowed: true });
    answer(false);
    await settle();
    expect(limiter.check(IP).allowed).toBe(false);
  });

  test("drops the error of a verifier whose client has left", async () => {
    const [{ limiter }, leaving] = [setUp({ maxAttempts: 1 }), new AbortController()];
    const first = limiter.attempt(IP, () => settle().then(() => JSON.parse("{")), { signal: leaving.signal });
    leaving.abort();
    expect((await first).reason).toBe("busy");
    expect(await limiter.attempt(IP, () => true)).toEqual({ allowed: true });
  });

  test("frees the place in line of a waiter that leaves", async () => {
    const { limiter } = setUp({ maxAttempts: 1 });
    let answer;
    limiter.attempt(IP, () => new Promise((resolve) => (answer = resolve)));
    const leaving = Array.from({ length: 256 }, () => new AbortController());
    const waiters = leaving.map(({ signal }) => limiter.attempt(IP, expect.unreachable, { signal }));
    for (const each of leaving) each.abort();
    expect(reasons(await Promise.all(waiters))).toEqual({ busy: 256 });
    const next = limiter.attempt(IP, () => true);
    answer(true);
    expect(await next).toEqual({ allowed: true });
  });
});

test.each([
  [{ maxAttempts: 0 }, "maxAttempts must be an integer from 1 to 10000"],
  [{ maxAttempts: 10_001 }, "maxAttempts"],
  [{ windowMs: "60000" }, "windowMs"],
  [{ lockoutMs: 1.5 }, "lockoutMs"],
  [{ exemptLoopback: "false" }, "exemptLoopback"],
  [{ maxAtempts: 3 }, 'unknown option "maxAtempts"'],
])("%j is refused", (options, message) => expect(() => createAuthLimiter(options)).toThrow(message));

test("a missing address is an error, not a shared key", () =>
  expect(() => createAuthLimiter().check(undefined)).toThrow("must be a string"));

test("a misplaced or misspelt argument is an error, not a limit that never bites", async () => {
  const limiter = createAuthLimiter();
  expect(() => limiter.recordFailure(IP, { scope: "x" })).toThrow("the scope must be a string");
  await expect(limiter.attempt(IP, () => true, { acount: "a" })).rejects.toThrow('unknown option "acount"');
  await expect(limiter.attempt(IP, () => true, { account: 1 })).rejects.toThrow("the account must be a string");
});
