// Whatever works with OpenClaw alone works through the shield. Each scenario runs both ways, and the answers must agree.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { CHROMIUM, launchBrowser } from "../../../harness/browser.js";
import { atEnd, scratch } from "../../../harness/cleanup.js";
import { atOnce, clientsOf, HOOK_TOKEN, newDevice, TOKEN, times } from "../../../harness/clients.js";
import { bootstrapToken, NODE, watchChallenge, watchConnect } from "../../../harness/devices.js";
import { CURRENT, OLDER, OPENCLAW, startOpenClaw } from "../../../harness/openclaw.js";
import { freePort } from "../../../harness/programs.js";
import { NGINX, startNginx } from "../../../harness/proxies.js";
import { serve } from "../../../harness/serve.js";

const JSON_BODY = { "content-type": "application/json" };
const OWN_BEARER = "the-plugins-own";
const UNREADABLE = { auth: { token: "${UNSET}" }, hooks: { enabled: true, token: "${UNSET}" } };
const WAKE = { text: "hello", mode: "next-heartbeat" };
const chat = (stream) => ({ model: "openclaw", stream, messages: [{ role: "user", content: "say(hello)" }] });

/** From OpenClaw's pages on its HTTP APIs, probes, Control UI, hooks, devices and plugins. A body makes it a POST. */
const ROUTES = [
  ...["/", "/chat", "/favicon.svg", "/no/such/page", "/api/none", "/health", "/healthz"],
  ...["/ready", "/readyz", "/startup", "/startupz", "/v1/models", "/v1/models/openclaw"],
  ...["/sessions/main/history", "/api/channels/none", "/routes/guarded", "/routes/own"],
  ...["/control-ui-config.json", "/avatar/main", "/api/users/none/avatar", "/__openclaw__/plugin-icon/routes"],
  ...[
    "/__openclaw__/assistant-media?source=none",
    "/api/chat/media/outgoing/none/11111111-1111-4111-8111-111111111111/full",
  ],
  ...[
    "/__openclaw__/canvas/",
    "/__openclaw__/board/none",
    "/api/artifacts/download/none",
    "/share/session?token=v1.none",
  ],
  ...["/j/none", "/oauth/mcp/callback", "/api/nodes/watch/challenge", "/hooks/wake"],
  ["/tools/invoke", { tool: "sessions_list", args: {} }],
  ["/v1/chat/completions", { model: "openclaw" }],
  ["/v1/responses", {}],
  ["/v1/embeddings", {}],
  ["/sessions/none/kill", {}],
  ["/api/v1/admin/rpc", { method: "health" }],
  ["/api/nodes/watch/poll", {}],
  ["/routes/own", "a body"],
  ["/hooks/wake", WAKE],
  ["/hooks/none", {}],
].map((route) => [route].flat());

const ONLY_FOR = { hookToken: "/hooks/", plugin: "/routes/own" };

const UPGRADES = [
  "/",
  "/any/path?a=b",
  "/routes/own",
  "/routes/guarded",
  "/desktop/observe",
  "/node-desktop/attach",
  "/node-portal/attach",
  "/__openclaw__/worker",
];

/** What must agree in an HTTP answer. Bodies hold times and ids, so a JSON body is compared by its keys. */
function gistOf({ status, headers, json, text }) {
  const kept = ["content-type", "allow", "location", "cache-control", "content-security-policy", "referrer-policy"];
  // The probes report on the event loop only once it has been sampled.
  const keys = Object.keys(json ?? {}).filter((key) => key !== "eventLoop");
  const body = json ? [keys.sort(), json.error?.type] : text.length;
  return { status, body, ...Object.fromEntries(kept.map((name) => [name, headers[name]])) };
}

