import { expect, test } from "vitest";
import { TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { connectsTo } from "../../harness/timeline.js";

const from = "203.0.113.5";
const allowing = (origin) => ({ config: { gateway: { controlUi: { allowedOrigins: [origin] } } } });

test("on loopback a page is locked by its origin, and locks out nobody else", async () => {
  const gateway = await startGateway();
  const { fail, expectLocked, expectOpen } = connectsTo(gateway);
  const page = { origin: "http://localhost" };
  await fail({ origin: "HTTP://LocalHost:80" }, { times: 10, at: 0 });
  expect(gateway.events.at(-1)).toMatchObject({ type: "lock", key: "browser-origin:http://localhost" });
  expect((await gateway.rpc("health", {}, page)).status).toBe(429);
  await expectOpen({ origin: "http://localhost:81" });
  await expectOpen({});
  await expectLocked(page, { at: 299_999, retryAfterMs: 1 });
  await expectOpen(page, { at: 300_000 });
});

test("a remote address has one counter, with or without Origin", async () => {
  const { fail, expectLocked } = connectsTo(await startGateway(allowing("https://ui.example")));
  await fail({ from }, { times: 5 });
  await fail({ from, origin: "https://ui.example" }, { times: 5 });
  await expectLocked({ from });
});

test("a refused origin is counted apart, never compared, and cannot lock out its visitor", async () => {
  const gateway = await startGateway();
  const { expectLocked, expectOpen } = connectsTo(gateway);
  const page = { from, origin: "https://evil.example" };
  const withoutSecret = await times(12, () => gateway.tryConnect(page));
  const withSecret = await times(10, () => gateway.tryConnect({ ...page, token: TOKEN }));
  expect(tally(withoutSecret)).toEqual({ CONTROL_UI_ORIGIN_NOT_ALLOWED: 12 });
  expect(tally(withSecret)).toEqual({ CONTROL_UI_ORIGIN_NOT_ALLOWED: 10 });
  await expectLocked(page);
  await expectOpen({ from });
  expect(new Set(gateway.events.filter(({ type }) => type !== "login").map(({ scope }) => scope))).toEqual(
    new Set(["refused-origin"]),
  );
});

test("twenty local origins lock all strange pages, but not the named ones or our own", async () => {
  const named = "http://localhost:7";
  const gateway = await startGateway(allowing(named));
  const { fail, expectLocked, expectOpen } = connectsTo(gateway);
  await times(20, (index) => fail({ origin: `http://localhost:${100 + index}` }));
  await expectLocked({ origin: "http://localhost:999" });
  await expectOpen({ origin: named });
  await expectOpen({ origin: gateway.url });
  await expectOpen({});
});

test("a page that rebinds its name to loopback is limited, and has a remote caller's rights", async () => {
  const gateway = await startGateway();
  const headers = { host: "rebound.example:18789" };
  expect((await gateway.rpc("status", {}, { headers })).json.error.code).toBe("FORBIDDEN");
  await times(10, () => gateway.rpc("health", {}, { headers, bearer: "wrong" }));
  expect((await gateway.rpc("health", {}, { headers })).status).toBe(429);
  expect((await gateway.rpc("status")).status).toBe(200);
  expect(gateway.events.at(-1).key).toBe("browser-origin:http://rebound.example:18789");
});

test("with no authentication, a stranger's page still cannot call", async () => {
  const gateway = await startGateway({
    config: { auth: { mode: "none" }, plugins: { entries: { "admin-http-rpc": { enabled: true } } } },
  });
  const statusFrom = async (origin) => (await gateway.rpc("status", {}, { origin, bearer: undefined })).status;
  expect(await statusFrom("https://evil.example")).toBe(401);
  expect(await statusFrom(undefined)).toBe(200);
  expect(await gateway.tryConnect()).toBe("ok");
});
