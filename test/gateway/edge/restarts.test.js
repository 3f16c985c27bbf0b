import { expect, test } from "vitest";
import { TOKEN } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { officialClient } from "../../../harness/official-client.js";
import { freePort, isListening } from "../../../harness/programs.js";

import { connectsTo, writesTo } from "../../../harness/timeline.js";

const phases = (gateway, phase) =>
  gateway.events.filter((event) => event.type === "restart" && event.phase === phase).length;

test("a restart tells its clients and closes them", async () => {
  const admin = await (await startGateway()).admin();
  expect(await admin.ask("gateway.restart.request", { reason: "one" })).toEqual({
    ok: true,
    status: "scheduled",
    restart: { ok: true, pid: process.pid, reason: "one", delayMs: 0, cooldownMsApplied: 0, coalesced: false },
  });
  expect(await admin.event("shutdown")).toEqual({ reason: "gateway restarting", restartExpectedMs: 1500 });
  expect(await admin.closed).toEqual({ code: 1012, reason: "service restart" });
});

test("requests within 30 seconds of a restart wait for the cooldown's end, and share one restart", async () => {
  const gateway = await startGateway();
  const { clock } = gateway;
  gateway.restart("first");
  await expect.poll(() => phases(gateway, "finished")).toBe(1);

  clock.advanceTo(10_000);
  const admin = await gateway.admin();
  expect(await admin.ask("gateway.restart.request")).toMatchObject({
    status: "scheduled",
    restart: { delayMs: 20_000, cooldownMsApplied: 20_000 },
  });

  clock.advanceTo(15_000);
  expect(await admin.ask("gateway.restart.request")).toMatchObject({
    status: "coalesced",
    restart: { delayMs: 15_000, coalesced: true },
  });
  expect(gateway.restart("signal").coalesced).toBe(true);

  clock.advanceTo(29_999);
  expect(phases(gateway, "started")).toBe(1);

  clock.advanceTo(30_000);
  await admin.closed;
  expect(phases(gateway, "started")).toBe(2);
  expect(phases(gateway, "finished")).toBe(2);
});

test("locks and spent budgets outlive a restart", async () => {
  const gateway = await startGateway();
  const { fail, expectLocked } = connectsTo(gateway);
  const { spend, expectExhausted } = writesTo(gateway);
  const guesser = { from: "203.0.113.1" };
  await fail(guesser, { times: 10, at: 0 });
  await spend(await gateway.admin(), "update.run", { times: 30, at: 0 });

  gateway.restart("test");
  await expect.poll(() => phases(gateway, "finished")).toBe(1);
  await expectLocked(guesser, { at: 10_000, retryAfterMs: 290_000 });
  await expectExhausted(await gateway.admin(), "update.run", { at: 10_000, retryAfterMs: 50_000 });
});

test("the official client comes back by itself", async () => {
  const gateway = await startGateway();
  const official = await officialClient(gateway.port, { token: TOKEN, patient: true });
  await official.client.request("gateway.restart.request", {});
  await expect.poll(() => official.hellos.length).toBe(2);
});

test("during a restart, clients are asked to retry; one that hangs is reported and the old modules stay", async () => {
  let loads = 0;
  const module = (host) => {
    const load = ++loads;
    if (load === 2) return new Promise(() => {});
    host.method("load", {}, () => load);
  };
  const gateway = await startGateway({ modules: [module] });
  gateway.restart("first");
  await expect.poll(() => loads).toBe(2);
  const waiting = await gateway.connect({ token: "wrong", from: "203.0.113.1" });
  expect(waiting.error).toEqual({
    code: "UNAVAILABLE",
    message: "gateway starting; retry shortly",
    retryable: true,
    retryAfterMs: 500,
    details: { reason: "startup-sidecars" },
  });
  expect(await waiting.closed).toEqual({ code: 1013, reason: "gateway starting" });
  expect((await gateway.http("/readyz")).status).toBe(503);
  expect((await gateway.http("/healthz")).status).toBe(200);
  expect((await gateway.hook()).status).toBe(503);

  gateway.clock.advance(30_000);
  await expect.poll(() => phases(gateway, "failed")).toBe(1);
  expect((await gateway.rpc("load")).json.payload).toBe(1);
  gateway.restart("second");
  await expect.poll(async () => (await gateway.rpc("load")).json.payload).toBe(3);
});

test("a new port moves the listener; a busy one leaves it where it is", async () => {
  const first = await freePort();
  const second = await freePort();
  const other = await startGateway();
  const gateway = await startGateway({ port: undefined, config: { gateway: { port: first } } });
  gateway.edit({ gateway: { port: second } });
  await expect.poll(() => phases(gateway, "finished")).toBe(1);
  expect(gateway.port).toEqual(second);
  expect(await isListening(first)).toBe(false);
  expect((await gateway.cli("status")).code).toBe(0);
  gateway.edit({ gateway: { port: other.port } });
  gateway.clock.advance(30_000);
  await expect.poll(() => phases(gateway, "failed")).toBe(1);
  expect(gateway.port).toEqual(second);
  expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
});
