import { sign } from "node:crypto";
import * as protocol from "@openclaw/gateway-protocol";
import fc from "fast-check";
import { Value } from "typebox/value";
import { expect, test } from "vitest";
import { connectParams, newDevice, TOKEN } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { SEEDED } from "../../../harness/model.js";
import { officialClient } from "../../../harness/official-client.js";

const problems = (schema, value) =>
  [...Value.Errors(schema, value)].map(({ instancePath, message }) => `${instancePath} ${message}`);

test("OpenClaw's own client connects, calls and gets ticks", async () => {
  const gateway = await startGateway();
  const { client, hello, events } = await officialClient(gateway.port, { token: TOKEN });
  expect(hello.auth).toEqual({ method: "token", role: "operator", scopes: ["operator.admin"] });
  expect(await client.request("health", {})).toMatchObject({ ok: true });
  expect(await client.request("status", {})).toMatchObject({ pid: process.pid, connections: 1 });
  gateway.clock.advance(30_000);
  await expect.poll(() => events).toMatchObject([{ event: "tick", seq: 1 }]);
});

test("OpenClaw's own client reads a lock, and its wait", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { exemptLoopback: false } } } });
  await gateway.lock();
  const { error } = await officialClient(gateway.port, { token: TOKEN });
  expect(error).toMatchObject({ retryAfterMs: 300_000, retryable: true, details: { code: "AUTH_RATE_LIMITED" } });
});

test("every frame fits OpenClaw's schemas", async () => {
  const gateway = await startGateway();
  const admin = await gateway.connect({ token: TOKEN, device: newDevice() });
  await gateway.lock({ from: "203.0.113.1" });
  const others = await Promise.all(
    [{ from: "203.0.113.1" }, { token: "wrong" }, { token: TOKEN, device: newDevice(), from: "203.0.113.2" }].map(
      gateway.connect,
    ),
  );
  for (let count = 0; count < 31; count++) await admin.call("update.run");
  await admin.ask("device.pair.reject", { requestId: others[2].error.details.requestId });
  const setup = await admin.ask("device.pair.setupCode");
  await admin.ask("gateway.restart.request");
  await admin.closed;

  for (const frame of [admin, ...others].flatMap(({ frames }) => frames)) {
    expect(problems(frame.type === "res" ? protocol.ResponseFrameSchema : protocol.EventFrameSchema, frame)).toEqual(
      [],
    );
  }
  // The published schema is older than the gateway that it describes, and lacks this one field.
  const { method: _method, ...auth } = admin.hello.auth;
  expect(problems(protocol.HelloOkSchema, { ...admin.hello, auth })).toEqual([]);
  const { ProtocolSchemas: schemas } = await import("@openclaw/gateway-protocol/schema");
  expect(problems(schemas.ShutdownEvent, await admin.event("shutdown"))).toEqual([]);
  expect(problems(schemas.DevicePairRequestedEvent, await admin.event("device.pair.requested"))).toEqual([]);
  expect(problems(schemas.DevicePairResolvedEvent, await admin.event("device.pair.resolved"))).toEqual([]);
  expect(problems(schemas.DevicePairSetupCodeResult, setup)).toEqual([]);
});

test.each([
  ["not JSON", "{", undefined, 1000, ""],
  ["no request", "[]", undefined, 1008, "invalid request frame"],
  ["no connect", '{"type":"req","id":"1","method":"health"}', "invalid handshake: first request must be connect", 1008],
  ["too large", `"${"x".repeat(65_536)}"`, undefined, 1009, ""],
])("a first frame that is %s ends the socket", async (_name, text, message, code, reason = message) => {
  const socket = await (await startGateway()).open();
  socket.ws.send(text);
  expect(await socket.closed).toEqual({ code, reason });
  expect(socket.frames[1]?.error.message).toBe(message);
});

test.each([
  [{ params: { surprise: 1 } }, "invalid connect params: unexpected property 'surprise'", 1008],
  [
    { params: { client: { id: "cli" } } },
    "invalid connect params: at /client: must have required property 'version'",
    1008,
  ],
  [{ params: { maxProtocol: 3, minProtocol: 3 } }, "protocol mismatch", 1002],
  [{ params: { maxProtocol: 5, minProtocol: 5 } }, "protocol mismatch", 1002],
  [{ role: "king" }, "invalid role", 1008],
  [{ role: "node" }, "device identity required", 1008],
  [
    { client: { id: "openclaw-control-ui" }, origin: "http://localhost" },
    "control ui requires device identity (use HTTPS or localhost secure context)",
    1008,
  ],
  [{ device: { ...newDevice(), id: "0".repeat(64) } }, "device identity mismatch", 1008],
  [{ device: { ...newDevice(), claim: { signedAt: 1 } } }, "device signature expired", 1008],
  [{ device: { ...newDevice(), claim: { nonce: " " } } }, "device nonce required", 1008],
  [{ device: { ...newDevice(), claim: { nonce: "old" } } }, "device nonce mismatch", 1008],
  [{ device: { ...newDevice(), privateKey: newDevice().privateKey } }, "device signature invalid", 1008],
])("refusal %# comes before any comparison", async (options, message, code) => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { exemptLoopback: false } } } });
  const socket = await gateway.connect({ token: "wrong", ...options });
  expect(socket.error.message).toEqual(message);
  expect(await socket.closed).toEqual({ code, reason: message });
  expect(gateway.events).toEqual([]);
});

test("a probe may still speak version 3", async () => {
  const gateway = await startGateway();
  expect(
    await gateway.tryConnect({ token: TOKEN, client: { mode: "probe" }, params: { minProtocol: 3, maxProtocol: 3 } }),
  ).toBe("ok");
});

