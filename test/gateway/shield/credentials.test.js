// The shield's policy, in front of our own gateway, whose events show exactly which guesses reached it.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { atOnce, connectParams, HOOK_TOKEN, newDevice, TOKEN, tally, times } from "../../../harness/clients.js";
import { bootstrapToken, NODE, watchChallenge, watchConnect } from "../../../harness/devices.js";
import { startGateway } from "../../../harness/gateway.js";
import { startShield, startTap } from "../../../harness/shield.js";
import { newToken } from "../../../src/guard/secret.ts";

const from = "203.0.113.5";
const MISMATCH = "AUTH_TOKEN_MISMATCH";
const LOCKED = "AUTH_RATE_LIMITED";
const STARTING = "startup-sidecars";
const UNREADABLE = { auth: { token: { source: "exec", id: "x" } }, hooks: { enabled: true, token: "${UNSET}" } };
/** Claims to be a device, with its id and public key, but signs with another key. */
const forgeryOf = (device) => ({ ...device, privateKey: newDevice().privateKey });
const failures = ({ events }) => events.filter(({ type }) => type === "failure").map(({ scope }) => scope);

async function setUp(options, upstreamOptions) {
  const upstream = await startGateway(upstreamOptions);
  const tap = await startTap(upstream.port);
  return { upstream, tap, shield: await startShield(tap.port, options) };
}

test("ordinary guesses never reach the upstream, so our unlock is enough", async () => {
  const { upstream, shield } = await setUp();
  await times(5, () => shield.rpc("health", {}, { from, bearer: "wrong" }));
  expect(
    await times(6, (index) => shield.tryConnect({ from, token: "wrong", device: index % 2 ? newDevice() : undefined })),
  ).toEqual([...Array(5).fill(MISMATCH), LOCKED]);
  expect(tally((await times(21, () => shield.hook({ from, bearer: "wrong" }))).map(({ status }) => status))).toEqual({
    401: 20,
    429: 1,
  });
  expect((await shield.hook({ from })).status).toBe(429);
  expect(failures(upstream)).toEqual([]);
  await shield.cli("unlock", from);
  expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
  expect((await shield.hook({ from })).status).toBe(200);
  expect(upstream.hooks[0].address).toEqual(from);
});

