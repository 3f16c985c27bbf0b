import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { editorFor } from "../../../harness/acp.js";
import { atEnd, scratch } from "../../../harness/cleanup.js";
import { atOnce, clientsOf, newDevice, TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { officialClient } from "../../../harness/official-client.js";
import { OPENCLAW, startOpenClaw } from "../../../harness/openclaw.js";
import { CLI, freePort, launch, run } from "../../../harness/programs.js";
import { NGINX, startNginx } from "../../../harness/proxies.js";
import { startShield } from "../../../harness/shield.js";
import { retry, retryAfterMs } from "../../../src/index.ts";

const LOCKED = "AUTH_RATE_LIMITED";

describe.skipIf(!OPENCLAW)("OpenClaw", { timeout: 120_000 }, () => {
  let openclaw;
  let tlsPort;
  beforeAll(async () => {
    tlsPort = await freePort();
    openclaw = await startOpenClaw({ allowedOrigins: [`https://localhost:${tlsPort}`] });
  });
  afterAll(() => openclaw.stop());

  const direct = clientsOf(() => openclaw.port);
  const shielded = (options) =>
    startShield(openclaw.port, { config: readFileSync(openclaw.configPath, "utf8"), ...options });
  async function behindNginx() {
    const shield = await shielded({ trustedProxies: ["127.0.0.1"] });
    return { shield, proxy: await startNginx(shield.port, tlsPort) };
  }
  async function approveAll() {
    const admin = await direct.admin();
    const { pending } = await admin.ask("device.pair.list");
    for (const { requestId } of pending) await admin.ask("device.pair.approve", { requestId });
    return pending;
  }
  function editor(running, answer) {
    atEnd(() => void running.child.kill("SIGKILL"));
    return editorFor(running.child, answer);
  }

  test("its CLI calls through the shield, and through our own gateway", async () => {
    for (const { port } of [await shielded(), await startGateway()]) {
      const { code, stdout } = await openclaw.command([
        "gateway",
        "call",
        "health",
        "--json",
        "--url",
        `ws://127.0.0.1:${port}`,
        "--token",
        TOKEN,
      ]).exited;
      expect(code).toBe(0);
      expect(JSON.parse(stdout).ok).toBe(true);
    }
  });

  test("a remote device pairs, and the official client gets in on its token during a flood from its locked address", async () => {
    const shield = await shielded();
    const from = "203.0.113.10";
    const asking = { from, token: TOKEN, device: newDevice(), scopes: ["operator.read"] };
    expect(await shield.tryConnect(asking)).toBe("PAIRING_REQUIRED");
    expect(await approveAll()).toMatchObject([{ remoteIp: from }]);
    const { deviceToken } = (await shield.connect(asking)).hello.auth;
    await shield.lock({ from });
    const [flood, device] = await Promise.all([
      atOnce(100, () => shield.tryConnect({ from, token: "wrong" })),
      shield.persist({ ...asking, token: deviceToken, deviceToken }),
    ]);
    expect(tally(flood)).toEqual({ [LOCKED]: 100 });
    expect(device.code).toBe("ok");
    expect(await direct.tryConnect({ from, token: TOKEN })).toBe("ok");

    const local = await shielded({
      config: readFileSync(openclaw.configPath, "utf8").replace(
        '"mode": "token"',
        '"rateLimit": {"exemptLoopback": false}',
      ),
    });
    const own = { device: newDevice(), tokens: new Map(), clientName: "cli", mode: "cli" };
    await officialClient(local.port, { ...own, token: TOKEN });
    await local.lock();
    expect((await officialClient(local.port, { ...own, patient: true })).hello.auth.method).toBe("device-token");
  });

  test("our refusals of a connect are its own, field for field", async () => {
    const shield = await shielded();
    const ours = await startGateway();
    const cases = [
      { token: "wrong" },
      { token: "wrong", device: newDevice() },
      { password: "wrong", client: { id: "test", mode: "test" } },
      {},
      { device: newDevice() },
      { device: newDevice(), deviceToken: "wrong" },
      { token: TOKEN, origin: "https://evil.example" },
      { token: TOKEN, params: { maxProtocol: 3, minProtocol: 3 } },
    ];
    for (const [index, options] of cases.entries()) {
      const [theirs, ...others] = await Promise.all(
        [direct, shield, ours].map(
          async (each) => (await each.connect({ from: `203.0.113.${20 + index}`, ...options })).error,
        ),
      );
      expect(others).toEqual([theirs, theirs]);
    }
  });

  test("wherever it would count a guess, the shield counts it instead", async () => {
    const shield = await shielded();
    const paths = [
      "/v1/models",
      "/tools/invoke",
      "/api/channels/x",
      "/readyz",
      "/startupz",
      "/control-ui-config.json",
      "/__openclaw/control-ui-config.json",
      "/avatar/main",
      "/api/users/x/avatar",
      "/sessions/x/history",
      "/__openclaw__/assistant-media?source=x",
      "/__openclaw__/plugin-icon/x",
      "/__openclaw__/workspace-icon/x",
      "/__openclaw__/channel-avatar/x",
      "/__openclaw__/plugins/control-ui/x/y/z.js",
      "/api/chat/media/outgoing/x/11111111-1111-4111-8111-111111111111/full",
      "/__openclaw__/cap/x/v1/models",
    ];
    for (const [index, path] of paths.entries()) {
      const from = `198.51.100.${index}`;
      await times(10, () =>
        shield.http(path, { from, bearer: "wrong", method: path === "/tools/invoke" ? "POST" : "GET" }),
      );
      expect(await shield.tryConnect({ from, token: TOKEN }), path).toBe(LOCKED);
      expect(await direct.tryConnect({ from, token: TOKEN }), path).toBe("ok");
    }
  });

  test("nothing that a page can send without a preflight locks its visitor, here or upstream", async () => {
    const shield = await shielded();
    const from = "203.0.113.13";
    const paths = [
      "/__openclaw__/assistant-media",
      "/api/nodes/watch/challenge",
      "/api/nodes/watch/connect",
      "/hooks/wake",
      "/v1/models",
      "/tools/invoke",
      "/readyz",
      "/control-ui-config.json",
      "/avatar/main",
      "/api/channels/x",
    ];
    const headers = { "sec-fetch-site": "cross-site", "content-type": "text/plain" };
    for (const path of paths.flatMap((each) => [each, `${each}?token=x`])) {
      await times(21, () => shield.http(path, { from, headers }));
      await times(21, () => shield.http(path, { from, headers, origin: "https://evil.example", body: "" }));
    }
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(await shield.tryConnect({ from, device: newDevice(), deviceToken: "x".repeat(43) })).toBe(
      "AUTH_DEVICE_TOKEN_MISMATCH",
    );
    expect((await shield.http("/api/nodes/watch/challenge", { from })).status).toBe(200);
    expect((await shield.hook({ from, body: { text: "hello", mode: "next-heartbeat" } })).status).toBe(200);
  });

  test("a guess that it compares behind another refusal is counted", async () => {
    const shield = await shielded({
      config: { auth: { token: "$UNSET" }, gateway: { controlUi: { allowedOrigins: ["*"] } } },
    });
    const page = {
      from: "203.0.113.14",
      origin: `https://localhost:${tlsPort}`,
      client: { id: "openclaw-control-ui", mode: "ui" },
    };
    const codes = await times(11, () => shield.tryConnect({ ...page, token: "wrong" }));
    expect(tally(codes)).toEqual({ CONTROL_UI_DEVICE_IDENTITY_REQUIRED: 10, [LOCKED]: 1 });
  });

  test("hooks and streamed HTTP pass, and a locked sender's right token does not", async () => {
    const shield = await shielded();
    const from = "203.0.113.11";
    const body = { model: "openclaw", stream: true, messages: [{ role: "user", content: "say(streamed)" }] };
    const streamed = await shield.http("/v1/chat/completions", {
      from,
      bearer: TOKEN,
      body,
      headers: { "content-type": "application/json" },
    });
    expect(streamed.headers["content-type"]).toContain("event-stream");
    expect(streamed.text).toMatch(/streamed.*\[DONE\]/s);
    const hook = (options) => shield.hook({ from, body: { text: "hello", mode: "next-heartbeat" }, ...options });
    expect((await hook()).json).toMatchObject({ ok: true });
    await times(20, () => hook({ bearer: "wrong" }));
    expect((await hook()).status).toBe(429);
  });

  test("its write budget shows through, and the embedded gateway's refusals match it", async () => {
    const theirs = await (await shielded()).admin();
    const ours = await (await startGateway()).admin();
    const shape = ({ error }) => ({
      ...error,
      retryAfterMs: error.retryAfterMs > 0,
      message: error.message.replace(`${Math.ceil(error.retryAfterMs / 1000)}s`, "Ns"),
    });
    const methods = [
      "config.patch",
      "plugins.setEnabled",
      "worktrees.create",
      "worktrees.remove",
      "worktrees.restore",
      "worktrees.gc",
    ];
    for (const method of methods) {
      const [real, embedded] = await Promise.all(
        [theirs, ours].map((socket) => times(31, () => socket.call(method, { invalid: true }))),
      );
      expect(real.map((reply) => retryAfterMs(reply) !== undefined)).toEqual([...Array(30).fill(false), true]);
      expect(shape(embedded[30])).toEqual(shape(real[30]));
    }
    // OpenClaw's clock cannot be moved, so this is the one test that waits out a real window.
    const waits = [];
    const replies = await Promise.all(
      methods.map((method) =>
        retry(() => theirs.call(method, { invalid: true }), { onWait: () => waits.push(method) }),
      ),
    );
    expect(waits).toEqual(methods);
    expect(replies.map(({ error }) => error.code)).toEqual(methods.map(() => "INVALID_REQUEST"));
  });

  test("our translator prompts, lists, loads, asks permission and cancels", async () => {
    const ours = editor(
      launch(process.execPath, [CLI, "acp", "--url", openclaw.url, "--token", TOKEN, "--state-dir", scratch()]),
    );
    await ours.initialize();
    const sessionId = await ours.newSession();
    expect(await ours.prompt(sessionId, "say(hello)")).toEqual({ stopReason: "end_turn" });
    expect(ours.said()).toBe("echo: hello");
    await ours.ask("session/close", { sessionId });
    expect((await ours.ask("session/list", {})).sessions).toContainEqual(expect.objectContaining({ sessionId }));
    await ours.open("load", sessionId);
    expect(ours.updates[0].content.text).toBe("say(hello)");
    expect(ours.said()).toBe("echo: hello");
    const { messages } = await (await direct.admin()).ask("sessions.get", { key: `acp-bridge:${sessionId}` });
    expect(JSON.stringify(messages[0])).toContain("[Working directory: /project]");

    await ours.prompt(sessionId, "say(use a tool)");
    expect(ours.permissions).toMatchObject([{ toolCall: { title: expect.stringContaining("echo tool-ran") } }]);
    expect(ours.updates).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ sessionUpdate: "tool_call", kind: "execute" }),
        expect.objectContaining({ status: "completed" }),
      ]),
    );

    const other = await ours.newSession();
    ours.said();
    const endless = ours.prompt(other, "say(never finish)");
    await expect.poll(ours.said, { timeout: 30_000 }).toContain("echo");
    await ours.cancel(other);
    expect(await endless).toEqual({ stopReason: "cancelled" });
  });

  test("openclaw acp works through the shield, and our helper reads its wait", async () => {
    const theirs = editor(
      openclaw.command(["acp", "--url", `ws://127.0.0.1:${(await shielded()).port}`, "--token", TOKEN]),
    );
    await theirs.initialize();
    expect(await theirs.prompt(await theirs.newSession(), "say(hi)")).toEqual({ stopReason: "end_turn" });
    expect(theirs.said()).toBe("echo: hi");
    const results = await atOnce(250, () => theirs.newSession().catch((error) => error));
    expect(retryAfterMs(results.find((result) => result instanceof Error))).toBeGreaterThan(0);
  });

  test("doctor finds the pair healthy", async () => {
    const { code, stdout } = await run(process.execPath, [
      CLI,
      "doctor",
      "--config",
      openclaw.configPath,
      "--upstream",
      openclaw.url,
      "--state-dir",
      scratch(),
    ]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/trusts the shield.*2026\.9\.6, which the shield is tested with/s);
  });

  test.skipIf(!NGINX)("nginx: its CLI and our translator work through TLS and the shield", async () => {
    const { proxy } = await behindNginx();
    const url = `wss://localhost:${proxy.port}`;
    const env = { NODE_EXTRA_CA_CERTS: proxy.cert };
    expect(
      (await openclaw.command(["gateway", "call", "health", "--url", url, "--token", TOKEN], env).exited).code,
    ).toBe(0);
    const ours = editor(
      launch(process.execPath, [CLI, "acp", "--url", url, "--token", TOKEN, "--state-dir", scratch()], { env }),
    );
    await ours.initialize();
    const sessionId = await ours.newSession();
    await expect(ours.prompt(sessionId, "say(remote)")).rejects.toThrow("pairing required");
    await approveAll();
    expect(await ours.prompt(sessionId, "say(remote)")).toEqual({ stopReason: "end_turn" });
    expect(ours.said()).toBe("echo: remote");
  });

  test("while it restarts clients are told to wait, and then get in", async () => {
    const shield = await shielded();
    const from = "203.0.113.12";
    const admin = await shield.admin();
    await admin.ask("gateway.restart.request", { reason: "test", skipDeferral: true });
    expect((await admin.closed).code).toBe(1012);
    const codes = new Set();
    await expect
      .poll(async () => codes.add(await shield.tryConnect({ from, token: TOKEN })).has("ok"), {
        timeout: 90_000,
        interval: 200,
      })
      .toBe(true);
    expect([...codes]).toEqual(["startup-sidecars", "ok"]);
    expect(shield.events.map(({ type }) => type)).toEqual(["outage", "outage", "login"]);
  });
});
