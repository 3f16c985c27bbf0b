// Starts a real gateway, trips each of the six limits with real clients, and shows what came back.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { GatewayClient } from "@openclaw/gateway-client";
import { createGateway } from "gatewarden/gateway";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const [token, hookToken, stateDir] = [randomUUID(), randomUUID(), mkdtempSync(join(tmpdir(), "gatewarden-demo-"))];
const config = join(stateDir, "openclaw.json");
// With loopback trusted as a proxy, X-Forwarded-For lets this script play a remote client.
writeFileSync(
  config,
  JSON.stringify({ gateway: { trustedProxies: ["127.0.0.1"], auth: { token } }, hooks: { token: hookToken } }),
);
let restarted;
const onEvent = ({ phase }) => phase === "finished" && restarted();
const gateway = await createGateway({
  config,
  stateDir,
  port: 0,
  modules: [here("../examples/chat.mjs")],
  log() {},
  onEvent,
});

const show = (label, value) =>
  console.log(`   ${label.padEnd(16)}${typeof value === "string" ? value : JSON.stringify(value)}`);
const shapeOf = ({ gatewayCode, message, retryAfterMs, details }) => ({
  code: gatewayCode,
  message,
  retryAfterMs,
  details,
});
const command = (name, stdio) =>
  spawn(process.execPath, [here("../dist/cli/main.js"), name, "--state-dir", stateDir], { stdio });

async function lastOf(count, task) {
  for (let done = 1; done < count; done++) await task();
  return task();
}

function connect(options) {
  return new Promise((resolve) => {
    const onConnectError = (error) => {
      resolve({ error });
      client.stop();
    };
    const client = new GatewayClient({
      url: gateway.url.replace("http", "ws"),
      ...options,
      onConnectError,
      onHelloOk: () => resolve({ client }),
    });
    client.start();
  });
}

async function post(path, bearer, from, body) {
  const headers = { authorization: `Bearer ${bearer}`, "x-forwarded-for": from };
  const response = await fetch(gateway.url + path, { method: "POST", headers, body: JSON.stringify(body) });
  const wait = response.headers.get("retry-after");
  return `${response.status} ${wait ? `Retry-After: ${wait} ` : ""}${await response.text()}`;
}

try {
  console.log(`A gateway is running at ${gateway.url}.\n\n1. Failed authentication: a remote client guesses the token`);
  const health = (bearer) => post("/api/v1/admin/rpc", bearer, "203.0.113.5", { method: "health" });
  show("guess 10", await lastOf(10, () => health("guess")));
  show("the right token", await health(token));

  console.log("\n2. Browser origins: a local page guesses, and locks only itself");
  const page = { origin: "http://localhost:8080", token: "guess" };
  show("guess 10", (await lastOf(10, () => connect(page))).error.message);
  show("guess 11", shapeOf((await connect(page)).error));
  let { client } = await connect({ token });
  show("the local CLI", await client.request("health", {}));

  console.log("\n3. Webhooks: a sender keeps using a wrong token");
  const hook = (bearer) => post("/hooks/wake", bearer, "203.0.113.6", { text: "hello" });
  show("hook 20", await lastOf(20, () => hook("guess")));
  show("the right token", await hook(hookToken));

  console.log("\n4. Control-plane writes: a loop patches the config");
  const patch = async () =>
    client.request("config.patch", { raw: "{}", baseHash: (await client.request("config.get", {})).hash });
  show("patch 30", { ok: (await lastOf(30, patch)).ok });
  show("patch 31", await patch().catch(shapeOf));

  console.log("\n5. ACP sessions: an editor opens too many");
  const translator = command("acp", ["pipe", "pipe", "inherit"]);
  const chunks = [];
  await acp
    .client({ name: "demo" })
    .onNotification("session/update", ({ params }) => void chunks.push(params.update.content.text))
    .connectWith(
      acp.ndJsonStream(Writable.toWeb(translator.stdin), Readable.toWeb(translator.stdout)),
      async (agent) => {
        await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
        const open = () => agent.request("session/new", { cwd: stateDir, mcpServers: [] });
        const { sessionId } = await lastOf(120, open);
        show("session 121", await open().catch(({ code, message }) => ({ code, message })));
        await agent.request("session/prompt", {
          sessionId,
          prompt: [{ type: "text", text: "open sessions still work" }],
        });
        show("session 120", chunks.join(""));
      },
    )
    .finally(() => translator.kill());

  console.log("\n6. Restarts: the first is at once, and the rest wait together");
  const restart = async () => {
    const {
      status,
      restart: { delayMs },
    } = await client.request("gateway.restart.request", {});
    return { status, delayMs };
  };
  const back = new Promise((resolve) => (restarted = resolve));
  show("request 1", await restart());
  client.stop();
  await back;
  ({ client } = await connect({ token }));
  show("request 2", await restart());
  show("request 3", await restart());
  client.stop();

  console.log("\nWhat the operator sees, with the locks still standing after the restart:\n\n$ gatewarden status");
  await once(command("status", "inherit"), "exit");
} finally {
  await gateway.close();
  rmSync(stateDir, { recursive: true });
}
