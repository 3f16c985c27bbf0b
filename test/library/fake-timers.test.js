import { afterEach, expect, test, vi } from "vitest";

afterEach(() => vi.useRealTimers());

const CLIENT = "203.0.113.5";

function importAfresh(path) {
  vi.resetModules();
  return import(path);
}

test.each(["the import", "the limiter", "the lock", "the wait"])(
  "fake timers installed before %s end a lock",
  async (moment) => {
    const before = (step) => step === moment && vi.useFakeTimers();
    before("the import");
    const { createAuthLimiter } = await importAfresh("../../src/index.ts");
    before("the limiter");
    const limiter = createAuthLimiter();
    before("the lock");
    for (let count = 0; count < 10; count++) limiter.recordFailure(CLIENT);
    const { retryAfterMs } = limiter.check(CLIENT);
    before("the wait");

    vi.advanceTimersByTime(retryAfterMs - 1);
    expect(limiter.check(CLIENT)).toMatchObject({ allowed: false, retryAfterMs: 1 });
    vi.advanceTimersByTime(1);
    expect(limiter.check(CLIENT).allowed).toBe(true);
  },
);

test("the clock neither goes back nor leaps when fake timers come and go", async () => {
  const { systemClock } = await importAfresh("../../src/common/clock.ts");
  const realStart = performance.now();
  const elapsedOver = (change) => {
    const start = systemClock.now();
    change();
    return systemClock.now() - start;
  };
  expect(elapsedOver(() => vi.useFakeTimers())).toBe(0);
  expect(elapsedOver(() => vi.advanceTimersByTime(300_500))).toBe(300_500);
  expect(elapsedOver(() => vi.setSystemTime(Date.now() + 3_600_000))).toBe(0);
  // After a change of date, this reset leaves the fake's reading below zero.
  expect(elapsedOver(() => vi.clearAllTimers())).toBe(0);
  expect(elapsedOver(() => vi.advanceTimersByTime(7))).toBe(7);
  expect(elapsedOver(() => vi.useRealTimers().useFakeTimers().advanceTimersByTime(60_000))).toBe(60_000);
  expect(elapsedOver(() => vi.useRealTimers())).toBeLessThanOrEqual(Math.ceil(performance.now() - realStart));

  const start = systemClock.now();
  await expect.poll(() => systemClock.now()).toBeGreaterThan(start);
});
