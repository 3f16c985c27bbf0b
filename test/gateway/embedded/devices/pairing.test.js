import { describe, expect, test } from "vitest";
import { atOnce, connectParams, newDevice, TOKEN, tally } from "../../../../harness/clients.js";
import { approvedNode, bootstrapToken, NODE } from "../../../../harness/devices.js";
import { startGateway } from "../../../../harness/gateway.js";
import { officialClient } from "../../../../harness/official-client.js";

const from = "203.0.113.5";
const READ = "operator.read";
const PAIRING = "operator.pairing";
const WRITE = "operator.write";
const REMOVED = { code: 4001, reason: "device removed" };

test("the official client pairs, reconnects on its token alone, and gets in while its address is locked", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { exemptLoopback: false } } } });
  const own = { device: newDevice(), tokens: new Map(), clientName: "cli", mode: "cli" };
  expect((await officialClient(gateway.port, { ...own, token: TOKEN })).hello.auth.deviceToken).toMatch(/^[\w-]{43}$/);
  await gateway.lock();
  const { hello, client } = await officialClient(gateway.port, own);
  expect(hello.auth.method).toBe("device-token");
  expect((await client.request("status", {})).pid).toEqual(process.pid);
  expect(await gateway.tryConnect({ token: TOKEN })).toBe("AUTH_RATE_LIMITED");
});

