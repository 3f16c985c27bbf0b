import { describe, expect, test } from "vitest";
import { atOnce, newDevice, TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { connectsTo, webhooksTo } from "../../harness/timeline.js";
import { captureWarnings } from "../../harness/warnings.js";

const from = "203.0.113.5";
const MISMATCH = "AUTH_TOKEN_MISMATCH";
const LOCKED = "AUTH_RATE_LIMITED";

test("ten wrong secrets lock an address for exactly five minutes, and then all ten tries are back", async () => {
  const { fail, expectLocked, expectOpen } = connectsTo(await startGateway());
  await fail({ from }, { times: 10, at: 0 });
  await expectLocked({ from }, { at: 0, retryAfterMs: 300_000 });
  await expectOpen({ from: "203.0.113.6" });
  await expectLocked({ from }, { at: 299_999, retryAfterMs: 1 });
  await fail({ from }, { times: 10, at: 300_000 });
  await expectLocked({ from }, { retryAfterMs: 300_000 });
});

test("a failure counts for exactly one minute", async () => {
  const { fail, expectLocked, expectOpen } = connectsTo(await startGateway());
  const justInTime = { from };
  const tooLate = { from: "203.0.113.6" };
  await fail(justInTime, { times: 9, at: 0 });
  await fail(tooLate, { times: 9, at: 0 });
  await fail(justInTime, { at: 59_999 });
  await fail(tooLate, { at: 60_000 });
  await expectLocked(justInTime);
  await expectOpen(tooLate);
});

test("a locked client is refused in OpenClaw's words whatever it offers, and keeps its open sessions", async () => {
  const gateway = await startGateway();
  const earlier = await gateway.connect({ from, token: TOKEN });
  await connectsTo(gateway).fail({ from }, { times: 10 });

  const message = "unauthorized: too many failed authentication attempts (retry later)";
  const details = { code: LOCKED, authReason: "rate_limited", recommendedNextStep: "wait_then_retry" };
  for (const token of [TOKEN, "wrong", undefined]) {
    const refused = await gateway.connect({ from, token });
    expect(refused.error).toEqual({
      code: "INVALID_REQUEST",
      message,
      retryable: true,
      retryAfterMs: 300_000,
      details,
    });
    expect(await refused.closed).toEqual({ code: 1008, reason: message });
  }
  expect((await earlier.call("health")).ok).toBe(true);
});

test("HTTP and WebSocket spend one counter", async () => {
  const gateway = await startGateway();
  await times(5, () => gateway.tryConnect({ from, token: "wrong" }));
  const wrong = await times(5, () => gateway.rpc("health", {}, { from, bearer: "wrong" }));
  expect(wrong.at(-1)).toMatchObject({
    status: 401,
    json: { error: { message: "Unauthorized", type: "unauthorized" } },
  });
  gateway.clock.advance(1); // Retry-After rounds the 299.999 s that are left up.
  for (const bearer of [TOKEN, "wrong", undefined]) {
    expect(await gateway.rpc("health", {}, { from, bearer })).toMatchObject({
      status: 429,
      headers: { "retry-after": "300", "x-content-type-options": "nosniff" },
      json: {
        error: { message: "Too many failed authentication attempts. Please try again later.", type: "rate_limited" },
      },
    });
  }
});

test("missing credentials and pairing refusals are free, and the right secret clears the count", async () => {
  const gateway = await startGateway();
  const { fail } = connectsTo(gateway);
  await fail({ from }, { times: 9 });
  expect(await gateway.tryConnect({ from })).toBe("DEVICE_IDENTITY_REQUIRED");
  expect(await gateway.tryConnect({ from, device: newDevice() })).toBe("AUTH_TOKEN_MISSING");
  expect((await gateway.rpc("health", {}, { from, bearer: undefined })).status).toBe(401);
  expect(await gateway.tryConnect({ from, token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
  await fail({ from }, { times: 10 });
});

test("of 200 at once, 10 wrong ones are compared and all right ones pass", async () => {
  const gateway = await startGateway();
  expect(tally(await atOnce(200, () => gateway.tryConnect({ from, token: TOKEN })))).toEqual({ ok: 200 });
  expect(tally(await atOnce(200, () => gateway.tryConnect({ from, token: "wrong" })))).toEqual({
    [MISMATCH]: 10,
    [LOCKED]: 190,
  });
});

test.each(["/gatewarden/api/status", "/gatewarden/metrics"])("polling %s clears nothing", async (path) => {
  const gateway = await startGateway();
  const codes = await times(12, async () => {
    await gateway.http(path, { from, bearer: TOKEN });
    return gateway.tryConnect({ from, token: "wrong" });
  });
  expect(tally(codes)).toEqual({ [MISMATCH]: 10, [LOCKED]: 2 });
});

test("loopback is exempt until the config says otherwise", async () => {
  const gateway = await startGateway();
  const { fail, expectLocked, expectOpen } = connectsTo(gateway);
  const local = {};
  await fail(local, { times: 11 });
  await expectOpen(local);
  gateway.edit({ auth: { rateLimit: { exemptLoopback: false } } });
  await fail(local, { times: 10 });
  await expectLocked(local);
});

test("an exempt range is never locked for authentication, but gains nothing else", async () => {
  const gateway = await startGateway({
    exempt: ["203.0.113.0/24"],
    config: { gateway: { controlUi: { allowedOrigins: ["*"] } } },
  });
  const connects = connectsTo(gateway);
  const webhooks = webhooksTo(gateway);
  const page = { from, origin: "https://a.example" };
  await connects.fail({ from }, { times: 11 });
  expect((await gateway.connect({ from, token: TOKEN })).hello.auth.scopes).toEqual([]);
  await connects.fail(page, { times: 10 });
  await connects.expectLocked(page);
  await webhooks.fail({ from }, { times: 20 });
  await webhooks.expectLocked({ from });
});

describe("an edit of the numbers", () => {
  test("keeps failures and locks, and locks those who are over the new limit", async () => {
    const gateway = await startGateway();
    const { fail, expectLocked } = connectsTo(gateway);
    const locked = { from };
    const under = { from: "203.0.113.2" };
    const over = { from: "203.0.113.4" };
    await fail(locked, { times: 10, at: 0 });
    await fail(under, { times: 2, at: 0 });
    await fail(over, { times: 4, at: 0 });

    gateway.edit({ auth: { rateLimit: { maxAttempts: 3, lockoutMs: 5000 } } });
    await expectLocked(over, { retryAfterMs: 5000 });
    await fail(under, { at: 10_000 });
    await expectLocked(under, { retryAfterMs: 5000 });
    await expectLocked(locked, { at: 299_999, retryAfterMs: 1 });
  });

  test("that is invalid is logged, and changes nothing", async () => {
    const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 3 } } } });
    const { fail, expectLocked } = connectsTo(gateway);
    gateway.edit({ auth: { rateLimit: { maxAttempts: -1 } } });
    expect(gateway.logs.at(-1)).toMatchObject({
      level: "error",
      error: expect.stringContaining("gateway.auth.rateLimit.maxAttempts"),
    });
    await fail({ from }, { times: 3 });
    await expectLocked({ from });
  });

  test("to a longer window does not bring back failures that had stopped counting", async () => {
    const gateway = await startGateway({ config: { auth: { rateLimit: { windowMs: 100 } } } });
    const { fail } = connectsTo(gateway);
    await fail({ from }, { times: 9, at: 0 });
    gateway.edit({ auth: { rateLimit: { windowMs: 60_000 } } });
    await fail({ from }, { times: 10, at: 2000 });
  });
});

