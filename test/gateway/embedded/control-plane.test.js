import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../../harness/cleanup.js";
import { HOOK_TOKEN, newDevice, TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { officialClient } from "../../../harness/official-client.js";
import { freePort, isListening, ROOT } from "../../../harness/programs.js";
import { WRITE_METHODS } from "../../../src/guard/write-methods.ts";

const spend = async (socket, method, count) =>
  tally((await times(count, () => socket.call(method))).map(({ error }) => error?.code ?? "ok"));

describe("the write budget", () => {
  test("allows 30 in a window that opens with the first, invalid ones too", async () => {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    expect((await admin.call("config.patch")).error.message).toBe(
      "invalid config.patch params: must have required property 'raw'",
    );
    gateway.clock.advance(25_461);
    expect(await spend(admin, "config.patch", 29)).toEqual({ INVALID_REQUEST: 29 });
    expect((await admin.call("config.patch")).error).toEqual({
      code: "UNAVAILABLE",
      message: "rate limit exceeded for config.patch; retry after 35s",
      retryable: true,
      retryAfterMs: 34_539,
      details: { method: "config.patch", limit: "30 per 60s" },
    });
    gateway.clock.advance(34_538);
    expect((await admin.call("config.patch")).error.retryAfterMs).toBe(1);
    gateway.clock.advance(1);
    expect(await spend(admin, "config.patch", 31)).toEqual({ INVALID_REQUEST: 30, UNAVAILABLE: 1 });
  });

  test("has a bucket for each method, device and address, and none for a new connection", async () => {
    const gateway = await startGateway();
    const paired = await gateway.paired();
    await spend(await gateway.admin(), "update.run", 30);
    await spend(await gateway.connect(paired), "update.run", 30);
    const callers = [
      { token: TOKEN },
      paired,
      { ...paired, from: "203.0.113.1" },
      { token: TOKEN, device: newDevice() },
    ];
    const codes = await Promise.all(
      callers.map(async (options) => (await (await gateway.connect(options)).call("update.run")).error.code),
    );
    expect(codes).toEqual(["UNAVAILABLE", "UNAVAILABLE", "INVALID_REQUEST", "INVALID_REQUEST"]);
    expect(await gateway.rpc("update.run")).toMatchObject({
      status: 503,
      headers: { "retry-after": "60" },
      json: { id: "1", ok: false },
    });
    expect((await gateway.rpc("update.hold")).json.error.message).toBe("unknown method: update.hold");
  });

  test("costs a caller without the scope nothing, and reads nothing", async () => {
    const gateway = await startGateway();
    const writer = await gateway.connect({ token: TOKEN, scopes: ["operator.write"] });
    expect(await spend(writer, "config.patch", 35)).toEqual({ FORBIDDEN: 35 });
    expect(await spend(writer, "worktrees.create", 31)).toEqual({ INVALID_REQUEST: 30, UNAVAILABLE: 1 });
    expect(await spend(writer, "config.get", 35)).toEqual({ ok: 35 });
    expect(await spend(await gateway.admin(), "config.patch", 30)).toEqual({ INVALID_REQUEST: 30 });
  });

  test("covers OpenClaw's 58 methods", () => {
    expect([WRITE_METHODS.size, WRITE_METHODS.has("config.set"), WRITE_METHODS.has("worktrees.list")]).toEqual([
      58,
      false,
      false,
    ]);
  });
});

test("HTTP RPC gives a remote caller scopes only if the config says so", async () => {
  const gateway = await startGateway();
  const from = "203.0.113.1";
  expect([
    (await gateway.rpc("health", {}, { from })).status,
    (await gateway.rpc("status", {}, { from })).status,
  ]).toEqual([200, 403]);
  gateway.edit({ plugins: { entries: { "admin-http-rpc": { enabled: true } } } });
  expect((await gateway.rpc("status", {}, { from })).json).toMatchObject({
    id: "1",
    ok: true,
    payload: { pid: process.pid },
  });
  expect([(await gateway.http("/api/v1/admin/rpc")).status, (await gateway.rpc("")).status]).toEqual([405, 400]);
});

describe("restarts", () => {
  const phases = (gateway, phase) =>
    gateway.events.filter((event) => event.type === "restart" && event.phase === phase).length;

  test("tell and close clients, keep locks and buckets, and wait out the cooldown together", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from: "203.0.113.1" });
    const first = await gateway.admin();
    await spend(first, "update.run", 30);
    const restart = { ok: true, pid: process.pid, reason: "one", delayMs: 0, cooldownMsApplied: 0, coalesced: false };
    expect(await first.ask("gateway.restart.request", { reason: "one" })).toEqual({
      ok: true,
      status: "scheduled",
      restart,
    });
    expect(await first.closed).toEqual({ code: 1012, reason: "service restart" });
    expect(await first.event("shutdown")).toEqual({ reason: "gateway restarting", restartExpectedMs: 1500 });

    gateway.clock.advance(10_000);
    const second = await gateway.admin();
    expect(await spend(second, "update.run", 1)).toEqual({ UNAVAILABLE: 1 });
    expect(await gateway.tryConnect({ from: "203.0.113.1" })).toBe("AUTH_RATE_LIMITED");
    expect(await second.ask("gateway.restart.request")).toMatchObject({
      status: "scheduled",
      restart: { delayMs: 20_000, cooldownMsApplied: 20_000 },
    });
    expect(await second.ask("gateway.restart.request")).toMatchObject({
      status: "coalesced",
      restart: { delayMs: 20_000, coalesced: true },
    });
    expect(gateway.restart("signal").coalesced).toBe(true);
    gateway.clock.advance(19_999);
    expect(phases(gateway, "started")).toBe(1);
    gateway.clock.advance(1);
    await second.closed;
    expect([phases(gateway, "started"), phases(gateway, "finished")]).toEqual([2, 2]);
  });

  test("the official client comes back by itself", async () => {
    const gateway = await startGateway();
    const official = await officialClient(gateway.port, { token: TOKEN, patient: true });
    await official.client.request("gateway.restart.request", {});
    await expect.poll(() => official.hellos.length).toBe(2);
  });

  test("during one, clients are asked to retry; one that hangs is reported and the old modules stay", async () => {
    let loads = 0;
    const module = (host) =>
      ++loads === 2
        ? new Promise(() => {})
        : host.method(
            "load",
            {},
            (
              (load) => () =>
                load
            )(loads),
          );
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
    expect([
      (await gateway.http("/readyz")).status,
      (await gateway.http("/healthz")).status,
      (await gateway.hook()).status,
    ]).toEqual([503, 200, 503]);

    gateway.clock.advance(30_000);
    await expect.poll(() => phases(gateway, "failed")).toBe(1);
    expect((await gateway.rpc("load")).json.payload).toBe(1);
    gateway.restart("second");
    await expect.poll(async () => (await gateway.rpc("load")).json.payload).toBe(3);
  });

  test("a new port moves the listener; a busy one leaves it where it is", async () => {
    const [first, second, other] = [await freePort(), await freePort(), await startGateway()];
    const gateway = await startGateway({ port: undefined, config: { gateway: { port: first } } });
    gateway.edit({ gateway: { port: second } });
    await expect.poll(() => phases(gateway, "finished")).toBe(1);
    expect([gateway.port, await isListening(first), (await gateway.cli("status")).code]).toEqual([second, false, 0]);
    gateway.edit({ gateway: { port: other.port } });
    gateway.clock.advance(30_000);
    await expect.poll(() => phases(gateway, "failed")).toBe(1);
    expect([gateway.port, await gateway.tryConnect({ token: TOKEN })]).toEqual([second, "ok"]);
  });
});