describe("pairing", () => {
  test("a remote device waits for approval, and again for more scopes", async () => {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    const asking = { from, token: TOKEN, device: newDevice(), scopes: [READ] };
    const first = await gateway.connect(asking);
    const { requestId } = first.error.details;
    expect(first.error).toMatchObject({
      code: "NOT_PAIRED",
      details: { code: "PAIRING_REQUIRED", reason: "not-paired", deviceId: asking.device.id, requestedScopes: [READ] },
    });
    expect((await first.closed).reason).toBe(`pairing required: device is not approved yet (requestId: ${requestId})`);
    expect((await gateway.connect(asking)).error.details.requestId).toBe(requestId);
    expect(await admin.event("device.pair.requested")).toMatchObject({ requestId, remoteIp: from });

    expect((await admin.ask("device.pair.approve", { requestId })).device).toMatchObject({
      roles: ["operator"],
      scopes: [READ],
    });
    const { deviceToken } = (await gateway.connect(asking)).hello.auth;
    expect(JSON.stringify(admin.frames) + JSON.stringify(await admin.ask("device.pair.list"))).not.toContain(
      deviceToken,
    );
    expect(await gateway.tryConnect({ ...asking, token: undefined, deviceToken, scopes: [WRITE] })).toBe(
      "AUTH_SCOPE_MISMATCH",
    );

    const upgrade = (await gateway.connect({ ...asking, scopes: [WRITE] })).error.details;
    expect(upgrade).toMatchObject({ reason: "scope-upgrade", approvedScopes: [READ] });
    await admin.ask("device.pair.approve", { requestId: upgrade.requestId });
    expect((await gateway.connect({ ...asking, scopes: [WRITE] })).hello.auth).toMatchObject({
      deviceToken,
      scopes: [WRITE],
    });
    expect((await gateway.connect({ ...asking, ...NODE })).error.details.reason).toBe("role-upgrade");
    expect((await gateway.connect({ ...asking, client: { platform: "win32" } })).error.details.reason).toBe(
      "metadata-upgrade",
    );
  });

  test("asking for more voids the request that the operator was shown", async () => {
    const gateway = await startGateway();
    const asking = { from, token: TOKEN, device: newDevice() };
    const { requestId } = (await gateway.connect({ ...asking, scopes: [READ] })).error.details;
    await gateway.connect(asking);
    expect((await gateway.rpc("device.pair.approve", { requestId })).json.error.message).toBe("unknown requestId");
  });

  test("a local page, or any local device if the config says so, is not approved silently", async () => {
    const gateway = await startGateway();
    expect(await gateway.tryConnect({ token: TOKEN, device: newDevice(), origin: "http://localhost:1" })).toBe(
      "PAIRING_REQUIRED",
    );
    expect(
      await gateway.tryConnect({
        token: TOKEN,
        device: newDevice(),
        origin: "http://localhost:1",
        client: { id: "openclaw-control-ui" },
      }),
    ).toBe("ok");
    gateway.edit({ gateway: { nodes: { pairing: { autoApproveLocal: false } } } });
    expect(await gateway.tryConnect({ token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
  });

  test("requests are bounded, and last five minutes", async () => {
    const gateway = await startGateway();
    for (let round = 0; round < 6; round++)
      await atOnce(100, () => gateway.tryConnect({ from, token: TOKEN, device: newDevice() }));
    const pending = async () => (await gateway.rpc("device.pair.list")).json.payload.pending.length;
    gateway.clock.advance(299_999);
    expect(await pending()).toBe(512);
    gateway.clock.advance(1);
    expect(await pending()).toBe(0);
  });

  test("a token works only with its own device's proof", async () => {
    const gateway = await startGateway();
    const { deviceToken } = await gateway.paired();
    expect(await gateway.tryConnect({ deviceToken })).toBe("DEVICE_IDENTITY_REQUIRED");
    expect(await gateway.tryConnect({ deviceToken, device: newDevice() })).toBe("AUTH_DEVICE_TOKEN_MISMATCH");
  });
});

test.each(["device.token.rotate", "device.token.revoke", "device.pair.remove"])(
  "%s ends the old token, and closes that device's connections only",
  async (method) => {
    const gateway = await startGateway();
    const paired = await gateway.paired();
    const own = await gateway.connect(paired);
    const other = await gateway.connect(await gateway.paired());
    expect(await other.ask(method, { deviceId: paired.device.id, role: "operator" })).not.toHaveProperty("token");
    expect(await own.closed).toEqual(REMOVED);
    expect(await gateway.tryConnect(paired)).toBe("AUTH_DEVICE_TOKEN_MISMATCH");
    expect((await other.call("health")).ok).toBe(true);
    expect(await gateway.tryConnect({ from, token: TOKEN, device: paired.device })).toBe(
      method.endsWith("rotate") ? "ok" : "PAIRING_REQUIRED",
    );
  },
);

test("a device that rotates its own token gets the new one before it is closed", async () => {
  const gateway = await startGateway();
  const paired = await gateway.paired();
  const own = await gateway.connect(paired);
  const { token } = await own.ask("device.token.rotate", {
    deviceId: paired.device.id,
    role: "operator",
    scopes: [READ],
  });
  expect(await own.closed).toEqual(REMOVED);
  expect(await gateway.tryConnect({ ...paired, deviceToken: token, scopes: [READ] })).toBe("ok");
  expect(await gateway.tryConnect({ ...paired, deviceToken: token })).toBe("AUTH_SCOPE_MISMATCH");
});

test("nobody approves, rotates, revokes or mints more than they hold", async () => {
  const gateway = await startGateway();
  const clerkDevice = await gateway.paired({ scopes: [PAIRING, READ] });
  const clerk = await gateway.connect(clerkDevice);
  const admin = await gateway.admin();
  const boss = await gateway.paired();
  const request = async (options) => ({
    requestId: (await gateway.connect({ from, token: TOKEN, device: newDevice(), ...options })).error.details.requestId,
  });
  await gateway.paired({ ...NODE, params: { commands: ["system.run"] } });
  const attempts = [
    ["device.pair.approve", await request({ scopes: [WRITE] })],
    ["device.pair.approve", await request(NODE)],
    ["node.pair.approve", (await admin.ask("node.pair.list")).pending[0]],
    ["device.token.rotate", { deviceId: boss.device.id, role: "operator", scopes: [READ] }],
    ["device.token.rotate", { deviceId: clerkDevice.device.id, role: "operator", scopes: [WRITE] }],
    ["device.token.revoke", { deviceId: boss.device.id, role: "operator" }],
    ["device.pair.remove", { deviceId: boss.device.id }],
    ["device.pair.setupCode", {}],
  ];
  for (const [method, params] of attempts) {
    expect((await clerk.call(method, params)).error?.code, method).toBe("FORBIDDEN");
  }
  expect((await clerk.call("device.pair.approve", await request({ scopes: [READ] }))).ok).toBe(true);
  expect((await admin.call("device.token.rotate", attempts[4][1])).error.message).toBe(
    "the device is not approved for operator.write",
  );
});

describe("a setup code", () => {
  const INVALID = "AUTH_BOOTSTRAP_TOKEN_INVALID";

  test.each([
    ["devices", () => newDevice],
    [
      "connections of one device",
      (device = newDevice()) =>
        () =>
          device,
    ],
  ])("is spent once when twenty %s race", async (_name, makeSource) => {
    const gateway = await startGateway();
    const token = await bootstrapToken(await gateway.admin());
    const device = makeSource();
    const codes = await atOnce(20, (index) =>
      gateway.tryConnect({ ...NODE, from: `203.0.113.${index}`, device: device(), bootstrapToken: token }),
    );
    expect(tally(codes)).toEqual({ ok: 1, [INVALID]: 19 });
  });

  test("lasts exactly ten minutes", async () => {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    const tokens = [await bootstrapToken(admin), await bootstrapToken(admin)];
    const use = () => gateway.tryConnect({ ...NODE, from, device: newDevice(), bootstrapToken: tokens.pop() });
    gateway.clock.advance(599_999);
    expect(await use()).toBe("ok");
    gateway.clock.advance(1);
    expect(await use()).toBe(INVALID);
  });

  test("binds to the first device, and waits with it for approval", async () => {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    const asking = {
      ...NODE,
      client: { id: "openclaw-macos", mode: "node" },
      from,
      device: newDevice(),
      bootstrapToken: await bootstrapToken(admin),
    };
    const { details } = (await gateway.connect(asking)).error;
    expect(details).toMatchObject({
      code: "PAIRING_REQUIRED",
      recommendedNextStep: "wait_then_retry",
      pauseReconnect: false,
    });
    expect(await gateway.tryConnect({ ...asking, device: newDevice() })).toBe(INVALID);
    await admin.ask("device.pair.approve", { requestId: details.requestId });
    expect(await gateway.tryConnect(asking)).toBe("ok");
    expect(await gateway.tryConnect(asking)).toBe(INVALID);
  });

  test("gives a phone an operator token within its profile, and nobody more, not even on loopback", async () => {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    const phone = async (bootstrapProfile) =>
      (
        await gateway.connect({
          ...NODE,
          client: { id: "openclaw-ios", mode: "node" },
          from,
          device: newDevice(),
          bootstrapToken: await bootstrapToken(admin, { bootstrapProfile }),
        })
      ).hello.auth.deviceTokens?.[0].scopes.includes("operator.admin");
    expect(await phone(undefined)).toBe(true);
    expect(await phone("limited")).toBe(false);
    expect(await phone("node")).toBeUndefined();
    expect(
      await gateway.tryConnect({
        device: newDevice(),
        bootstrapToken: await bootstrapToken(admin, { bootstrapProfile: "limited" }),
      }),
    ).toBe(INVALID);
  });
});

test("the devices command lists, approves, rejects, revokes and makes setup codes", async () => {
  const gateway = await startGateway();
  const asking = { from, token: TOKEN, device: newDevice(), client: { displayName: "lap\u001b[2Jtop" } };
  const requestOf = async (options) => (await gateway.connect(options)).error.details.requestId;
  const approved = await requestOf(asking);
  const rejected = await requestOf({ ...asking, device: newDevice() });
  expect((await gateway.cli("devices", "list")).stdout).toMatch(
    new RegExp(`${approved} +${asking.device.id.slice(0, 12)} +lap\\\\u001b\\[2Jtop +${from}`),
  );
  await gateway.cli("devices", "approve", approved.slice(0, 8));
  await gateway.cli("devices", "reject", rejected);
  const socket = await gateway.connect(asking);
  expect(JSON.parse((await gateway.cli("devices", "list", "--json")).stdout)).toMatchObject({
    pending: [],
    paired: [{ deviceId: asking.device.id }],
  });
  await gateway.cli("devices", "revoke", asking.device.id.slice(0, 12));
  expect(await socket.closed).toEqual(REMOVED);
  const [code] = (await gateway.cli("devices", "setup-code", "--public-url", "https://gw.example")).stdout.split("\n");
  expect(JSON.parse(Buffer.from(code, "base64url")).url).toBe("wss://gw.example");
  expect(await gateway.cli("devices", "approve", "nothing")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no pending request"),
  });
});

test("a node that asks for an operator's scopes gets none, and its setup code does not pair it at once", async () => {
  const gateway = await startGateway();
  const greedy = { ...NODE, scopes: ["operator.admin"] };
  expect((await gateway.connect({ ...greedy, token: TOKEN, device: newDevice() })).hello.auth.scopes).toEqual([]);
  const admin = await gateway.admin();
  const asking = { ...greedy, from, device: newDevice(), bootstrapToken: await bootstrapToken(admin) };
  const { code, error } = await gateway.connect(asking);
  await admin.ask("device.pair.reject", { requestId: error.details.requestId });
  expect(code).toBe("PAIRING_REQUIRED");
  expect(await gateway.tryConnect(asking)).toBe("AUTH_BOOTSTRAP_TOKEN_INVALID");
});

test("revoking a device voids the setup code that it still holds", async () => {
  const gateway = await startGateway();
  const admin = await gateway.admin();
  const asking = { from, device: newDevice(), scopes: [READ], bootstrapToken: await bootstrapToken(admin) };
  await admin.ask("device.pair.approve", { requestId: (await gateway.connect(asking)).error.details.requestId });
  await admin.ask("device.token.revoke", { deviceId: asking.device.id, role: "operator" });
  expect(await gateway.tryConnect({ ...asking, ...NODE })).toBe("AUTH_BOOTSTRAP_TOKEN_INVALID");
});

test("a setup code is not spent by a connect that leaves before its answer", async () => {
  const gateway = await startGateway();
  const admin = await gateway.admin();
  const asking = { ...NODE, from, device: newDevice(), bootstrapToken: await bootstrapToken(admin) };
  const socket = await gateway.open({ from });
  const params = connectParams(asking, await socket.event("connect.challenge"));
  socket.ws._socket.cork();
  socket.call("connect", params);
  socket.ws.close();
  socket.ws._socket.uncork();
  await admin.event("node.pair.requested");
  expect(await gateway.tryConnect(asking)).toBe("ok");
});

test("a node calls a module's node methods with what has been approved, which a lesser operator cannot replace", async () => {
  const gateway = await startGateway({
    modules: [(host) => host.method("mine", { scope: "node" }, (_params, caller) => caller.capabilities)],
  });
  const admin = await gateway.admin();
  const node = await approvedNode(gateway, admin, ["system.run"]);
  const connected = await gateway.connect({ ...node, params: { caps: ["camera"], commands: ["system.run"] } });
  expect(await connected.ask("mine")).toEqual({ caps: [], commands: ["system.run"], permissions: {} });
  expect((await admin.call("mine")).ok).toBe(false);
  await gateway.tryConnect({ ...node, params: { caps: ["camera"] } });
  const clerk = await gateway.connect({ token: TOKEN, scopes: [PAIRING] });
  expect((await clerk.call("node.pair.approve", (await clerk.ask("node.pair.list")).pending[0])).error.code).toBe(
    "FORBIDDEN",
  );
});
