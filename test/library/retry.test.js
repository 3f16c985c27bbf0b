import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { HOOK_TOKEN, TOKEN, times } from "../../harness/clients.js";
import { ManualClock } from "../../harness/clock.js";
import { startGateway } from "../../harness/gateway.js";
import { SEEDED } from "../../harness/model.js";
import { officialClient } from "../../harness/official-client.js";
import { retry, retryAfterMs } from "../../src/library/retry/index.ts";

const ACP = "ACP session creation rate limit exceeded for newSession; retry after 7s.";
const tooMany = (headers, status = 429) => new Response(null, { status, headers });
const DATE = "Sat, 02 Jan 2027 00:00:00 GMT";

/** Moves a clock on by each wait, a little short of it as real timers can be. */
const skipping = (clock) => ({
  now: clock.now,
  after(ms, task) {
    clock.advance(Math.max(1, ms - 1));
    setImmediate(task);
    return () => {};
  },
});

test.each([
  [{ retryAfterMs: 34_539, message: "rate limit exceeded for a; retry after 35s" }, 34_539],
  [{ type: "res", ok: false, error: { retryAfterMs: 0 } }, 0],
  [new Error("wrapped", { cause: { retryAfterMs: 5 } }), 5],
  [tooMany({ "Retry-After": "60" }), 60_000],
  [tooMany({ "Retry-After": "Sat, 02 Jan 2027 00:00:30 GMT", Date: DATE }, 503), 30_000],
  [tooMany({ "Retry-After": "Saturday, 02-Jan-27 00:00:30 GMT", Date: DATE }), 30_000],
  [tooMany({ "Retry-After": "Sat Jan  2 00:00:30 2027", Date: DATE }), 30_000],
  [tooMany({ "Retry-After": "Thu, 01 Jan 1970 00:00:01 GMT" }), 0],
  [{ statusCode: 429, headers: { "retry-after": "2" } }, 2000],
  [{ response: { status: 429, headers: { "Retry-After": 2 } } }, 2000],
  [{ code: -32603, message: ACP }, 7000],
  [{ jsonrpc: "2.0", error: { code: -32603, message: "Internal error", data: { details: ACP } } }, 7000],
  [tooMany({ "Retry-After": "-1" }), undefined],
  [tooMany({ "Retry-After": "soon" }), undefined],
  [tooMany({ "Retry-After": "60" }, 401), undefined],
  [{ retryAfterMs: Number.NaN }, undefined],
  [null, undefined],
])("refusal %# asks for the right wait", (refusal, expected) => expect(retryAfterMs(refusal)).toBe(expected));

describe("retry", () => {
  test("is never early, never much late, and not in step", async () => {
    const extras = new Set();
    const property = fc.asyncProperty(fc.integer({ min: 0, max: 500_000 }), async (wait) => {
      const clock = new ManualClock();
      let calls = 0;
      const waited = await retry(() => (calls++ === 0 ? Promise.reject({ retryAfterMs: wait }) : clock.now()), {
        clock: skipping(clock),
      });
      expect(waited).toBeGreaterThanOrEqual(wait);
      expect(waited).toBeLessThanOrEqual(wait * 1.1 + 101);
      extras.add(waited - wait);
    });
    await fc.assert(property, SEEDED);
    expect(extras.size).toBeGreaterThan(20);
  });

  test("does not begin a wait that would pass its deadline", async () => {
    const clock = new ManualClock();
    const refusal = { retryAfterMs: 600 };
    await expect(retry(() => Promise.reject(refusal), { clock: skipping(clock), deadlineMs: 1000 })).rejects.toBe(
      refusal,
    );
    expect(clock.now()).toBeLessThan(700);
  });

  test("stops waiting when its signal aborts", async () => {
    const stop = new AbortController();
    await expect(
      retry(() => tooMany({ "Retry-After": "60" }), {
        signal: stop.signal,
        onWait: () => setImmediate(() => stop.abort(new Error("enough"))),
      }),
    ).rejects.toThrow("enough");
  });

  test.each([
    { ok: false, error: { retryAfterMs: 1, details: { code: "AUTH_TOKEN_MISMATCH" } } },
    tooMany({ "Retry-After": "1" }, 401),
    { limited: true, retryAfterMs: 5 },
    ACP,
  ])("hands back result %# without trying again", async (result) => {
    expect(await retry(() => result, { onWait: expect.unreachable })).toBe(result);
  });

  test("gets through a real webhook lock and a real write budget with one more try each", async () => {
    const gateway = await startGateway();
    const waits = [];
    const options = { clock: skipping(gateway.clock), onWait: (ms) => waits.push(ms) };
    await times(20, () => gateway.hook({ bearer: "wrong" }));
    const post = () =>
      fetch(`${gateway.url}/hooks/wake`, {
        method: "POST",
        headers: { authorization: `Bearer ${HOOK_TOKEN}`, connection: "close" },
        body: '{"text":"x"}',
      });
    expect((await retry(post, options)).status).toBe(200);
    const { client } = await officialClient(gateway.port, { token: TOKEN });
    await times(30, () => gateway.rpc("update.run"));
    await expect(retry(() => client.request("update.run", {}), options)).rejects.toThrow("unknown method");
    expect(waits).toHaveLength(2);
  });
});

test.each([{ deadline: 1 }, { deadlineMs: Number.NaN }])("the options %o are refused", (options) =>
  expect(retry(() => 1, options)).rejects.toThrow("deadlineMs"),
);