/** The status of an upgrade, and what comes back for some bytes. */
async function upgrade(port, path, headers) {
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  atEnd(() => socket.destroy());
  const all = {
    host: "gateway.example",
    connection: "Upgrade",
    upgrade: "websocket",
    "sec-websocket-version": 13,
    "sec-websocket-key": "A".repeat(22).concat("=="),
    ...headers,
  };
  const lines = Object.entries(all).flatMap(([name, value]) => (value ? [`${name}: ${value}\r\n`] : []));
  socket.write(`GET ${path} HTTP/1.1\r\n${lines.join("")}\r\n`);
  const status = Number(String(await once(socket, "data")).split(" ")[1]);
  if (status !== 101 || !path.startsWith("/routes/")) return status;
  socket.write("echo");
  return String(await once(socket, "data"));
}

describe.skipIf(!OPENCLAW).each([CURRENT, OLDER])("OpenClaw %s", { timeout: 120_000 }, (release) => {
  let openclaw;
  let tlsPort;
  beforeAll(async () => {
    tlsPort = await freePort();
    const allowedOrigins = [`https://localhost:${tlsPort}`];
    openclaw = await startOpenClaw({
      release,
      allowedOrigins,
      withPlugins: true,
      gateway: { reload: { mode: "off" }, publicOrigin: release === CURRENT ? allowedOrigins[0] : undefined },
    });
  });
  afterAll(() => openclaw?.stop());

  const direct = clientsOf(() => openclaw.port);
  let hosts = 0;
  /** Each run has addresses of its own, so that no lock of the upstream's crosses from one to another. */
  const newAddress = () => `198.18.${++hosts >> 8}.${hosts & 255}`;

  function startShield(config) {
    const flags = ["--upstream", openclaw.url, "--trusted-proxy", "127.0.0.1"];
    return config ? serve(flags, { config }) : serve([...flags, "--config", openclaw.configPath], { config: null });
  }

  /** Runs a scenario through a shield and then directly, expects one answer, and gives it. */
  async function agree(scenario, shieldConfig) {
    const shielded = await scenario(await startShield(shieldConfig), newAddress());
    const alone = await scenario({ ...direct, port: openclaw.port }, newAddress());
    expect(shielded).toEqual(alone);
    return alone;
  }

  async function approveAll() {
    const admin = await direct.admin();
    const { pending } = await admin.ask("device.pair.list");
    for (const { requestId } of pending) await admin.ask("device.pair.approve", { requestId });
    return pending;
  }

  /** As the official clients do, it comes back when it is told that the gateway is starting. */
  async function logIn(gateway, options) {
    const socket = await gateway.connect(options);
    return socket.code === "startup-sidecars" ? gateway.connect(options) : socket;
  }

  async function pair(gateway, options) {
    const asking = { device: newDevice(), token: TOKEN, ...options };
    expect(await gateway.tryConnect(asking)).toBe("PAIRING_REQUIRED");
    await approveAll();
    const { hello } = await gateway.connect(asking);
    return { ...asking, token: undefined, deviceToken: hello.auth.deviceToken };
  }

  const sendStaleBearers = (gateway, from) => times(10, () => gateway.http("/v1/models", { from, bearer: "stale" }));

  describe.each([
    ["that it reads", undefined],
    ["that it cannot read", UNREADABLE],
  ])("with secrets %s", (_which, config) => {
    test("each route answers each kind of bearer alike", async () => {
      const answers = await agree(async (gateway, from) => {
        const { deviceToken } = await pair(gateway, { from });
        const bearers = { none: undefined, secret: TOKEN, deviceToken, hookToken: HOOK_TOKEN, plugin: OWN_BEARER };
        const gists = {};
        for (const [path, body] of ROUTES) {
          for (const [kind, bearer] of Object.entries(bearers)) {
            // A probe gives no verdict to count from, so a secret that the shield cannot check is removed there.
            if (config && kind === "secret" && /^\/(ready|startup)/.test(path)) continue;
            // A wrong credential is no honest scenario, and the older release lacks some routes that would refuse it.
            const isMisplaced = kind in ONLY_FOR && !path.startsWith(ONLY_FOR[kind]);
            if (isMisplaced && release === OLDER) continue;
            const answer = await gateway.http(path, { from: newAddress(), bearer, body, headers: JSON_BODY });
            gists[`${body ? "POST" : "GET"} ${path} with ${kind}`] = isMisplaced ? answer.status : gistOf(answer);
          }
        }
        return gists;
      }, config);
      expect(answers["GET /v1/models with secret"].status).toBe(200);
      expect(answers["POST /routes/own with plugin"].status).toBe(200);
      expect(answers["POST /api/v1/admin/rpc with deviceToken"].status).toBe(release === CURRENT ? 200 : 401);
    });

    test("each upgrade path answers each kind of bearer alike", async () => {
      const answers = await agree(async ({ port }) => {
        const results = {};
        for (const path of UPGRADES) {
          for (const bearer of [undefined, TOKEN, OWN_BEARER]) {
            const headers = { "x-forwarded-for": newAddress(), authorization: bearer && `Bearer ${bearer}` };
            results[`${path} with ${bearer}`] = await upgrade(port, path, headers);
          }
        }
        return results;
      }, config);
      expect(answers[`/routes/guarded with ${TOKEN}`]).toBe("echo");
      expect(answers["/routes/guarded with undefined"]).toBe(401);
    });

    test("each kind of credential connects alike, eleven times over", async () => {
      const answers = await agree(async (gateway, from) => {
        const operator = await pair(gateway, { from });
        const node = await pair(gateway, { from, ...NODE });
        const { device, deviceToken } = operator;
        const kinds = {
          secret: { token: TOKEN },
          "signed secret": { device, token: TOKEN },
          "secret in both fields": { device, token: TOKEN, password: TOKEN },
          "secret beside the device token": { device, token: TOKEN, deviceToken },
          "device token": operator,
          "device token as the token": { device, token: deviceToken },
          "device token in both fields": { device, token: deviceToken, deviceToken },
          "node's token": node,
        };
        const results = {};
        for (const [kind, options] of Object.entries(kinds)) {
          const logins = await times(kind.startsWith("node") ? 2 : 11, () => logIn(gateway, { from, ...options }));
          results[kind] = logins.map(({ code, hello }) => [code, hello?.auth.method, hello?.auth.scopes]).at(-1);
          for (const socket of logins) socket.close();
        }
        return results;
      }, config);
      for (const [kind, [code]] of Object.entries(answers)) expect(code, kind).toBe("ok");
    });
  });

  test("a device token calls the HTTP RPC any number of times, and locks nobody", async () => {
    await agree(async (gateway, from) => {
      const { deviceToken } = await pair(gateway, { from });
      const count = release === CURRENT ? 11 : 1;
      const calls = await times(count, () => gateway.rpc("health", {}, { from, bearer: deviceToken }));
      return [calls.map(({ status }) => status), await gateway.tryConnect({ from, token: TOKEN })];
    });
  });

  test("a script's stale bearers keep out no paired device, page or plugin", async () => {
    const answers = await agree(async (gateway, from) => {
      const origin = `https://localhost:${tlsPort}`;
      const page = await pair(gateway, { from, origin });
      const node = await pair(gateway, { from, ...NODE });
      await sendStaleBearers(gateway, from);
      return {
        script: (await gateway.http("/v1/models", { from, bearer: TOKEN })).status,
        page: (await logIn(gateway, { from, origin, device: page.device, token: TOKEN, password: TOKEN })).code,
        node: (await logIn(gateway, node)).code,
        assets: (await times(310, () => gateway.http("/favicon.svg", { from }))).at(-1).status,
        plugin: (await gateway.http("/routes/own", { from, bearer: OWN_BEARER, body: "a body" })).status,
        pluginSocket: await upgrade(gateway.port, "/routes/own", { "x-forwarded-for": from }),
        guardedPlugin: (await gateway.http("/routes/guarded", { from, bearer: TOKEN })).status,
        hook: (await gateway.hook({ from, body: WAKE })).status,
      };
    });
    expect(answers).toMatchObject({
      script: 429,
      page: "ok",
      node: "ok",
      assets: 200,
      plugin: 200,
      guardedPlugin: 429,
    });
  });

  test("streams, uploads and downloads arrive whole", async () => {
    const upload = Buffer.alloc(20e6, "upload ");
    const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
    const answers = await agree(async (gateway, from) => {
      const post = (path, body) => gateway.http(path, { from, bearer: TOKEN, body, headers: JSON_BODY });
      const operator = await gateway.connect(await pair(gateway, { from }));
      return {
        stream: /hello.*\[DONE\]/s.test((await post("/v1/chat/completions", chat(true))).text),
        upload: (await post("/routes/guarded", upload)).text,
        download: sha256((await gateway.http("/routes/download", { from })).text),
        largeFrame: (await operator.call("health", { padding: "x".repeat(5e6) })).type,
        largeReply: sha256(JSON.stringify((await operator.ask("config.schema", {})).schema)),
      };
    });
    expect(answers).toMatchObject({ stream: true, upload: `${upload.length} ${sha256(upload)}` });
  });

  test("with its reloading off, the old secrets work after the file has changed", async () => {
    const shield = await startShield();
    const text = readFileSync(openclaw.configPath, "utf8");
    atEnd(() => writeFileSync(openclaw.configPath, text));
    writeFileSync(openclaw.configPath, text.replace(TOKEN, "a-new-secret").replace(HOOK_TOKEN, "a-new-hook-token"));
    await expect.poll(() => shield.stderr).toContain("config reloaded");
    const startedSince = await startShield();
    for (const gateway of [direct, shield, startedSince]) {
      const from = newAddress();
      expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
      expect((await gateway.http("/v1/models", { from, bearer: TOKEN })).status).toBe(200);
      expect((await gateway.hook({ from, body: WAKE })).status).toBe(200);
      expect(await gateway.tryConnect({ from, token: "a-new-secret" })).toBe("AUTH_TOKEN_MISMATCH");
    }
  });

  if (release !== CURRENT) return;

  test("a setup code pairs a node and a watch", async () => {
    const answers = await agree(async (gateway, from) => {
      const admin = await direct.admin();
      const newCode = () => bootstrapToken(admin, { publicUrl: "wss://gateway.example", bootstrapProfile: "node" });
      const node = await gateway.connect({ from, ...NODE, device: newDevice(), bootstrapToken: await newCode() });
      const watch = { from, device: newDevice(), bootstrapToken: await newCode() };
      return [node.code, gistOf(await watchConnect(gateway, await watchChallenge(gateway, from), watch))];
    });
    expect(answers).toMatchObject(["ok", { status: 200 }]);
  });

  test("a removed device is closed, and refused from then on", async () => {
    const answers = await agree(async (gateway, from) => {
      const paired = await pair(gateway, { from });
      const socket = await gateway.connect(paired);
      await (await direct.admin()).ask("device.pair.remove", { deviceId: paired.device.id });
      const closed = await socket.closed;
      await sendStaleBearers(gateway, from);
      return [closed, (await logIn(gateway, { from, device: paired.device, token: TOKEN })).code];
    });
    expect(answers).toEqual([{ code: 4001, reason: "device removed" }, "AUTH_RATE_LIMITED"]);
  });

  test("what is sent while it is paused for 12 seconds is answered afterwards", async () => {
    const gateways = [direct, await startShield()];
    // A connection that these left idle would be closed unread after the pause.
    for (const gateway of gateways) await atOnce(3, () => gateway.hook({ from: newAddress(), body: WAKE }));
    openclaw.child.kill("SIGSTOP");
    const resumed = sleep(12_000).then(() => openclaw.child.kill("SIGCONT"));
    const [alone, shielded] = await atOnce(2, async (index) => {
      const gateway = gateways[index];
      const from = newAddress();
      const [hook, page, login] = await Promise.all([
        gateway.hook({ from, body: WAKE }),
        gateway.http("/", { from }),
        gateway.tryConnect({ from, token: TOKEN }),
      ]);
      return { hook: hook.status, page: page.status, login };
    }).finally(() => resumed);
    expect(alone).toEqual({ hook: 200, page: 200, login: "ok" });
    expect(shielded).toEqual(alone);
  });

  /** As `agree`, behind TLS in the nginx that we ship. Its clients are all at one address. */
  function agreeBehindNginx(scenario) {
    return agree(async (gateway) => {
      const proxy = await startNginx(gateway.port, tlsPort);
      return scenario(proxy, gateway).finally(proxy.stop);
    });
  }

  test.skipIf(!NGINX)("nginx: a public share link opens, and the canvas URL is the public one", async () => {
    const admin = await direct.admin();
    const { key: sessionKey, sessionId: expectedSessionId } = await admin.ask("sessions.create", {});
    const { publicShare } = await admin.ask("session.publicShare.set", {
      sessionKey,
      expectedSessionId,
      enabled: true,
    });
    const answers = await agreeBehindNginx(async ({ port, ca }) => {
      const tls = clientsOf(() => port);
      const { hello } = await tls.connect({ token: TOKEN, scheme: "wss", socket: { ca } });
      const shared = await tls.http(`/share/session?token=${publicShare.token}`, { ca });
      return { share: shared.status, canvas: new URL(hello.pluginSurfaceUrls.canvas).origin };
    });
    expect(answers).toEqual({ share: 200, canvas: `https://127.0.0.1:${tlsPort}` });
  });

  test.skipIf(!NGINX)("nginx: its CLI calls, and its node host pairs", async () => {
    const answers = await agreeBehindNginx(async ({ port, cert }) => {
      const home = scratch();
      const env = { NODE_EXTRA_CA_CERTS: cert, OPENCLAW_STATE_DIR: home, OPENCLAW_CONFIG_PATH: `${home}/none.json` };
      const called = openclaw.command(
        ["gateway", "call", "health", "--url", `wss://localhost:${port}`, "--token", TOKEN],
        { NODE_EXTRA_CA_CERTS: cert },
      );
      const { code } = await called.exited;
      const runNode = () => {
        const flags = ["node", "run", "--host", "localhost", "--port", String(port), "--tls"];
        const node = openclaw.command(flags, { ...env, OPENCLAW_GATEWAY_TOKEN: TOKEN });
        atEnd(node.stop);
        return node;
      };
      await approveAll();
      const asking = runNode();
      let pending;
      await expect.poll(async () => (pending = await approveAll()), { timeout: 60_000, interval: 300 }).toHaveLength(1);
      await asking.stop();
      const node = runNode();
      const admin = await direct.admin();
      const listed = async () =>
        (await admin.ask("node.list", {})).nodes.find(({ nodeId }) => nodeId === pending[0].deviceId);
      await expect.poll(listed, { timeout: 60_000, interval: 300 }).toMatchObject({ connected: true });
      await node.stop();
      return { code, role: pending[0].role, address: pending[0].remoteIp };
    });
    expect(answers).toEqual({ code: 0, role: "node", address: "203.0.113.1" });
  });

  // This is last, because it leaves the upstream locked for nginx's address.
  test.skipIf(!NGINX || !CHROMIUM)(
    "Chromium: a paired Control UI tab chats, and again after a script's stale bearers",
    async () => {
      const browser = await launchBrowser();
      atEnd(() => browser.close());
      await agreeBehindNginx(async ({ port }, gateway) => {
        const page = await browser.newPage({ ignoreHTTPSErrors: true });
        const say = async (words) => {
          await page.locator("textarea:enabled:visible").first().fill(`say(${words})`);
          await page.keyboard.press("Enter");
          await page.getByText(`echo: ${words}`).first().waitFor({ timeout: 4000 });
        };
        // The page drops what is typed while it is still loading.
        const chatOnce = (words) => vi.waitFor(() => say(words), { timeout: 60_000 });
        await page.goto(`https://localhost:${port}/#token=${TOKEN}`);
        await expect
          .poll(approveAll, { timeout: 60_000, interval: 500 })
          .toMatchObject([{ clientId: "openclaw-control-ui" }]);
        await page.goto(`https://localhost:${port}/chat#token=${TOKEN}`);
        await chatOnce(`before at ${gateway.port}`);
        await sendStaleBearers(gateway, "203.0.113.1");
        await page.reload();
        await chatOnce(`after at ${gateway.port}`);
        await page.close();
        return (await gateway.http("/v1/models", { from: "203.0.113.1", bearer: TOKEN })).status;
      });
    },
  );
});
