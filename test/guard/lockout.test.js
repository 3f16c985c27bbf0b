import { describe, expect, test } from "vitest";
import { atOnce, HOOK_TOKEN, newDevice, TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { captureWarnings } from "../../harness/warnings.js";

const from = "203.0.113.5";
const [MISMATCH, LOCKED] = ["AUTH_TOKEN_MISMATCH", "AUTH_RATE_LIMITED"];

describe("failed authentication", () => {
  test("ten wrong secrets lock the eleventh try, right or wrong or missing, for exactly five minutes", async () => {
    const gateway = await startGateway();
    const before = await gateway.connect({ from, token: TOKEN });
    expect(await gateway.lock({ from })).toEqual(Array(10).fill(MISMATCH));
    gateway.clock.advance(3000);

    const refused = await gateway.connect({ from, token: TOKEN });
    const message = "unauthorized: too many failed authentication attempts (retry later)";
    const details = { code: LOCKED, authReason: "rate_limited", recommendedNextStep: "wait_then_retry" };
    expect(refused.error).toEqual({
      code: "INVALID_REQUEST",
      message,
      retryable: true,
      retryAfterMs: 297_000,
      details,
    });
    expect(await refused.closed).toEqual({ code: 1008, reason: message });
    expect(await gateway.tryConnect({ from })).toBe(LOCKED);
    expect(await gateway.tryConnect({ from: "203.0.113.6", token: TOKEN })).toBe("ok");
    expect((await before.call("health")).ok).toBe(true);

    gateway.clock.advance(296_999);
    expect((await gateway.connect({ from, token: TOKEN })).error.retryAfterMs).toBe(1);
    gateway.clock.advance(1);
    expect(await gateway.lock({ from })).toEqual(Array(10).fill(MISMATCH));
  });

  test("HTTP and WebSocket spend one counter", async () => {
    const gateway = await startGateway();
    await times(5, () => gateway.tryConnect({ from, token: "wrong" }));
    const wrong = await times(5, () => gateway.rpc("health", {}, { from, bearer: "wrong" }));
    expect(wrong.at(-1)).toMatchObject({
      status: 401,
      json: { error: { message: "Unauthorized", type: "unauthorized" } },
    });
    gateway.clock.advance(1);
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

  test("missing credentials and pairing refusals are free, and a success clears the count", async () => {
    const gateway = await startGateway();
    await times(9, () => gateway.tryConnect({ from, token: "wrong" }));
    expect(await gateway.tryConnect({ from })).toBe("DEVICE_IDENTITY_REQUIRED");
    expect(await gateway.tryConnect({ from, device: newDevice() })).toBe("AUTH_TOKEN_MISSING");
    expect((await gateway.rpc("health", {}, { from, bearer: undefined })).status).toBe(401);
    expect(await gateway.tryConnect({ from, token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
    expect(await gateway.lock({ from })).toEqual(Array(10).fill(MISMATCH));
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

  test("loopback is exempt until the config says otherwise", async () => {
    const gateway = await startGateway();
    await gateway.lock();
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
    gateway.edit({ auth: { rateLimit: { exemptLoopback: false } } });
    await gateway.lock();
    expect(await gateway.tryConnect({ token: TOKEN })).toBe(LOCKED);
  });

  test("new numbers apply live and keep failures and locks; a bad edit changes nothing", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    await times(2, () => gateway.tryConnect({ from: "203.0.113.2", token: "wrong" }));
    await times(4, () => gateway.tryConnect({ from: "203.0.113.4", token: "wrong" }));
    gateway.edit({ auth: { rateLimit: { maxAttempts: 3, lockoutMs: 5000 } } });
    gateway.edit({ auth: { rateLimit: { maxAttempts: -1 } } });
    expect(gateway.logs.at(-1)).toMatchObject({
      level: "error",
      error: expect.stringContaining("gateway.auth.rateLimit.maxAttempts"),
    });
    expect(await gateway.tryConnect({ from: "203.0.113.2", token: "wrong" })).toBe(MISMATCH);
    const waits = await Promise.all(
      [from, "203.0.113.2", "203.0.113.4"].map(
        async (each) => (await gateway.connect({ from: each })).error.retryAfterMs,
      ),
    );
    expect(waits).toEqual([297_500, 5000, 3750]);
  });

  test("an unattributable request gets 403 on every surface but liveness, and the log names the setting", async () => {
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

  test("thousands of headers cannot push the proxy's own out of sight", async () => {
    const gateway = await startGateway();
    const headers = {
      host: "localhost",
      ...Object.fromEntries(
        Array.from({ length: 2100 }, (_, index) => [index.toString(36).padStart(2, "_").concat("x"), ""]),
      ),
      "x-forwarded-for": from,
    };
    expect((await gateway.rpc("status", {}, { headers })).json.error.type).toBe("proxy_attribution_required");
  });

  test("the log sums a flood, and holds no credential", async () => {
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
});

describe("pages", () => {
  test("on loopback each is locked by its origin, and locks out nobody else", async () => {
    const gateway = await startGateway();
    await gateway.lock({ origin: "HTTP://LocalHost:80" });
    const codes = await Promise.all(
      ["http://localhost", "http://localhost:81", undefined].map((origin) =>
        gateway.tryConnect({ token: TOKEN, origin }),
      ),
    );
    expect(codes).toEqual([LOCKED, "ok", "ok"]);
    expect((await gateway.rpc("health", {}, { origin: "http://localhost" })).status).toBe(429);
    expect(gateway.events.find(({ type }) => type === "lock").key).toBe("browser-origin:http://localhost");
  });

  test("a remote address has one counter, with or without Origin", async () => {
    const gateway = await startGateway({
      config: { gateway: { controlUi: { allowedOrigins: ["https://ui.example"] } } },
    });
    await times(10, (index) =>
      gateway.tryConnect({ from, token: "wrong", origin: index % 2 ? "https://ui.example" : undefined }),
    );
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe(LOCKED);
  });

  test("a refused origin is counted apart, never compared, and cannot lock out its visitor", async () => {
    const gateway = await startGateway();
    const origin = "https://evil.example";
    await times(12, () => gateway.tryConnect({ from, origin }));
    expect(await times(11, () => gateway.tryConnect({ from, origin, token: TOKEN }))).toEqual([
      ...Array(10).fill("CONTROL_UI_ORIGIN_NOT_ALLOWED"),
      LOCKED,
    ]);
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(new Set(gateway.events.map(({ scope }) => scope))).toEqual(new Set(["refused-origin"]));
  });

  test("twenty local origins lock all strange pages, but not the named ones or our own", async () => {
    const gateway = await startGateway({
      config: { gateway: { controlUi: { allowedOrigins: ["http://localhost:7"] } } },
    });
    await times(20, (index) => gateway.tryConnect({ token: "wrong", origin: `http://localhost:${100 + index}` }));
    const origins = ["http://localhost:999", "http://localhost:7", gateway.url, undefined];
    expect(await Promise.all(origins.map((origin) => gateway.tryConnect({ token: TOKEN, origin })))).toEqual([
      LOCKED,
      "ok",
      "ok",
      "ok",
    ]);
  });

  test("a page that rebinds its name to loopback is limited, and has a remote caller's rights", async () => {
    const gateway = await startGateway();
    const headers = { host: "rebound.example:18789" };
    expect((await gateway.rpc("status", {}, { headers })).json.error.code).toBe("FORBIDDEN");
    await times(10, () => gateway.rpc("health", {}, { headers, bearer: "wrong" }));
    expect([(await gateway.rpc("health", {}, { headers })).status, (await gateway.rpc("status")).status]).toEqual([
      429, 200,
    ]);
    expect(gateway.events.at(-1).key).toBe("browser-origin:http://rebound.example:18789");
  });

  test("with no authentication, a stranger's page still cannot call", async () => {
    const gateway = await startGateway({
      config: { auth: { mode: "none" }, plugins: { entries: { "admin-http-rpc": { enabled: true } } } },
    });
    const statuses = await Promise.all(
      [undefined, "https://evil.example"].map(
        async (origin) => (await gateway.rpc("status", {}, { origin, bearer: undefined })).status,
      ),
    );
    expect([...statuses, await gateway.tryConnect()]).toEqual([200, 401, "ok"]);
  });
});

describe("webhooks", () => {
  test("the twentieth failure locks even loopback and the right token, for exactly a minute", async () => {
    const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 2, lockoutMs: 5 } } } });
    const failures = await times(20, (index) => gateway.hook({ bearer: index % 2 ? "wrong" : undefined }));
    expect(tally(failures.map(({ status, text }) => `${status} ${text}`))).toEqual({ "401 Unauthorized": 20 });
    gateway.clock.advance(58_999);
    expect(await gateway.hook()).toMatchObject({
      status: 429,
      text: "Too Many Requests",
      headers: { "retry-after": "2", "content-type": "text/plain; charset=utf-8" },
    });
    expect([
      (await gateway.hook({ from })).status,
      (await gateway.rpc("health")).status,
      (await gateway.http("/hooks/wake")).status,
    ]).toEqual([200, 200, 405]);
    gateway.clock.advance(1001);
    expect((await gateway.hook()).status).toBe(200);
  });

  test("a success clears the count; other methods, query tokens and a page without a token are free", async () => {
    const gateway = await startGateway();
    await times(19, () => gateway.hook({ bearer: "wrong" }));
    expect((await gateway.hook({ bearer: undefined, origin: "https://evil.example" })).status).toBe(401);
    expect(await gateway.http("/hooks/wake", { bearer: "wrong" })).toMatchObject({
      status: 405,
      headers: { allow: "POST" },
    });
    expect((await gateway.http("/hooks/wake?token=x", { bearer: HOOK_TOKEN, body: {} })).status).toBe(400);
    expect((await gateway.hook({ bearer: undefined, headers: { "x-openclaw-token": HOOK_TOKEN } })).status).toBe(200);
    expect(tally((await times(20, () => gateway.hook({ bearer: "wrong" }))).map(({ status }) => status))).toEqual({
      401: 20,
    });
  });

  test("rebound pages share one key, and lock out no local sender", async () => {
    const gateway = await startGateway();
    const guess = (index) => gateway.hook({ bearer: "wrong", headers: { host: `rebound-${index}.example` } });
    expect(tally((await times(21, guess)).map(({ status }) => status))).toEqual({ 401: 20, 429: 1 });
    expect((await gateway.hook()).status).toBe(200);
    expect((await gateway.api("unlock", { client: "not-local" })).released).toBe(1);
  });

  test("rotating through a /64 stops at twenty", async () => {
    const gateway = await startGateway();
    const answers = await times(22, (index) => gateway.hook({ bearer: "wrong", from: `2001:db8::${index + 1}` }));
    expect(tally(answers.map(({ status }) => status))).toEqual({ 401: 20, 429: 2 });
  });

  test("without a receiver they are written out, and only valid ones", async () => {
    const gateway = await startGateway({
      config: { hooks: { token: HOOK_TOKEN, path: "in/", mappings: [{ match: { path: "mail" } }] } },
    });
    const post = async (path, body) => {
      const { status, json, text } = await gateway.http(path, { bearer: HOOK_TOKEN, body });
      return [status, json ?? text];
    };
    expect(await post("/in/wake", '\uFEFF{"text":"hi"}')).toEqual([
      200,
      { ok: true, mode: "now", eventOutcome: "queued" },
    ]);
    expect(await post("/in/agent", { message: "go" })).toEqual([
      200,
      { ok: true, runId: gateway.hooks[1]?.runId ?? expect.any(String) },
    ]);
    expect(await post("/in/mail", [1])).toEqual([200, { ok: true }]);
    expect(await post("/in/wake", {})).toEqual([400, { ok: false, error: "text required" }]);
    expect(await post("/in/wake", "{")).toEqual([400, { ok: false, error: "body is not valid JSON" }]);
    expect([await post("/in", {}), await post("/in/other", {})]).toEqual(Array(2).fill([404, "Not Found"]));
    expect(gateway.hooks).toMatchObject([
      { hook: "wake", address: "127.0.0.1", body: { text: "hi" } },
      { hook: "agent" },
      { hook: "mail", body: [1] },
    ]);
  });
});

describe("strict mode", () => {
  const guess = (gateway, address, bearer) =>
    gateway.rpc("health", {}, { from: address, bearer }).then(({ status }) => status);
  async function guessSlowly(gateway) {
    for (let index = 0; index < 100; index++) {
      gateway.clock.advance(10_000);
      expect(await guess(gateway, from, `wrong-${index}`)).toBe(401);
    }
  }

  test("100 slow guesses lock an address for a day", async () => {
    const gateway = await startGateway({ strict: true });
    await guessSlowly(gateway);
    expect((await gateway.connect({ from, token: TOKEN })).error.retryAfterMs).toBe(86_400_000);
  });

  test("1,000 from everyone lock the secret for newcomers only", async () => {
    const gateway = await startGateway({ strict: true });
    const paired = await gateway.paired();
    await guess(gateway, from, TOKEN);
    const statuses = await times(1001, (index) => guess(gateway, `198.51.${index >> 8}.${index & 255}`, "wrong"));
    expect(tally(statuses)).toEqual({ 401: 1000, 429: 1 });
    const tries = [
      { from: "192.0.2.1", token: TOKEN },
      { from, token: TOKEN },
      { from: "192.0.2.1", ...paired },
      { token: TOKEN },
    ];
    expect(await Promise.all(tries.map(gateway.tryConnect))).toEqual([LOCKED, "ok", "ok", "ok"]);
    expect(await gateway.api("unlock", { client: "192.0.2.0/24" })).toMatchObject({
      released: 0,
      everyoneStillLocked: true,
    });
    expect((await gateway.api("unlock", { client: "192.0.2.1" })).released).toBe(1);
    expect([await guess(gateway, "192.0.2.1", TOKEN), await guess(gateway, "192.0.2.2", TOKEN)]).toEqual([200, 429]);
  });

  test("one stale secret is paid for once, but not by a page or a webhook sender", async () => {
    const gateway = await startGateway({ strict: true });
    expect(tally(await times(150, () => guess(gateway, from, "stale")))).toEqual({ 401: 150 });
    expect(tally(await gateway.lock({ from }))).toEqual({ [MISMATCH]: 9, [LOCKED]: 1 });
    expect((await times(11, () => gateway.tryConnect({ origin: "http://localhost", token: "stale" }))).at(-1)).toBe(
      LOCKED,
    );
    expect((await times(21, () => gateway.hook({ bearer: "stale" }))).at(-1).status).toBe(429);
  });

  test("observing reports what it would refuse, and leaves the ordinary limit as it is", async () => {
    const gateway = await startGateway({ observe: true });
    await guessSlowly(gateway);
    expect(await guess(gateway, from, TOKEN)).toBe(200);
    expect(gateway.events.slice(-2)).toMatchObject([
      { type: "lock", rule: "daily", observed: true },
      { type: "refusal", rule: "daily", observed: true },
    ]);
    expect(gateway.logs.some(({ msg }) => msg === LOCKED)).toBe(false);
    expect((await times(11, () => guess(gateway, from, "stale"))).at(-1)).toBe(429);
  });
});

test("an exempt range is never locked for authentication, but gains nothing else", async () => {
  const gateway = await startGateway({
    exempt: ["203.0.113.0/24"],
    config: { gateway: { controlUi: { allowedOrigins: ["*"] } } },
  });
  await gateway.lock({ from });
  expect((await gateway.connect({ from, token: TOKEN })).hello.auth.scopes).toEqual([]);
  await gateway.lock({ from, origin: "https://a.example" });
  expect(await gateway.tryConnect({ from, token: TOKEN, origin: "https://a.example" })).toBe(LOCKED);
  expect((await times(21, () => gateway.hook({ from, bearer: "wrong" }))).at(-1).status).toBe(429);
});

test("a longer window does not bring back failures that had stopped counting", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { windowMs: 100 } } } });
  await times(9, () => gateway.tryConnect({ from, token: "wrong" }));
  gateway.edit({});
  expect(await gateway.lock({ from })).toEqual(Array(10).fill(MISMATCH));
});