test("a remote client stays remote, and a local one local", async () => {
  const { shield } = await setUp();
  expect(await shield.tryConnect({ from, token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
  expect(await shield.tryConnect({ token: TOKEN, device: newDevice() })).toBe("ok");
  expect((await shield.rpc("status", {}, { headers: { host: "rebound.example" } })).status).toBe(403);
});

test("a proxy that names no client gets 403, on loopback too, but reaches the operator's routes", async () => {
  const { shield } = await setUp({ trustedProxies: ["127.0.0.1"] });
  expect((await shield.rpc("health")).status).toBe(403);
  expect((await shield.api("status")).upstream.reachable).toBe(true);
  expect(JSON.parse((await shield.cli("status", "--json")).stdout).upstream.reachable).toBe(true);
});

test("200 right secrets at once all pass", async () => {
  const { shield } = await setUp();
  expect(tally(await atOnce(200, () => shield.tryConnect({ from, token: TOKEN })))).toEqual({ ok: 200 });
});

describe("while an address is locked", () => {
  test("its flood opens no upstream socket, and its paired device gets in on the second try", async () => {
    const { tap, shield } = await setUp();
    const paired = await shield.paired();
    await shield.lock({ from });
    const before = tap.connections;
    const kinds = [
      { token: "wrong" },
      { token: TOKEN },
      {},
      { token: newToken(), device: newDevice() },
      { ...paired, device: forgeryOf(paired.device), token: TOKEN },
    ];
    const flood = () => atOnce(60, (index) => shield.tryConnect({ from, ...kinds[index % kinds.length] }));
    expect(tally(await flood())).toEqual({ [LOCKED]: 60 });
    expect((await shield.rpc("health", {}, { from })).status).toBe(429);
    expect(tap.connections).toEqual(before);

    for (const shown of [
      paired,
      { ...paired, token: paired.deviceToken },
      { device: paired.device, token: paired.deviceToken, password: "wrong" },
    ]) {
      const [, socket] = await Promise.all([flood(), shield.persist({ from, ...shown })]);
      expect(socket.code).toBe("ok");
      expect(socket.tries).toBe(2);
      expect((await socket.call("status")).ok).toBe(true);
    }
    expect(tap.connections).toBe(before + 3);
  });

  test("a stranger with made-up device tokens can open few sockets, and cannot take the one that a paired device needs", async () => {
    const { tap, shield } = await setUp();
    const paired = await shield.paired();
    await shield.lock({ from });
    const before = tap.connections;
    await times(30, () => shield.tryConnect({ from, device: newDevice(), deviceToken: newToken() }));
    expect((await shield.persist({ from, ...paired })).code).toBe("ok");
    expect(tap.connections - before).toBe(1);
  });

  test("known device tokens are kept across restarts, as digests only", async () => {
    const { tap, shield } = await setUp();
    const { device, deviceToken } = await shield.paired();
    await shield.close();
    expect(readFileSync(join(shield.stateDir, "known.jsonl"), "utf8")).not.toContain(deviceToken);
    const next = await startShield(tap.port, { directory: shield.directory });
    await next.lock({ from });
    expect((await next.persist({ from, device, token: deviceToken })).code).toBe("ok");
  });
});

test("a client that keeps opening sockets without logging in soon costs the upstream none, and can still log in", async () => {
  const { tap, shield } = await setUp();
  await times(60, () => shield.tryConnect({ from }));
  expect(tap.connections).toBeLessThan(16);
  expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
});

test.each([
  ["a wrong token beside a good device token", (paired) => ({ ...paired, token: "wrong" }), "ok", ["shared-secret"]],
  ["a wrong password beside one", (paired) => ({ ...paired, password: "wrong" }), "ok", []],
  [
    "a guess shaped like a device token",
    () => ({ device: newDevice(), token: newToken() }),
    MISMATCH,
    ["shared-secret"],
  ],
  [
    "the same guess in both fields",
    (_paired, guess = newToken()) => ({ device: newDevice(), token: guess, deviceToken: guess }),
    "AUTH_DEVICE_TOKEN_MISMATCH",
    ["shared-secret", "device-token"],
  ],
  [
    "a malformed device token",
    () => ({ device: newDevice(), deviceToken: "x" }),
    "AUTH_DEVICE_TOKEN_MISMATCH",
    ["device-token"],
  ],
  [
    "a wrong setup code",
    () => ({ ...NODE, device: newDevice(), bootstrapToken: "x" }),
    "AUTH_BOOTSTRAP_TOKEN_INVALID",
    ["bootstrap-token"],
  ],
  [
    "a guess behind a bad proof",
    () => ({ device: { ...newDevice(), claim: { nonce: "x" } }, token: "wrong" }),
    "DEVICE_AUTH_NONCE_MISMATCH",
    [],
  ],
  [
    "a guess from a refused origin",
    () => ({ token: "wrong", origin: "https://evil.example" }),
    "CONTROL_UI_ORIGIN_NOT_ALLOWED",
    ["refused-origin"],
  ],
  ["a guess on an unusual path", () => ({ token: "wrong", path: "/any/where?x=1" }), MISMATCH, ["shared-secret"]],
])("%s is charged as it should be", async (_name, credentials, code, charged) => {
  const { shield } = await setUp();
  expect(await shield.tryConnect({ from, ...credentials(await shield.paired()) })).toEqual(code);
  expect(failures(shield)).toEqual(charged);
});

test("a device that was paired before the shield gets in free", async () => {
  const { upstream, shield } = await setUp();
  const { device, deviceToken } = await upstream.paired();
  expect(await shield.tryConnect({ from, device, token: deviceToken })).toBe("ok");
  expect(failures(shield)).toEqual([]);
});

test("a watch connects through it, and its wrong tokens and challenges are counted", async () => {
  const { upstream, shield } = await setUp();
  const attempt = async (token) =>
    (
      await watchConnect(shield, await watchChallenge(shield, from), {
        from,
        device: newDevice(),
        bootstrapToken: token,
      })
    ).status;
  expect(await attempt("wrong")).toBe(401);
  expect(await attempt(await bootstrapToken(await upstream.admin()))).toBe(200);
  expect(failures(shield)).toEqual(["watch-challenge", "bootstrap-token", "watch-challenge"]);
});

test("secrets that it cannot read are counted from the upstream's verdict, ten at most", async () => {
  const { upstream, shield } = await setUp(
    { config: UNREADABLE },
    { config: { auth: { rateLimit: { maxAttempts: 1000 } } } },
  );
  expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
  expect((await shield.rpc("health", {}, { from })).status).toBe(200);
  expect((await shield.hook({ from })).status).toBe(200);
  await times(4, () => shield.tryConnect({ from, token: "wrong" }));
  expect(
    tally((await atOnce(100, () => shield.rpc("health", {}, { from, bearer: "wrong" }))).map(({ status }) => status)),
  ).toEqual({ 401: 6, 429: 94 });
  await atOnce(100, () => shield.hook({ from, bearer: "wrong" }));
  expect(tally(failures(upstream))).toEqual({ "shared-secret": 10, webhook: 20 });
  expect((await shield.hook({ from })).status).toBe(429);
});

test("a lock of the upstream's own shows in explain and unlock", async () => {
  const { upstream, shield } = await setUp();
  await upstream.lock({ from });
  expect((await shield.connect({ from, token: TOKEN })).error).toMatchObject({
    retryAfterMs: 300_000,
    details: { code: LOCKED },
  });
  for (const command of ["explain", "unlock"])
    expect((await shield.cli(command, from)).stdout).toContain("It ends in 5m");
});

test("unlock asks the upstream for a lock that the shield has never met, and fails while it stands", async () => {
  const { upstream, shield } = await setUp();
  await upstream.lock({ from });
  await shield.lock({ from });
  expect(await shield.cli("unlock", "--all")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^203\.0\.113\.5 is still locked out/),
  });
  expect((await shield.cli("unlock", "192.0.2.1")).code).toBe(0);
});

test("unlock knows of a lock that the upstream started with the shield's, for a stale device token", async () => {
  const { shield } = await setUp();
  await shield.lock({ from, device: newDevice(), token: undefined, deviceToken: "a".repeat(43) });
  expect(await shield.api("unlock", { client: from })).toMatchObject({ released: 1, isFree: false, upstreamLocks: 1 });
});

describe("an outage", () => {
  test("gets the starting reply and 503, counts nothing, and ends by itself", async () => {
    const { tap, shield } = await setUp();
    await expect.poll(() => tap.connections).toBe(1);
    tap.set("down");
    await expect.poll(() => shield.logs.at(-1).msg).toBe("upstream does not answer");
    const refused = await shield.connect({ from, token: "wrong" });
    expect(refused.error.retryAfterMs).toBe(500);
    expect(await refused.closed).toEqual({ code: 1013, reason: "gateway starting" });
    expect((await shield.api("status")).upstream.reachable).toBe(false);
    expect(tally(await times(30, () => shield.tryConnect({ from, token: "wrong" })))).toEqual({ [STARTING]: 30 });
    expect((await shield.hook({ from, bearer: "wrong" })).status).toBe(503);
    expect((await shield.rpc("health", {}, { from, bearer: "wrong" })).status).toBe(503);
    expect((await shield.http("/gatewarden/")).status).toBe(200);
    expect(failures(shield)).toEqual([]);
    tap.set("up");
    await expect.poll(() => shield.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(shield.logs.filter(({ msg }) => msg.startsWith("upstream")).map(({ level }) => level)).toEqual([
      "error",
      "info",
    ]);
  });

  test("in which the upstream is silent for a minute is answered in the same way", async () => {
    const { tap, shield } = await setUp();
    await expect.poll(() => tap.connections).toBe(1);
    tap.mode = "frozen";
    const connecting = shield.tryConnect({ from, token: TOKEN });
    const requesting = shield.hook({ from });
    await expect.poll(() => tap.connections).toBe(3);
    shield.clock.advanceTo(5000);
    await expect.poll(() => tap.connections).toBe(4);
    shield.clock.advanceTo(60_000);
    expect(await connecting).toBe(STARTING);
    expect((await requesting).status).toBe(503);
  });

  test("fails the probes of a balancer that names no client", async () => {
    const { tap, shield } = await setUp({ trustedProxies: ["127.0.0.1"] });
    const probe = async (path) => (await shield.http(path)).status;
    const paths = ["/readyz", "/startupz", "/healthz"];
    expect((await shield.http("/readyz")).json).toEqual({ ready: true });
    for (const path of paths) expect(await probe(path), path).toBe(200);
    tap.set("down");
    for (const path of paths) await expect.poll(() => probe(path)).toBe(503);
    expect(shield.events.map(({ type }) => type)).toEqual(["outage"]);
  });

  test("that is a restart passes on the event and the close code", async () => {
    const { shield } = await setUp();
    const admin = await shield.admin();
    await admin.ask("gateway.restart.request");
    expect(await admin.closed).toEqual({ code: 1012, reason: "service restart" });
    expect((await admin.event("shutdown")).reason).toBe("gateway restarting");
  });
});

test("a revoked token is forgotten, and no longer passes a lock", async () => {
  const { upstream, shield } = await setUp();
  const { device, deviceToken } = await shield.paired();
  await upstream.rpc("device.token.revoke", { deviceId: device.id, role: "operator" });
  expect(await shield.tryConnect({ from, device, deviceToken })).toBe("AUTH_DEVICE_TOKEN_MISMATCH");
  await shield.lock({ from });
  expect((await shield.rpc("health", {}, { from, bearer: deviceToken })).status).toBe(429);
});

test("for tokens that it does not know, a locked client gets two upstream sockets a second", async () => {
  const { tap, shield } = await setUp();
  await shield.lock({ from });
  const before = tap.connections;
  const flood = (round) =>
    times(10, (index) =>
      shield.tryConnect({
        from,
        device: newDevice(),
        deviceToken: newToken(),
        headers: { host: `${round}-${index}.example` },
      }),
    );
  await flood(1);
  shield.clock.advance(1000);
  await flood(2);
  expect(tap.connections - before).toBe(4);
});

test("a guess that has gone up is counted even if its sender hangs up at once", async () => {
  const { upstream, shield } = await setUp();
  const socket = await shield.open({ from });
  socket.call(
    "connect",
    connectParams({ device: newDevice(), token: newToken() }, await socket.event("connect.challenge")),
  );
  socket.ws._socket.end();
  await expect.poll(() => [failures(upstream), failures(shield)]).toEqual([["shared-secret"], ["shared-secret"]]);
});

describe("a changed secret", () => {
  const NEW = { auth: { token: "new" }, hooks: { enabled: true, token: "new for hooks" } };

  test("is followed, and once the upstream has accepted it the old one stays here; the file is never written", async () => {
    const { upstream, shield } = await setUp();
    for (const each of [upstream, shield]) each.edit(NEW);
    const text = readFileSync(shield.configPath, "utf8");
    expect(await shield.tryConnect({ from, token: "new" })).toBe("ok");
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe(MISMATCH);
    expect(failures(upstream)).toEqual([]);
    await shield.close();
    expect(readFileSync(shield.configPath, "utf8")).toBe(text);
  });

  test("leaves the old one working while the upstream accepts it, but not on our own routes", async () => {
    const { upstream, shield } = await setUp();
    shield.edit({ auth: { token: "between" } });
    shield.edit(NEW);
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect((await shield.rpc("health", {}, { from })).status).toBe(200);
    expect((await shield.hook({ from })).status).toBe(200);
    expect((await shield.http("/gatewarden/api/status", { from, bearer: TOKEN })).status).toBe(401);
    expect(await shield.tryConnect({ from, token: "wrong" })).toBe(MISMATCH);
    expect(failures(upstream)).toEqual([]);
  });

  test("ends the old one when the upstream has refused it once", async () => {
    const { upstream, shield } = await setUp();
    for (const each of [upstream, shield]) each.edit(NEW);
    expect(await times(3, () => shield.tryConnect({ from, token: TOKEN }))).toEqual(Array(3).fill(MISMATCH));
    expect(failures(upstream)).toHaveLength(1);
    expect(failures(shield)).toHaveLength(3);
  });

  test("works as soon as the upstream has it, before the shield has read the file", async () => {
    const { upstream, shield } = await setUp();
    upstream.edit(NEW);
    writeFileSync(shield.configPath, readFileSync(upstream.configPath));
    shield.clock.advance(250);
    expect(await shield.tryConnect({ from, token: "new" })).toBe("ok");
    expect((await shield.hook({ from, bearer: NEW.hooks.token })).status).toBe(200);
    expect(failures(shield)).toEqual([]);
  });

  test.each([
    ["moves the hooks", { enabled: true, token: HOOK_TOKEN, path: "/moved" }],
    ["switches them off", { enabled: false }],
  ])("that %s leaves guesses at the old path counted", async (_how, hooks) => {
    const { shield } = await setUp();
    shield.edit({ hooks });
    expect((await shield.hook({ from })).status).toBe(200);
    await times(20, () => shield.hook({ from, bearer: "wrong" }));
    expect(failures(shield)).toEqual(Array(20).fill("webhook"));
  });

  test("that the upstream refuses is logged, and from then on the upstream judges", async () => {
    const { shield } = await setUp({ config: NEW });
    expect(await shield.tryConnect({ from, token: "new" })).toBe(MISMATCH);
    expect(shield.logs.at(-1).msg).toContain("restart OpenClaw");
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
  });
});

describe("a device that the upstream has admitted", () => {
  const elsewhere = "198.51.100.7";
  const connectAs = async (shield, device, options) => (await shield.persist({ from, device, ...options })).code;

  test.each([
    ["that the shield reads", undefined],
    ["that it cannot read", UNREADABLE],
  ])("gets in on the secret %s while its address is locked", async (_which, config) => {
    const { shield } = await setUp({ config }, { config: { auth: { rateLimit: { maxAttempts: 1000 } } } });
    const { device } = await shield.paired();
    await times(10, () => shield.rpc("health", {}, { from, bearer: "stale" }));
    expect(await connectAs(shield, device, { token: TOKEN, password: TOKEN })).toBe("ok");
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe(LOCKED);
  });

  test("locks only itself with a stale secret, wherever it connects from, until its id is unlocked", async () => {
    const { shield } = await setUp();
    const { device } = await shield.paired();
    await shield.lock({ from, device });
    expect(await connectAs(shield, device, { from: elsewhere, token: TOKEN })).toBe(LOCKED);
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(shield.events.find(({ type }) => type === "lock")).toMatchObject({ key: device.id, address: from });
    await shield.cli("unlock", device.id);
    expect(await connectAs(shield, device, { token: TOKEN })).toBe("ok");
  });

  test("gets ten guesses, which its device token does not renew", async () => {
    const { shield } = await setUp();
    const paired = await shield.paired();
    const codes = await times(12, async () => {
      await shield.persist({ from, ...paired });
      return connectAs(shield, paired.device, { token: "wrong" });
    });
    expect(tally(codes)).toEqual({ [MISMATCH]: 10, [LOCKED]: 2 });
  });

  test("gives a stranger nothing: not by its id, nor by a key that was never admitted", async () => {
    const { shield } = await setUp();
    const { device } = await shield.paired();
    const pending = newDevice();
    expect(await connectAs(shield, pending, { token: TOKEN })).toBe("PAIRING_REQUIRED");
    const forged = await times(20, () => connectAs(shield, forgeryOf(device), { token: "wrong" }));
    expect(tally(forged)).toEqual({ DEVICE_AUTH_SIGNATURE_INVALID: 20 });
    await shield.lock({ from });
    for (const stranger of [forgeryOf(device), { ...newDevice(), id: device.id }, pending])
      expect(await connectAs(shield, stranger, { token: TOKEN })).toBe(LOCKED);
    expect(await connectAs(shield, device, { token: TOKEN })).toBe("ok");
  });

  test.each([
    ["is closed as removed", (open) => open.closed],
    ["is told that it is not paired", (_open, retry) => retry()],
  ])("loses its own count when it %s", async (how, learn) => {
    const { upstream, shield } = await setUp();
    const { device } = await shield.paired();
    const open = how.includes("closed") && (await shield.connect({ from, device, token: TOKEN }));
    await upstream.rpc("device.pair.remove", { deviceId: device.id });
    await learn(open, () => connectAs(shield, device, { token: TOKEN }));
    await shield.lock({ from });
    expect(await connectAs(shield, device, { token: TOKEN })).toBe(LOCKED);
  });

  test("loses it after 100 refusals in a row, counted across restarts, and is no new device when it gets in", async () => {
    const { tap, shield } = await setUp();
    const { device, deviceToken } = await shield.paired();
    const refuse = (gateway, rounds) =>
      times(rounds, async () => {
        gateway.clock.advance(300_000);
        await gateway.lock({ from, device });
      });
    await refuse(shield, 9);
    await shield.close();
    const next = await startShield(tap.port, { directory: shield.directory });
    await refuse(next, 1);
    await next.tryConnect({ from, device, token: "wrong" });
    expect(tally(next.events.filter(({ type }) => type === "failure").map(({ client }) => client))).toEqual({
      [device.id]: 10,
      [from]: 1,
    });
    expect((await next.persist({ from: "192.0.2.1", device, deviceToken })).code).toBe("ok");
    next.clock.advance(300_000);
    await next.tryConnect({ from, device, token: "wrong" });
    expect(next.events.at(-1)).toMatchObject({ type: "failure", client: device.id });
    expect(next.events.filter(({ isNew }) => isNew)).toEqual([]);
  });

  test("spends strict mode's counts", async () => {
    const { shield } = await setUp({ strict: true });
    const paired = await shield.paired();
    await times(100, async (index) => {
      shield.clock.advance(10_000);
      await shield.persist({ from, ...paired, token: `wrong-${index}` });
    });
    expect((await shield.connect({ from, device: paired.device, token: TOKEN })).error.retryAfterMs).toBe(86_400_000);
  });

  test("gets in at once while strangers hold 128 idle sockets", async () => {
    const { shield } = await setUp();
    const paired = await shield.paired();
    const idle = await times(128, async (index) => {
      const socket = await shield.open({ from: `198.51.100.${index >> 3}` });
      return Object.assign(socket, { challenge: await socket.event("connect.challenge") });
    });
    expect(await shield.tryConnect({ from, ...paired })).toBe("ok");
    const [displaced] = idle;
    expect((await displaced.call("connect", connectParams({ token: TOKEN }, displaced.challenge))).ok).toBe(true);
  });
});