test("either field carries the secret, trimmed; with both, the mode's decides", async () => {
  const gateway = await startGateway({ config: { auth: { token: undefined, password: "pässword" } } });
  expect(await gateway.tryConnect({ token: " pässword " })).toBe("ok");
  expect(await gateway.tryConnect({ password: "pässword", token: "x" })).toBe("ok");
  expect(await gateway.tryConnect({ password: "x", token: "pässword" })).toBe("AUTH_PASSWORD_MISMATCH");
  expect(await gateway.tryConnect({ password: " " })).toBe("AUTH_PASSWORD_MISSING");
  const inUtf8 = { bearer: Buffer.from("pässword").toString("latin1"), body: Buffer.from('{"method":"health"}') };
  expect((await gateway.rpc("health", {}, inUtf8)).status).toBe(200);
});

test("the secret without a device gives scopes to a local CLI only", async () => {
  const gateway = await startGateway();
  for (const options of [
    { from: "203.0.113.1" },
    { origin: "http://localhost:1" },
    { client: { id: "test", mode: "test" } },
  ]) {
    const socket = await gateway.connect({ token: TOKEN, ...options });
    expect((await socket.call("health")).ok).toBe(true);
    expect((await socket.call("status")).error).toEqual({
      code: "FORBIDDEN",
      message: "missing scope: operator.read",
      details: { code: "MISSING_SCOPE", missingScope: "operator.read", requiredScopes: ["operator.read"] },
    });
    expect((await socket.call("no.such")).error.message).toBe("missing scope: operator.admin");
  }
});

test("mistakes after the handshake leave the socket open", async () => {
  const admin = await (await startGateway()).admin();
  admin.ws.send("{");
  expect((await admin.call("connect")).error.message).toBe("connect is only valid as the first request");
  expect((await admin.call("constructor")).error.message).toBe("unknown method: constructor");
  expect(admin.frames[2].error.message).toBe("invalid request frame");
});

test("requests sent behind a connect are answered after it, up to fifteen", async () => {
  const gateway = await startGateway();
  for (const [count, expected] of [
    [15, true],
    [16, undefined],
  ]) {
    const socket = await gateway.open();
    const params = connectParams({ token: TOKEN, device: newDevice() }, await socket.event("connect.challenge"));
    socket.ws._socket.cork();
    const replies = [socket.call("connect", params), ...Array.from({ length: count }, () => socket.call("health"))];
    socket.ws._socket.uncork();
    expect((await Promise.all(replies)).at(-1)?.ok).toBe(expected);
    if (!expected) expect((await socket.closed).reason).toBe("too many pending handshake frames");
  }
});

test("a peer that stops answering pings is dropped", async () => {
  const gateway = await startGateway();
  const [deaf, alive] = await Promise.all([
    gateway.connect({ token: TOKEN, socket: { autoPong: false } }),
    gateway.admin(),
  ]);
  for (let round = 0; round < 2; round++) {
    gateway.clock.advance(25_000);
    await alive.ask("health");
    await alive.ask("health");
  }
  expect((await deaf.closed).code).toBe(1006);
});

test("no connect frame, however mangled, gets in or causes a fault", async () => {
  const gateway = await startGateway();
  const device = newDevice();
  const paths = [
    "minProtocol",
    "client",
    "client.id",
    "client.platform",
    "role",
    "scopes",
    "auth",
    "auth.token",
    "auth.deviceToken",
    "auth.bootstrapToken",
    "device",
    "device.id",
    "device.publicKey",
    "device.signature",
    "device.signedAt",
    "permissions",
    "__proto__",
  ];
  const edits = fc.array(
    fc.tuple(fc.constantFrom(...paths), fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.string({ unit: "binary" }))),
    { minLength: 1, maxLength: 3 },
  );
  const property = fc.asyncProperty(edits, async (changes) => {
    const socket = await gateway.open();
    const params = connectParams({ token: "wrong", device }, await socket.event("connect.challenge"));
    for (const [path, value] of changes) {
      const [outer, inner] = path.split(".");
      Object.defineProperty(params, outer, {
        value: inner ? { ...params[outer], [inner]: value } : value,
        enumerable: true,
        configurable: true,
      });
    }
    expect((await socket.call("connect", params)).ok).toBe(false);
    expect([1002, 1008]).toContain((await socket.closed).code);
  });
  await fc.assert(property, { ...SEEDED, numRuns: Number(process.env.FUZZ_RUNS ?? 20_000) / 50 });
  expect(gateway.logs.filter(({ level }) => level === "error")).toEqual([]);
});

test("a proof may be of version 2, and two minutes off", async () => {
  const gateway = await startGateway();
  async function accepts(skewMs) {
    const socket = await gateway.open();
    const { id, publicKey, privateKey } = newDevice();
    const { nonce, ts } = await socket.event("connect.challenge");
    const signedAt = ts + skewMs;
    const signature = sign(
      null,
      Buffer.from(`v2|${id}|cli|cli|operator|operator.admin|${signedAt}|${TOKEN}|${nonce}`),
      privateKey,
    ).toString("base64url");
    return (
      await socket.call("connect", {
        ...connectParams({ token: TOKEN }),
        device: { id, publicKey, signature, signedAt, nonce },
      })
    ).ok;
  }
  expect(await accepts(-120_001)).toBe(false);
  expect(await accepts(-120_000)).toBe(true);
  expect(await accepts(120_000)).toBe(true);
  expect(await accepts(120_001)).toBe(false);
});
