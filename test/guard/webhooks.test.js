import { describe, expect, test } from "vitest";
import { atOnce, HOOK_TOKEN, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { webhooksTo } from "../../harness/timeline.js";

const from = "203.0.113.5";
const local = {};

test("the twentieth failure locks even loopback and the right token, for exactly a minute", async () => {
  const { fail, expectLocked, expectOpen } = webhooksTo(await startGateway());
  await fail(local, { times: 10, at: 0 });
  await fail({ bearer: undefined }, { times: 10, at: 0 });
  await expectLocked(local, { at: 0, retryAfterSeconds: 60 });
  await expectOpen({ from });
  await expectLocked(local, { at: 58_999, retryAfterSeconds: 2 });
  await expectLocked(local, { at: 59_999, retryAfterSeconds: 1 });
  await expectOpen(local, { at: 60_000 });
});

test("the limit is apart from failed authentication, in its numbers, its words and its lock", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 2, lockoutMs: 5 } } } });
  await webhooksTo(gateway).fail({ from }, { times: 20 });
  expect(await gateway.hook({ from })).toMatchObject({
    status: 429,
    text: "Too Many Requests",
    headers: { "retry-after": "60", "content-type": "text/plain; charset=utf-8" },
  });
  expect((await gateway.rpc("health", {}, { from })).status).toBe(200);
  expect((await gateway.http("/hooks/wake", { from })).status).toBe(405);
});

test("a success clears the count; other methods, query tokens and a page without a token are free", async () => {
  const gateway = await startGateway();
  const { fail, expectOpen } = webhooksTo(gateway);
  await fail(local, { times: 19 });
  expect((await gateway.hook({ bearer: undefined, origin: "https://evil.example" })).status).toBe(401);
  expect(await gateway.http("/hooks/wake", { bearer: "wrong" })).toMatchObject({
    status: 405,
    headers: { allow: "POST" },
  });
  expect((await gateway.http("/hooks/wake?token=x", { bearer: HOOK_TOKEN, body: {} })).status).toBe(400);
  await expectOpen({ bearer: undefined, headers: { "x-openclaw-token": HOOK_TOKEN } });
  await fail(local, { times: 20 });
});

test("rebound pages share one key, and lock out no local sender", async () => {
  const gateway = await startGateway();
  const { fail, expectLocked, expectOpen } = webhooksTo(gateway);
  const page = (name) => ({ headers: { host: `${name}.example` } });
  await times(20, (index) => fail(page(`rebound-${index}`)));
  await expectLocked(page("another"));
  await expectOpen(local);
  expect((await gateway.api("unlock", { client: "not-local" })).released).toBe(1);
});

test("rotating through a /64 stops at twenty", async () => {
  const { fail, expectLocked, expectOpen } = webhooksTo(await startGateway());
  await times(20, (index) => fail({ from: `2001:db8::${index + 1}` }));
  await expectLocked({ from: "2001:db8::ffff" });
  await expectOpen({ from: "2001:db8:0:1::1" });
});

test("without a receiver, webhooks are written out, and only valid ones", async () => {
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
  expect(await post("/in/agent", { message: "go" })).toEqual([200, { ok: true, runId: gateway.hooks[1].runId }]);
  expect(await post("/in/mail", [1])).toEqual([200, { ok: true }]);
  expect(await post("/in/wake", {})).toEqual([400, { ok: false, error: "text required" }]);
  expect(await post("/in/wake", "{")).toEqual([400, { ok: false, error: "body is not valid JSON" }]);
  expect(await post("/in", {})).toEqual([404, "Not Found"]);
  expect(await post("/in/other", {})).toEqual([404, "Not Found"]);
  expect(gateway.hooks).toMatchObject([
    { hook: "wake", address: "127.0.0.1", body: { text: "hi" } },
    { hook: "agent" },
    { hook: "mail", body: [1] },
  ]);
});

describe("an idempotency key", () => {
  const agent = (gateway, body, headers) => gateway.http("/hooks/agent", { bearer: HOOK_TOKEN, body, headers });

  test("makes a retry run once and get the same answer, for five minutes", async () => {
    const gateway = await startGateway();
    const body = { message: "go", name: "job" };
    const first = await agent(gateway, body, { "idempotency-key": " k ", "x-openclaw-idempotency-key": "loses" });
    gateway.clock.advanceTo(299_999);
    expect((await agent(gateway, body, { "x-openclaw-idempotency-key": "k" })).json).toEqual(first.json);
    expect((await agent(gateway, { name: "job", message: "go", idempotencyKey: "k" })).json).toEqual(first.json);
    expect(gateway.hooks).toHaveLength(1);
    gateway.clock.advanceTo(300_000);
    expect((await agent(gateway, body, { "idempotency-key": "k" })).json.runId).not.toBe(first.json.runId);
  });

  test("does not join two messages, nor count if it is blank or over 256 characters", async () => {
    const gateway = await startGateway();
    for (const message of ["one", "two"]) await agent(gateway, { message, idempotencyKey: "k" });
    for (const idempotencyKey of [" ", "k".repeat(257)])
      await times(2, () => agent(gateway, { message: "go", idempotencyKey }));
    expect(gateway.hooks).toHaveLength(2 + 2 * 2);
  });

  test("works on a body of any depth", async () => {
    const gateway = await startGateway();
    const body = `{"message":"go","idempotencyKey":"k","deep":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
    expect(await times(2, async () => (await agent(gateway, body)).status)).toEqual([200, 200]);
    expect(gateway.hooks.length).toBe(1);
  });

  test("joins a retry to a delivery that is under way, and lets one that failed be tried again", async () => {
    const calls = [];
    const receiving = (host) =>
      host.webhook("agent", () => new Promise((resolve, reject) => calls.push({ resolve, reject })));
    const gateway = await startGateway({ modules: [receiving] });
    const send = async () => (await agent(gateway, { message: "go", idempotencyKey: "k" })).status;
    const together = atOnce(3, send);
    await times(5, () => gateway.http("/healthz"));
    calls[0].reject(new Error("down"));
    expect(await together).toEqual([500, 500, 500]);
    const again = send();
    await expect.poll(() => calls.length).toBe(2);
    calls[1].resolve();
    expect(await again).toBe(200);
  });
});
