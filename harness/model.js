// The limits as plainly as they can be written, and the random timelines that every store is compared with them on.
import fc from "fast-check";
import { expect } from "vitest";
import { ManualClock } from "./clock.js";

export const SEEDED = { seed: 20270102 };

class ModelLockout {
  failures = new Map();
  locks = new Map();

  constructor(numbers) {
    Object.assign(this, numbers);
  }

  wait = (key, now) => Math.max(0, (this.locks.get(key) ?? 0) - now);
  live = (key, now) => (this.failures.get(key) ?? []).filter(({ at }) => now - at < this.windowMs);

  fail(key, now, about) {
    const all = [
      ...this.live(key, now).filter((failure) => !this.distinct || failure.about !== about),
      { at: now, about },
    ];
    const locks = all.length >= this.maxAttempts;
    this.failures.set(key, locks ? [] : all);
    if (locks) this.locks.set(key, now + this.lockoutMs);
  }
}

/** Two IPv4 clients, loopback, and enough hosts of one IPv6 network to lock it. */
const client = fc.oneof(
  fc.constantFrom("203.0.113.1", "203.0.113.2", "127.0.0.1", "2001:db8:1::1"),
  fc.integer({ min: 1, max: 30 }).map((host) => `2001:db8::${host}`),
);
const step = fc.record({
  action: fc.constantFrom("fail", "fail", "wrong", "wrong", "wrong", "right", "check", "reset"),
  client,
  scope: fc.constantFrom("shared-secret", "shared-secret", "shared-secret", "device-token"),
  account: fc.constantFrom(undefined, "a", "b"),
  instance: fc.nat(2),
  // In thousands, so that steps often land exactly on the end of a window or a lock.
  pauseMs: fc.constantFrom(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 999, 1000),
});
const thousands = (max) => fc.integer({ min: 1, max }).map((count) => count * 1000);

/** `make(options, clock)` gives limiters that share their state; steps are spread over them. */
export function holdsToLockoutModel(make, numRuns) {
  const numbers = fc.record({
    maxAttempts: fc.integer({ min: 1, max: 5 }),
    windowMs: thousands(20),
    lockoutMs: thousands(6),
    exemptLoopback: fc.boolean(),
  });
  const property = fc.asyncProperty(
    numbers,
    fc.array(step, { minLength: 100, maxLength: 200 }),
    async (options, steps) => {
      const clock = new ManualClock(1_000_000);
      const limiters = await make(options, clock);
      const own = new ModelLockout(options);
      const groups = new ModelLockout({ ...options, maxAttempts: 20, distinct: true });
      for (const { action, client, scope, account, instance, pauseMs } of steps) {
        clock.advance(pauseMs);
        const now = clock.now();
        const key = `${scope} ${client}`;
        const limiter = limiters[instance % limiters.length];
        const exempt = client === "127.0.0.1" && options.exemptLoopback;
        const group = scope === "shared-secret" && client.startsWith("2001:db8::") ? "network" : undefined;
        const wait = Math.max(own.wait(key, now), groups.wait(group, now));
        const locked = { allowed: false, reason: "locked", retryAfterMs: wait };

        if (action === "check") {
          const open = { allowed: true, remaining: options.maxAttempts - own.live(key, now).length };
          expect(await limiter.check(client, scope)).toEqual(wait > 0 ? locked : open);
        } else if (action === "reset") {
          for (const each of limiters) await each.reset(client, scope);
          own.failures.delete(key);
          own.locks.delete(key);
        } else if (action === "fail") {
          await limiter.recordFailure(client, scope);
        } else {
          const verdict = action === "right" ? { allowed: true } : { allowed: false, reason: "wrong" };
          expect(await limiter.attempt(client, () => action === "right", { scope, account })).toEqual(
            wait > 0 ? locked : verdict,
          );
        }
        if (wait > 0 || exempt) continue;
        if (action === "right" && account !== undefined)
          own.failures.set(
            key,
            own.live(key, now).filter(({ about }) => about !== account),
          );
        if (action !== "fail" && action !== "wrong") continue;
        own.fail(key, now, action === "wrong" ? account : undefined);
        if (group) groups.fail(group, now, client);
      }
    },
  );
  return fc.assert(property, { ...SEEDED, numRuns, endOnFailure: true });
}

export function holdsToBudgetModel(make, numRuns) {
  const numbers = fc.record({ maxRequests: fc.integer({ min: 1, max: 5 }), windowMs: thousands(3) });
  const steps = fc.array(
    fc.tuple(fc.constantFrom("a", "b", "\u{1F600}", ""), fc.constantFrom(0, 0, 0, 1, 999, 1000), fc.nat(2)),
    { minLength: 40 },
  );
  const property = fc.asyncProperty(numbers, steps, async (options, timeline) => {
    const clock = new ManualClock(1_000_000);
    const budgets = await make(options, clock);
    const windows = new Map();
    for (const [key, pauseMs, instance] of timeline) {
      clock.advance(pauseMs);
      if (!(windows.get(key)?.end > clock.now()))
        windows.set(key, { end: clock.now() + options.windowMs, left: options.maxRequests });
      const window = windows.get(key);
      const expected =
        window.left > 0
          ? { allowed: true, remaining: --window.left }
          : { allowed: false, reason: "exhausted", retryAfterMs: window.end - clock.now() };
      expect(await budgets[instance % budgets.length].spend(key)).toEqual(expected);
    }
  });
  return fc.assert(property, { ...SEEDED, numRuns, endOnFailure: true });
}