describe("a client that cannot be identified", () => {
  test("gets 403 on every surface but liveness, and the log names the setting", async () => {
    const gateway = await startGateway({ config: { gateway: { trustedProxies: [] } } });
    const answers = await Promise.all([
      gateway.rpc("health", {}, { from }),
      gateway.hook({ from }),
      gateway.http("/readyz", { from }),
      gateway.http("/gatewarden/", { from }),
    ]);
    expect(answers.map(({ status, json }) => `${status} ${json.error.type}`)).toEqual(
      Array(4).fill("403 proxy_attribution_required"),
    );
    await expect(gateway.open({ from })).rejects.toMatchObject({ status: 403 });
    expect((await gateway.http("/healthz", { from })).json).toEqual({ ok: true, status: "live" });
    expect(gateway.logs.at(-1)).toMatchObject({ peer: "127.0.0.1", setting: "gateway.trustedProxies" });
  });

  test.each([
    ["untrusted-proxy", { from, localAddress: "127.0.0.3" }, "add it to the setting"],
    ["no-forwarding-header", { localAddress: "127.0.0.1", headers: { "x-real-ip": from } }, "set X-Forwarded-For"],
    ["no-client-in-header", { from: "10.1.2.3" }, "narrow the setting"],
  ])("is logged with the cause %s, and its remedy", async (cause, options, fix) => {
    const gateway = await startGateway({ config: { gateway: { trustedProxies: ["127.0.0.1", "10.0.0.0/8"] } } });
    expect((await gateway.rpc("health", {}, options)).status).toBe(403);
    expect(gateway.logs.at(-1)).toMatchObject({ cause, fix: expect.stringContaining(fix) });
  });

  test("cannot hide its proxy's headers behind thousands of its own", async () => {
    const gateway = await startGateway();
    const moreThanNodeKeeps = 2100;
    const headers = {
      host: "localhost",
      ...Object.fromEntries(
        Array.from({ length: moreThanNodeKeeps }, (_, index) => [index.toString(36).padStart(2, "_").concat("x"), ""]),
      ),
      "x-forwarded-for": from,
    };
    expect((await gateway.rpc("status", {}, { headers })).json.error.type).toBe("proxy_attribution_required");
  });
});

describe("listeners", () => {
  test("the log sums a flood every ten seconds, and holds no credential", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    await times(50, () => gateway.rpc("health", {}, { from }));
    gateway.clock.advance(10_000);
    const about = { scope: "shared-secret", key: from, address: from };
    expect(gateway.logs.filter(({ msg }) => msg === LOCKED)).toMatchObject([
      { event: "lock", ...about },
      { event: "refusal", count: 1, ...about },
      { event: "refusal", count: 49 },
    ]);
    expect(JSON.stringify([gateway.logs, gateway.events])).not.toMatch(new RegExp(`wrong-|${TOKEN}`));
  });

  test("an onEvent that throws or rejects is logged, and a log that throws is survived", async () => {
    const gateway = await startGateway({ onEvent: async () => JSON.parse("{") });
    await gateway.lock({ from });
    expect(gateway.logs.at(-1).msg).toBe("onEvent failed");

    const warnings = captureWarnings();
    const logless = await startGateway({ log: () => JSON.parse("{") });
    await logless.lock({ from });
    logless.clock.advance(300_000);
    expect(await logless.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(warnings).toEqual([expect.stringContaining("log failed")]);
  });
});
