import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../../harness/cleanup.js";
import { HOOK_TOKEN, TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { ROOT } from "../../../harness/programs.js";

const spend = async (socket, method, count) =>
  tally((await times(count, () => socket.call(method))).map(({ error }) => error?.code ?? "ok"));

describe("modules", () => {
  test("the example adds a method, a write, an event and a receiver", async () => {
    const gateway = await startGateway({ modules: [join(ROOT, "examples/notes.mjs")] });
    const admin = await gateway.admin();
    const stranger = await gateway.connect({ token: TOKEN, scopes: [] });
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
    expect((await admin.call("broken")).ok).toBe(false);
    expect((await admin.call("not.json")).ok).toBe(false);
    expect((await gateway.hook()).status).toBe(500);
    expect(JSON.stringify(admin.frames)).not.toContain("private");
    expect(JSON.stringify(gateway.logs)).toContain("private");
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
