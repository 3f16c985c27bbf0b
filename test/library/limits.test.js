import { expect, test } from "vitest";
import { call, statusesOf, statusOf, wardenWithLogins } from "../../harness/warden.js";

const TWO_A_MINUTE = { maxRequests: 2, windowMs: 60_000 };

test("an IPv6 /64 is one client", async () => {
  const search = wardenWithLogins().warden.limit("search", TWO_A_MINUTE);
  expect(await statusesOf(3, search, (index) => ({ peer: `2001:db8::${index}` }))).toEqual({ 200: 2, 429: 1 });
  expect(await statusOf(search, { peer: "2001:db8:0:1::1" })).toBe(200);
});

test("a key counts across addresses, and a request without one counts by its address", async () => {
  const { warden, events } = wardenWithLogins();
  const mails = warden.limit("mails", { ...TWO_A_MINUTE, key: async (req) => req.to });
  const spellings = ["203.0.113.5", ["203.0.113.5"], "203.0.113.5"];
  expect(await statusesOf(3, mails, (index) => ({ to: spellings[index], peer: `192.0.2.${index}` }))).toEqual({
    200: 2,
    429: 1,
  });
  expect(await statusesOf(3, mails, { peer: "203.0.113.5" })).toEqual({ 200: 2, 429: 1 });
  expect(events[0]).toEqual({
    type: "limit-refusal",
    name: "mails",
    key: "203.0.113.5",
    address: "192.0.2.2",
    retryAfterMs: 60_000,
  });
});

test.each([Number.NaN, -1, 0.5, "1", null])("a cost of %j is an error, not a free request", async (cost) => {
  const search = wardenWithLogins().warden.limit("search", { ...TWO_A_MINUTE, cost: () => cost });
  expect(await statusOf(search)).toBe(500);
});

test("resetKey refills one key", async () => {
  const { warden } = wardenWithLogins();
  const mails = warden.limit("mails", { ...TWO_A_MINUTE, key: () => 7 });
  await statusesOf(2, mails);
  await warden.resetKey("mails", 7);
  expect(await statusOf(mails)).toBe(200);
  await expect(warden.resetKey("mail", 7)).rejects.toThrow("no limit named");
});

test.each([
  ["a short key", "user@example.com"],
  ["a long key", "x".repeat(500)],
  ["no key", undefined],
])("resetKey takes the key of an event, for a request with %s", async (_kind, key) => {
  const { warden, events } = wardenWithLogins();
  const mails = warden.limit("mails", { ...TWO_A_MINUTE, key: () => key });
  await statusesOf(3, mails);
  expect(events[0].key).toBe(key ?? "203.0.113.5");
  await warden.resetKey("mails", events[0].key);
  expect(await statusOf(mails)).toBe(200);
});

test("a cost of 0 passes a spent limit", async () => {
  const search = wardenWithLogins().warden.limit("search", { ...TWO_A_MINUTE, cost: (req) => req.cost });
  await statusOf(search, { cost: 2 });
  expect(await statusOf(search, { cost: 0 })).toBe(200);
});

test("routes with one name share a budget, and cannot differ in its numbers", async () => {
  const { warden } = wardenWithLogins();
  await statusesOf(2, warden.limit("search", TWO_A_MINUTE));
  expect(await statusOf(warden.limit("search", TWO_A_MINUTE))).toBe(429);
  expect(() => warden.limit("search", { ...TWO_A_MINUTE, maxRequests: 3 })).toThrow("with other numbers");
});

test("a name stays text in the headers", async () => {
  const { headers } = await call(wardenWithLogins().warden.limit('a"\r\né', TWO_A_MINUTE));
  expect(headers["RateLimit-Policy"]).toBe('"a%22%0D%0A%C3%A9";q=2;w=60');
});

test.each([
  [[TWO_A_MINUTE], "needs a name"],
  [["search"], "must be an object"],
  [["search", { windowMs: 1000, limit: 5 }], 'unknown option "limit"'],
  [["search", { windowMs: 1000 }], "maxRequests must be"],
  [["search", { ...TWO_A_MINUTE, key: "user" }], "key must be a function"],
])("limit(...%j) is refused", (args, message) =>
  expect(() => wardenWithLogins().warden.limit(...args)).toThrow(message),
);