describe("modules", () => {
  test("the example adds a method, a write, an event and a receiver", async () => {
    const gateway = await startGateway({ modules: [join(ROOT, "examples/notes.mjs")] });
    const [admin, stranger] = [await gateway.admin(), await gateway.connect({ token: TOKEN, scopes: [] })];
    expect((await gateway.http("/hooks/note", { bearer: HOOK_TOKEN, body: { text: "a" } })).json).toEqual({
      ok: true,
      text: "a",
      from: "127.0.0.1",
    });
    expect((await gateway.http("/hooks/note", { bearer: HOOK_TOKEN, body: {} })).status).toBe(400);
    expect(await admin.event("notes.added")).toMatchObject({ text: "a" });
    expect((await admin.ask("notes.list")).notes).toHaveLength(1);
    expect(await spend(admin, "notes.add", 31)).toEqual({ INVALID_REQUEST: 30, UNAVAILABLE: 1 });
    await stranger.ask("health");
    expect(stranger.frames.some(({ event }) => event === "notes.added")).toBe(false);
  });

  test("cannot loosen one of OpenClaw's writes, and their faults stay in the log", async () => {
    const module = (host) => {
      host.method("plugins.install", { scope: "operator.read", write: false }, () => "installed");
      host.method("broken", {}, () => Promise.reject(new Error("private detail")));
      host.method("not.json", {}, () => 1n);
      host.webhook("wake", () => Promise.reject(new Error("private detail")));
    };
    const gateway = await startGateway({ modules: [module] });
    const admin = await gateway.admin();
    expect(
      await spend(await gateway.connect({ token: TOKEN, scopes: ["operator.read"] }), "plugins.install", 1),
    ).toEqual({ FORBIDDEN: 1 });
    expect(await spend(admin, "plugins.install", 31)).toEqual({ ok: 30, UNAVAILABLE: 1 });
    expect([(await admin.call("broken")).ok, (await admin.call("not.json")).ok, (await gateway.hook()).status]).toEqual(
      [false, false, 500],
    );
    expect([
      JSON.stringify(admin.frames).includes("private"),
      JSON.stringify(gateway.logs).includes("private"),
    ]).toEqual([false, true]);
  });

  test("are cleaned up at a restart and at the close", async () => {
    const cleaned = [];
    const gateway = await startGateway({ modules: [() => () => cleaned.push(true)] });
    gateway.restart("test");
    await expect.poll(() => cleaned.length).toBe(1);
    await gateway.close();
    expect(cleaned.length).toBe(2);
  });

  test("that are missing, malformed or clash stop start-up by name", async () => {
    const path = join(scratch(), "module.mjs");
    await expect(startGateway({ modules: [path] })).rejects.toThrow(`module ${path}: no such file`);
    writeFileSync(path, "export const nothing = 1;");
    await expect(startGateway({ modules: [path] })).rejects.toThrow("its default export must be a function");
    await expect(startGateway({ modules: [(host) => host.method("health", {}, () => {})] })).rejects.toThrow(
      "health is already served",
    );
  });
});
