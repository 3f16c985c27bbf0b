// Every use of a credential from a new place is seen, and no false one.
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser } from "../../../harness/browser.js";
import { atEnd } from "../../../harness/cleanup.js";
import { clientsOf, HOOK_TOKEN, newDevice, TOKEN, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { OPENCLAW, startOpenClaw } from "../../../harness/openclaw.js";
import { freePort } from "../../../harness/programs.js";
import { startReceiver } from "../../../harness/receiver.js";
import { REDIS, redisServer } from "../../../harness/redis.js";
import { GATEWAY_AND_SHIELD, shieldBefore, startShield } from "../../../harness/shield.js";

const [HOME, THIEF] = ["198.51.100.7", "203.0.113.5"];
const NEW_TOKEN = `${TOKEN}-new`;
const UNREADABLE = { auth: { token: { source: "exec", id: "x" } } };
const alarming = ({ events }) => events.filter(({ isNew }) => isNew).map(({ by, address }) => `${by} ${address}`);

/** A proxy on `port` whose every client is at its `from`. Changing that drops the connections, as a new network does. */
function startRoamingProxy(port, shieldPort) {
  const sockets = new Set();
  const proxy = { from: HOME };
  const to = { host: "127.0.0.1", port: shieldPort, localAddress: "127.0.0.2" };
  const server = createServer((req, res) => {
    const headers = { ...req.headers, "x-forwarded-for": proxy.from };
    const pass = (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers));
    req.pipe(request({ ...to, method: req.method, path: req.url, headers }, pass).on("error", () => res.destroy()));
  }).on("upgrade", (req, near) => {
    const lines = Object.entries({ ...req.headers, "x-forwarded-for": proxy.from }).map((each) => each.join(": "));
    const far = connect(to);
    far.write(`GET ${req.url} HTTP/1.1\r\n${lines.join("\r\n")}\r\n\r\n`);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  proxy.moveTo = (from) => {
    proxy.from = from;
    for (const socket of sockets) socket.destroy();
  };
  server.listen(port, "127.0.0.1");
  atEnd(() => server.close().closeAllConnections() ?? proxy.moveTo(HOME));
  return proxy;
}

describe.each(GATEWAY_AND_SHIELD)("on %s", (_kind, start) => {
  test("a paired device that changes its address raises no alert, with its token or the secret, and is in the history", async () => {
    const { gateway, upstream } = await start();
    const { device, deviceToken } = await upstream.paired();
    await gateway.tryConnect({ device, token: TOKEN, from: HOME });
    gateway.events.length = 0;
    await gateway.tryConnect({ device, token: TOKEN, from: "192.0.2.1" });
    await gateway.tryConnect({ device, deviceToken, from: "192.0.2.2" });
    expect(alarming(gateway)).toEqual([]);
    const { stdout } = await gateway.cli("history", device.id);
    expect(stdout).toContain("The secret was used from a new address, 192.0.2.1");
    expect(stdout).toContain("A device connected from a new address, 192.0.2.2");
  });

  test("a device that has been removed is no excuse", async () => {
    const { gateway, upstream } = await start();
    const { device } = await upstream.paired();
    await gateway.tryConnect({ device, token: TOKEN, from: HOME });
    await upstream.rpc("device.pair.remove", { deviceId: device.id });
    await gateway.tryConnect({ device, token: TOKEN, from: THIEF });
    expect(alarming(gateway)).toContain(`secret ${THIEF}`);
  });

  test("a device that stays connected from two networks is told of once, but not one that has left a dead connection", async () => {
    const { url, texts } = await startReceiver();
    const { gateway, upstream } = await start({ notify: [url] });
    const [moved, copied] = [await upstream.paired(), await upstream.paired()];
    await gateway.connect({ ...moved, from: HOME, socket: { autoPong: false } });
    await gateway.connect({ ...moved, from: "192.0.2.1" });
    await times(2, (host) =>
      gateway.connect({ ...moved, from: "192.0.2.1", scopes: host ? ["operator.read"] : undefined }),
    );
    for (const from of [HOME, THIEF]) await gateway.connect({ ...copied, from });
    const warnings = () => texts().filter((text) => text.includes("two networks"));
    await expect.poll(() => gateway.clock.advance(10_000) ?? warnings()).toHaveLength(1);
    await times(12, () => gateway.clock.advance(10_000) ?? gateway.api("status"));
    expect(gateway.events.filter(({ type }) => type === "two-networks")).toMatchObject([{ device: copied.device.id }]);
    expect(warnings()[0]).toContain(THIEF);
  });

  test("the hook token at a new address is in the history with each path, once, and raises no alert", async () => {
    const { gateway } = await start();
    await times(3, () => gateway.hook({ from: THIEF }));
    await gateway.http("/hooks/agent", { from: THIEF, bearer: HOOK_TOKEN, body: { message: "hello" } });
    await gateway.hook({ from: "192.0.2.1", bearer: "wrong" });
    expect((await gateway.api("history")).events.entries).toMatchObject([
      { by: "hook", address: THIEF, newAddress: true, path: "/hooks/wake", isNew: false },
      { by: "hook", address: THIEF, path: "/hooks/agent", isNew: false },
    ]);
  });

  test("a former secret on /readyz is no login, and does not hide its sender's use of the new one", async () => {
    const { gateway, upstream } = await start();
    upstream.edit({ auth: { token: NEW_TOKEN } });
    gateway.standStill();
    await gateway.http("/readyz", { from: THIEF, bearer: TOKEN });
    expect(alarming(gateway)).toEqual([]);
    await gateway.rpc("health", {}, { from: THIEF, bearer: NEW_TOKEN });
    expect(alarming(gateway)).toEqual([`secret ${THIEF}`]);
  });

  test("status lists who sends a former secret, from this machine or an allowed address too", async () => {
    const { gateway, upstream } = await start({ exempt: [HOME] });
    upstream.edit({ auth: { token: NEW_TOKEN } });
    gateway.standStill();
    for (const from of [undefined, HOME, HOME, THIEF])
      await (gateway.clock.advance(1) ?? gateway.tryConnect({ from, token: TOKEN }));
    await gateway.tryConnect({ from: "192.0.2.1", token: "wrong" });
    const listed = async () => (await gateway.api("status", {}, { bearer: NEW_TOKEN })).formerSecrets.entries;
    expect((await listed()).map(({ client, count }) => `${client} ${count}`)).toEqual([
      `${THIEF} 1`,
      `${HOME} 2`,
      "127.0.0.1 1",
    ]);
    expect((await gateway.cli("status")).stdout).toMatch(/Sending a former secret \(3\).*198\.51\.100\.7 +the CLI +2/s);
    gateway.clock.advance(86_400_000);
    expect(await listed()).toEqual([]);
  });

  test("under the lock on everyone, the owner's address gets in with a new secret, and is new for alerts", async () => {
    const { gateway, upstream } = await start({ strict: true });
    await gateway.tryConnect({ from: HOME, token: TOKEN });
    await gateway.lockEveryone();
    upstream.edit({ auth: { token: NEW_TOKEN } });
    gateway.standStill();
    expect(await gateway.tryConnect({ from: THIEF, token: NEW_TOKEN })).toBe("AUTH_RATE_LIMITED");
    expect(await gateway.tryConnect({ from: HOME, token: NEW_TOKEN })).toBe("ok");
    expect(alarming(gateway)).toEqual([`secret ${HOME}`, `secret ${HOME}`]);
  });
});

test("a secret that was changed while the gateway was stopped is a former one", async () => {
  const first = await startGateway();
  await first.close();
  const second = await startGateway({ directory: first.directory, config: { auth: { token: NEW_TOKEN } } });
  await times(15, () => second.tryConnect({ from: HOME, token: TOKEN }));
  expect(await second.tryConnect({ from: HOME, token: NEW_TOKEN })).toBe("ok");
});

describe("a shield that cannot read the secret", () => {
  test("sees it in a connect that must first be paired", async () => {
    const shield = await startShield((await startGateway()).port, { config: UNREADABLE });
    expect(await shield.tryConnect({ from: THIEF, token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
    expect(alarming(shield)).toEqual([`secret ${THIEF}`]);
  });

  test("spares the owner's address after a restart, and does not take it for new", async () => {
    const { port } = await startGateway();
    const first = await startShield(port, { config: UNREADABLE, strict: true });
    await first.tryConnect({ from: HOME, token: TOKEN });
    await first.lockEveryone();
    await first.close();
    const second = await startShield(port, { config: UNREADABLE, strict: true, directory: first.directory });
    expect(await second.tryConnect({ from: THIEF, token: TOKEN })).toBe("AUTH_RATE_LIMITED");
    expect(await second.tryConnect({ from: HOME, token: TOKEN })).toBe("ok");
    expect(alarming(second)).toEqual([]);
  });
});

test("a shield sees a secret that is shaped like a device token on a GET", async () => {
  const token = "a".repeat(43);
  const shield = await shieldBefore(await startGateway({ config: { auth: { token } } }));
  await shield.http("/v1/models", { from: THIEF, bearer: token });
  expect(alarming(shield)).toEqual([`secret ${THIEF}`]);
});

test("a shield sees the secret on the Control UI's own routes too, once no device has followed or it stops", async () => {
  const shield = await shieldBefore(await startGateway());
  await shield.http("/control-ui-config.json", { from: THIEF, bearer: TOKEN });
  shield.clock.advance(3500);
  await shield.http("/control-ui-config.json", { from: "192.0.2.1", bearer: TOKEN });
  await shield.close();
  expect(alarming(shield)).toEqual([`secret ${THIEF}`, "secret 192.0.2.1"]);
});

test.skipIf(!REDIS)("Redis: a gateway that still has the old secret does not hide a use of the new one", async () => {
  const { url } = await redisServer();
  const [changed, behind] = [await startGateway({ redis: url }), await startGateway({ redis: url })];
  changed.edit({ auth: { token: NEW_TOKEN } });
  await changed.api("status", {}, { bearer: NEW_TOKEN });
  await behind.rpc("health", {}, { from: THIEF });
  await expect.poll(() => alarming(behind)).toHaveLength(1);
  await changed.rpc("health", {}, { from: THIEF, bearer: NEW_TOKEN });
  await expect.poll(() => alarming(changed)).toEqual([`secret ${THIEF}`]);
});

test.skipIf(!REDIS)("Redis: what it holds is the same whatever the secret is", async () => {
  const namesFor = async (token) => {
    const server = await redisServer();
    const gateway = await startGateway({ redis: server.url, strict: true, config: { auth: { token } } });
    await gateway.tryConnect({ from: HOME, token });
    await gateway.close();
    const keys = (await server.command("KEYS", "*known*")).sort();
    return { keys, members: await Promise.all(keys.map((key) => server.command("ZRANGE", key, 0, -1))) };
  };
  const names = await namesFor(TOKEN);
  expect(names.members.flat()).toContain(HOME);
  expect(await namesFor(NEW_TOKEN)).toEqual(names);
});

describe.skipIf(!OPENCLAW)("OpenClaw", { timeout: 120_000 }, () => {
  let openclaw;
  let proxyPort;
  beforeAll(async () => {
    proxyPort = await freePort();
    openclaw = await startOpenClaw({ withPlugins: true, allowedOrigins: [`http://localhost:${proxyPort}`] });
  });
  afterAll(() => openclaw.stop());
  const shielded = (options) =>
    startShield(openclaw.port, { config: readFileSync(openclaw.configPath, "utf8"), ...options });
  const body = { id: "1", method: "health" };

  test("the secret is seen however a route is spelt, and a wrong one never is", async () => {
    const shield = await shielded();
    const spellings = ["/api/v1/admin/rpc/", "/API/v1/Admin/rpc", "/api/v1/admin/%72pc", "/api/v1//admin/rpc"];
    const paths = [...spellings, "/routes/guarded", "/routes/own", "/readyz", "/no/such/page"];
    for (const [host, path] of paths.entries()) {
      await shield.http(path, { from: `198.51.100.${host}`, bearer: "wrong", body });
      await shield.http(path, { from: `192.0.2.${host}`, bearer: TOKEN, body });
    }
    expect(alarming(shield)).toEqual(paths.map((_, host) => `secret 192.0.2.${host}`));
  });

  test("a secret that the shield cannot read is seen in a connect that must be paired, and then on a guarded route", async () => {
    const shield = await shielded({ config: UNREADABLE });
    expect(await shield.tryConnect({ from: THIEF, token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
    expect((await shield.http("/routes/guarded", { from: "192.0.2.1", bearer: TOKEN, body })).status).toBe(200);
    await expect.poll(() => alarming(shield)).toEqual([`secret ${THIEF}`, "secret 192.0.2.1"]);
  });

  test.skipIf(!CHROMIUM)(
    "Chromium: a paired Control UI tab that moves, or reloads elsewhere, raises no alert",
    async () => {
      const shield = await shielded();
      const proxy = startRoamingProxy(proxyPort, shield.port);
      const browser = await launchBrowser();
      atEnd(() => browser.close());
      const page = await browser.newPage();
      const admin = await clientsOf(() => openclaw.port).admin();
      const SLOWLY = { timeout: 60_000, interval: 300 };
      const tabsRequest = async () =>
        (await admin.ask("device.pair.list")).pending.find(({ remoteIp }) => remoteIp === HOME);
      const getsIn = (from) =>
        expect
          .poll(() => shield.events.some(({ by, address }) => by === "device" && address === from), SLOWLY)
          .toBe(true);

      await page.goto(`http://localhost:${proxyPort}/#token=${TOKEN}`);
      await expect.poll(tabsRequest, SLOWLY).toBeDefined();
      await admin.ask("device.pair.approve", { requestId: (await tabsRequest()).requestId });
      await page.goto(`http://localhost:${proxyPort}/chat#token=${TOKEN}`);
      await getsIn(HOME);
      proxy.moveTo("192.0.2.1");
      await getsIn("192.0.2.1");
      proxy.moveTo("192.0.2.2");
      await page.reload();
      await getsIn("192.0.2.2");
      await page.locator("textarea:enabled:visible").first().waitFor();
      shield.clock.advance(4000);
      expect(alarming(shield)).toEqual([`secret ${HOME}`, `device ${HOME}`]);
    },
  );
});
