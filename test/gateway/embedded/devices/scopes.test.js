import { describe, expect, test, vi } from "vitest";
import { newDevice, TOKEN, times } from "../../../../harness/clients.js";
import { approvedNode, bootstrapToken, NODE, watchChallenge, watchConnect } from "../../../../harness/devices.js";
import { startGateway } from "../../../../harness/gateway.js";

const crypto = vi.hoisted(() => ({ signatureChecks: 0 }));
vi.mock("node:crypto", async (original) => {
  const real = await original();
  return { ...real, verify: (...args) => ++crypto.signatureChecks && real.verify(...args) };
});

const from = "203.0.113.5";
const LOCKED = "AUTH_RATE_LIMITED";

/** For each scope: one request that it counts, and whether its flow still works. */
async function flows(gateway) {
  const admin = await gateway.admin();
  const operator = await gateway.paired();
  const newNode = await gateway.paired(NODE);
  const oldNode = await approvedNode(gateway, admin);
  let asks = 0;
  async function askForMore() {
    const commands = ["a", `new-${++asks}`];
    expect(await gateway.tryConnect({ from: "192.0.2.1", ...oldNode, params: { commands } })).toBe("ok");
    return (await admin.ask("node.pair.list")).pending.some((request) => request.commands.includes(commands[1]));
  }
  const admits = async (options) => (await gateway.tryConnect({ from, ...options })) === "ok";
  // With the secret when it can, so that a locked device-token scope does not hide whether this one works.
  const nodeConnects = async () =>
    (await admits({ ...newNode, deviceToken: undefined, token: TOKEN })) || admits(newNode);
  const challenges = async () => (await watchChallenge(gateway, from)).status === 200;
  return {
    "shared-secret": { spend: () => admits({ token: "wrong" }), works: () => admits({ token: TOKEN }) },
    "device-token": { spend: () => admits({ ...operator, deviceToken: "wrong" }), works: () => admits(operator) },
    "bootstrap-token": {
      spend: () => admits({ ...NODE, device: newDevice(), bootstrapToken: "wrong" }),
      works: async () => admits({ ...oldNode, deviceToken: undefined, bootstrapToken: await bootstrapToken(admin) }),
    },
    "node-pairing": { spend: nodeConnects, works: nodeConnects },
    "node-reapproval": { spend: askForMore, works: askForMore },
    "watch-challenge": { spend: challenges, works: challenges },
  };
}

test.each(["shared-secret", "device-token", "bootstrap-token", "node-pairing", "node-reapproval", "watch-challenge"])(
  "locking %s leaves every other scope working",
  async (locked) => {
    const gateway = await startGateway();
    const all = await flows(gateway);
    await times(9, all[locked].spend);
    expect(gateway.events.some(({ type }) => type === "lock")).toBe(false);
    await all[locked].spend();
    for (const [scope, { works }] of Object.entries(all)) {
      expect(await works(), scope).toBe(scope !== locked);
    }
    gateway.clock.advance(300_000);
    expect(await all[locked].works()).toBe(true);
  },
);

test("over every mix of credentials and locks, each failed comparison is charged and an admitted connect pays nothing", async () => {
  const gateway = await startGateway({ config: { auth: { rateLimit: { maxAttempts: 2 } } } });
  const admin = await gateway.admin();
  const { device, deviceToken: own } = await gateway.paired({ scopes: ["operator.read"] });
  const SCOPES = ["device-token", "bootstrap-token", "shared-secret"];
  const choices = {
    token: [undefined, TOKEN, "wrong", own],
    password: [undefined, TOKEN, "wrong"],
    deviceToken: [undefined, own, "wrong"],
    bootstrap: [undefined, "right", "wrong"],
    scopes: [["operator.read"], ["operator.write"]],
    locks: [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => SCOPES.filter((_, index) => bits & (1 << index))),
  };
  const mixes = Object.entries(choices).reduce(
    (all, [name, values]) => all.flatMap((mix) => values.map((value) => ({ ...mix, [name]: value }))),
    [{}],
  );

  function model({ token: given, password, deviceToken, bootstrap, scopes, locks }) {
    const token = given === deviceToken ? undefined : given;
    const asDevice = deviceToken ?? token;
    const secret = token ?? password;
    const deviceResult =
      asDevice !== own ? (deviceToken ? "wrong" : "free") : scopes[0] === "operator.read" ? "match" : "free";
    const knownNotSecret = secret === own && asDevice === own && !locks.includes("device-token");
    const tries = [
      asDevice && ["device-token", deviceResult],
      bootstrap && ["bootstrap-token", bootstrap === "right" ? "match" : "wrong"],
      secret && !knownNotSecret && ["shared-secret", secret === TOKEN ? "match" : "wrong"],
    ].filter(Boolean);
    const compared = tries.filter(([scope]) => !locks.includes(scope));
    if (compared.some(([, result]) => result === "match")) return { outcome: "admitted", charged: [] };
    const skipped = compared.length < tries.length || (tries.length === 0 && locks.includes("shared-secret"));
    return {
      outcome: skipped ? "locked" : "refused",
      charged: compared.filter(([, result]) => result === "wrong").map(([scope]) => scope),
    };
  }

  const lockers = {
    "device-token": { device, deviceToken: "x" },
    "bootstrap-token": { device, bootstrapToken: "x" },
    "shared-secret": { token: "x" },
  };
  async function check(mix, index) {
    const address = `198.51.${index >> 8}.${index & 255}`;
    for (const scope of mix.locks) await times(2, () => gateway.tryConnect({ from: address, ...lockers[scope] }));
    const bootstrap = mix.bootstrap === "right" ? await bootstrapToken(admin) : mix.bootstrap;
    const before = gateway.events.length;
    const code = await gateway.tryConnect({ ...mix, from: address, device, bootstrapToken: bootstrap });
    const charged = gateway.events
      .slice(before)
      .filter((event) => event.type === "failure" && event.address === address)
      .map(({ scope }) => scope);
    const outcome = code === "ok" || code === "PAIRING_REQUIRED" ? "admitted" : code === LOCKED ? "locked" : "refused";
    expect({ mix, outcome, charged }).toEqual({ mix, ...model(mix) });
  }
  for (let start = 0; start < mixes.length; start += 32)
    await Promise.all(mixes.slice(start, start + 32).map((mix, offset) => check(mix, start + offset)));
  expect(mixes.length).toBe(1728);
}, 120_000);

