import fc from "fast-check";
import { expect, test } from "vitest";
import { times } from "../../harness/clients.js";
import { ManualClock, settle } from "../../harness/clock.js";
import { holdsToBudgetModel, SEEDED } from "../../harness/model.js";
import { ROOT, run } from "../../harness/programs.js";
import { captureWarnings } from "../../harness/warnings.js";
import { systemClock } from "../../src/common/clock.ts";
import { createBudget, createCooldown, createLockout } from "../../src/index.ts";

test("a budget holds to the model", () =>
  holdsToBudgetModel(
    (options, clock) => [createBudget({ ...options, clock })],
    process.env.STORE === "redis" ? 20 : 200,
  ));

test("a budget can be reset", async () => {
  const budget = createBudget({ maxRequests: 1, windowMs: 60_000 });
  await budget.spend("a");
  await budget.reset("a");
  expect((await budget.spend("a")).allowed).toBe(true);
  expect((await budget.spend("a")).allowed).toBe(false);
});

test("a lockout takes any key, and knows nothing of loopback", async () => {
  const lockout = createLockout({ maxAttempts: 2, windowMs: 1000, lockoutMs: 50, clock: new ManualClock() });
  await lockout.recordFailure("127.0.0.1");
  expect(await lockout.attempt("127.0.0.1", async () => false)).toEqual({ allowed: false, reason: "wrong" });
  expect(await lockout.attempt("127.0.0.1", () => true)).toEqual({
    allowed: false,
    reason: "locked",
    retryAfterMs: 50,
  });
  expect(await lockout.check("__proto__")).toEqual({ allowed: true, remaining: 2 });
  await lockout.reset("127.0.0.1");
  expect((await lockout.check("127.0.0.1")).allowed).toBe(true);
});

test("a cooldown holds to the model: each request is served by the first cycle that may follow it", async () => {
  const property = fc.asyncProperty(fc.array(fc.boolean(), { minLength: 30 }), async (requests) => {
    const clock = new ManualClock();
    const starts = [];
    const expected = [];
    const cooldown = createCooldown({
      cooldownMs: 5,
      clock,
      run: () => starts.push(clock.now()),
      onError: expect.unreachable,
    });
    for (const asks of [...requests, ...Array(6).fill(false)]) {
      const now = clock.now();
      const last = expected.at(-1) ?? -5;
      if (asks && last <= now) expected.push(Math.max(now, last + 5));
      if (asks) expect(cooldown.request()).toEqual({ coalesced: last > now, delayMs: expected.at(-1) - now });
      await settle();
      clock.advance(1);
      await settle();
    }
    expect(starts).toEqual(expected);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 50 });
});

test("a cycle that throws or hangs is reported, and the next still runs", async () => {
  const clock = new ManualClock();
  const cycles = [() => JSON.parse("{"), () => new Promise(() => {}), () => {}];
  const errors = [];
  const cooldown = createCooldown({
    cooldownMs: 30,
    clock,
    run: () => cycles.shift()(),
    onError: (error) => errors.push(error.message),
  });
  for (let round = 0; round < 3; round++) {
    cooldown.request();
    await settle();
    if (round === 1) cooldown.request();
    clock.advance(30);
    await settle();
    if (cycles.length === 0) break;
  }
  await settle();
  expect(cycles).toHaveLength(0);
  expect(errors).toHaveLength(2);
  expect(errors[1]).toBe("still running after 30 ms");
});

test("an onError that throws is warned of, and the next cycle still runs", async () => {
  const clock = new ManualClock();
  const warnings = captureWarnings();
  let runs = 0;
  const fail = () => JSON.parse("{");
  const cooldown = createCooldown({ cooldownMs: 30, clock, run: () => fail(runs++), onError: fail });
  await times(2, async () => {
    cooldown.request();
    clock.advance(30);
    await settle();
  });
  expect(runs).toBe(2);
  expect(warnings).toEqual([expect.stringContaining("onError failed")]);
});

test("the system clock takes delays beyond the range of Node's timers", async () => {
  let fired = false;
  const cancel = systemClock.after(2 ** 32, () => (fired = true));
  await new Promise((resolve) => setTimeout(resolve, 2));
  cancel();
  expect(fired).toBe(false);
});

test("a cycle that outlasts the cooldown is not overlapped by the next", async () => {
  const clock = new ManualClock();
  const finishers = [];
  const run = () => new Promise((resolve) => finishers.push(resolve));
  const cooldown = createCooldown({ cooldownMs: 10, timeoutMs: 100, clock, run, onError: expect.unreachable });
  cooldown.request();
  await settle();
  cooldown.request();
  clock.advance(50);
  expect(finishers).toHaveLength(1);
  finishers[0]();
  await expect.poll(() => finishers.length).toBe(2);
});

test("a cycle that is due at once runs before a short script ends, and a later one does not hold it open", async () => {
  const script = `
    import { createCooldown } from "gatewarden";
    const run = () => { console.log("ran"); cooldown.request(); };
    const cooldown = createCooldown({ cooldownMs: 3_600_000, run, onError: console.error });
    cooldown.request();`;
  const result = await run(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT });
  expect(result).toMatchObject({ code: 0, stdout: "ran\n" });
});
