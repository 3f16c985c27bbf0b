import { expect, test } from "vitest";
import { newDevice, TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { writesTo } from "../../harness/timeline.js";
import { WRITE_METHODS } from "../../src/guard/write-methods.ts";

const from = "203.0.113.5";

test("30 writes fit in a minute that opens with the first, invalid ones too", async () => {
  const gateway = await startGateway();
  const { spend, expectExhausted } = writesTo(gateway);
  const admin = await gateway.admin();
  await spend(admin, "config.patch", { at: 1000 });
  await spend(admin, "config.patch", { times: 29, at: 21_000 });
  await expectExhausted(admin, "config.patch", { at: 21_000, retryAfterMs: 40_000 });
  await expectExhausted(admin, "config.patch", { at: 60_999, retryAfterMs: 1 });
  await spend(admin, "config.patch", { times: 30, at: 61_000 });
  await expectExhausted(admin, "config.patch", { retryAfterMs: 60_000 });
});

test("the refusal is in OpenClaw's words, with the seconds rounded up", async () => {
  const gateway = await startGateway();
  const admin = await gateway.admin();
  expect((await admin.call("config.patch")).error.message).toBe(
    "invalid config.patch params: must have required property 'raw'",
  );
  await writesTo(gateway).spend(admin, "config.patch", { times: 30 - 1, at: 25_900 });
  expect((await admin.call("config.patch")).error).toEqual({
    code: "UNAVAILABLE",
    message: "rate limit exceeded for config.patch; retry after 35s",
    retryable: true,
    retryAfterMs: 60_000 - 25_900,
    details: { method: "config.patch", limit: "30 per 60s" },
  });
  expect(await gateway.rpc("config.patch")).toMatchObject({
    status: 503,
    headers: { "retry-after": "35" },
    json: { id: "1", ok: false },
  });
});

test("each method, device and address has its own budget, but a new connection does not", async () => {
  const gateway = await startGateway();
  const { spend, expectExhausted } = writesTo(gateway);
  const paired = await gateway.paired();
  await spend(await gateway.admin(), "update.run", { times: 30 });
  await spend(await gateway.connect(paired), "update.run", { times: 30 });

  await expectExhausted(await gateway.admin(), "update.run");
  await expectExhausted(await gateway.connect(paired), "update.run");
  await spend(await gateway.admin(), "update.hold");
  await spend(await gateway.connect({ token: TOKEN, device: newDevice() }), "update.run");
  await spend(await gateway.connect({ ...paired, from }), "update.run");
});

test("a call without the scope costs nothing, and neither does a read", async () => {
  const gateway = await startGateway();
  const { spend, expectExhausted } = writesTo(gateway);
  const writer = await gateway.connect({ token: TOKEN, scopes: ["operator.write"] });
  const codesOf = async (method) => tally(await times(40, async () => (await writer.call(method)).error?.code ?? "ok"));
  expect(await codesOf("config.get")).toEqual({ ok: 40 });
  expect(await codesOf("config.patch")).toEqual({ FORBIDDEN: 40 });
  await spend(await gateway.admin(), "config.patch", { times: 30 });

  await spend(writer, "worktrees.create", { times: 30 });
  await expectExhausted(writer, "worktrees.create");
});

test("it covers OpenClaw's 58 methods", () => {
  expect(WRITE_METHODS.size).toBe(58);
  expect(WRITE_METHODS.has("config.set")).toBe(false);
  expect(WRITE_METHODS.has("worktrees.list")).toBe(false);
});