test("a client that is locked in every scope it tries costs no signature check", async () => {
  const gateway = await startGateway();
  const paired = await gateway.paired();
  await gateway.lock({ from });
  await gateway.lock({ from, ...paired, token: undefined, deviceToken: "wrong" });
  const before = crypto.signatureChecks;
  for (const options of [
    paired,
    { ...paired, token: TOKEN },
    { device: newDevice(), token: TOKEN },
    { device: newDevice() },
  ])
    expect(await gateway.tryConnect({ from, ...options })).toBe(LOCKED);
  expect(before > 0).toBe(true);
  expect(crypto.signatureChecks - before).toBe(0);
});

test("a node limited for reapproval connects with what it has, from any address; a repeat is free", async () => {
  const gateway = await startGateway();
  const admin = await gateway.admin();
  const node = await approvedNode(gateway, admin);
  const declare = (extra, address) =>
    gateway.tryConnect({ ...node, from: address, params: { commands: ["a", extra] } });
  await times(15, () => declare("same"));
  expect(await times(12, (index) => declare(`new-${index}`, `203.0.113.${index}`))).toEqual(Array(12).fill("ok"));
  expect(await admin.ask("node.pair.list")).toMatchObject({
    pending: [{ commands: ["a", "new-8"] }],
    paired: [{ commands: ["a"] }],
  });
  expect(gateway.events.find(({ type }) => type === "lock")).toMatchObject({
    scope: "node-reapproval",
    key: node.device.id,
  });
  await admin.ask("node.pair.remove", { nodeId: node.device.id });
  expect((await admin.ask("node.pair.list")).paired).toEqual([]);
});

describe("a watch", () => {
  async function setUp() {
    const gateway = await startGateway();
    const admin = await gateway.admin();
    return { gateway, admin, watch: { from, device: newDevice(), bootstrapToken: await bootstrapToken(admin) } };
  }

  test("connects with a setup code, which clears its challenges, then with its token", async () => {
    const { gateway, admin, watch } = await setUp();
    const challenges = await times(11, () => watchChallenge(gateway, from));
    expect(challenges[0]).toMatchObject({
      headers: { "cache-control": "no-store" },
      json: { ok: true, nonce: expect.stringMatching(/^[\w-]{32}$/) },
    });
    expect(challenges[10]).toMatchObject({ status: 429, headers: { "retry-after": "300" } });
    const { json } = await watchConnect(gateway, challenges[9], watch);
    expect(json).toMatchObject({ ok: true, nodeId: watch.device.id, protocol: 4, pollTimeoutMs: 20_000 });
    const again = await times(12, async () =>
      watchConnect(gateway, await watchChallenge(gateway, from), {
        ...watch,
        bootstrapToken: undefined,
        deviceToken: json.deviceToken,
      }),
    );
    expect(again.map(({ status }) => status)).toEqual(Array(12).fill(200));

    const poll = () => gateway.http("/api/nodes/watch/poll", { from, bearer: json.sessionToken, body: {} });
    const timers = gateway.clock.pending;
    const polling = poll();
    await expect.poll(() => gateway.clock.pending).toBe(timers + 1);
    await admin.ask("health");
    gateway.clock.advance(20_000);
    expect((await polling).json).toEqual({ ok: true, event: null });
    const open = poll();
    await times(3, () => admin.ask("health"));
    await admin.ask("device.token.revoke", { deviceId: watch.device.id, role: "node" });
    expect((await open).status).toBe(401);
    expect((await poll()).status).toBe(401);
  });

  test("a nonce works once, for a minute, for its address, and only the latest eight do", async () => {
    const { gateway, watch } = await setUp();
    const status = async (challenge, options) =>
      (await watchConnect(gateway, challenge, { ...watch, ...options })).status;
    const stale = await watchChallenge(gateway, from);
    gateway.clock.advance(60_000);
    expect(await status(stale)).toBe(401);
    const [displaced, used, ...rest] = await times(9, () => watchChallenge(gateway, from));
    expect(await status(displaced)).toBe(401);
    expect(await status(used, { bootstrapToken: "wrong" })).toBe(401);
    expect(await status(used)).toBe(401);
    expect(await status(rest[0], { from: "192.0.2.1" })).toBe(401);
    expect(await status(rest[1], { bootstrapToken: undefined, token: TOKEN })).toBe(401);
    expect(await status(rest[0])).toBe(200);
    expect(gateway.events.filter(({ type, scope }) => type === "failure" && scope === "bootstrap-token")).toHaveLength(
      1,
    );
  });
});

test("no address is exempt from the limit on reapproval", async () => {
  const gateway = await startGateway({ exempt: [from] });
  const node = await approvedNode(gateway, await gateway.admin());
  await times(10, (index) => gateway.tryConnect({ ...node, from, params: { commands: [`new-${index}`] } }));
  expect(gateway.events.at(-1)).toMatchObject({ type: "lock", scope: "node-reapproval" });
});
