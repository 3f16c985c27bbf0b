import { expect, test } from "vitest";
import { startGateway } from "../../../harness/gateway.js";

test("HTTP RPC gives a remote caller scopes only if the config says so", async () => {
  const gateway = await startGateway();
  const from = "203.0.113.1";
  expect((await gateway.rpc("health", {}, { from })).status).toBe(200);
  expect((await gateway.rpc("status", {}, { from })).status).toBe(403);
  gateway.edit({ plugins: { entries: { "admin-http-rpc": { enabled: true } } } });
  expect((await gateway.rpc("status", {}, { from })).json).toMatchObject({
    id: "1",
    ok: true,
    payload: { pid: process.pid },
  });
  expect((await gateway.http("/api/v1/admin/rpc")).status).toBe(405);
  expect((await gateway.rpc("")).status).toBe(400);
});

test("an unknown method is named", async () => {
  const gateway = await startGateway();
  expect((await gateway.rpc("update.hold")).json.error.message).toBe("unknown method: update.hold");
});
