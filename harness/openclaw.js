// The real OpenClaw, which `.ci/install` puts in .cache/ together with the newer Node that it needs.
import { once } from "node:events";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import { makeDirectory } from "./cleanup.js";
import { HOOK_TOKEN, http, TOKEN } from "./clients.js";
import { freePort, launch, ROOT, waitFor } from "./programs.js";

const NODE = join(ROOT, ".cache/node24/bin/node");
const SCRIPT = join(ROOT, ".cache/openclaw/node_modules/openclaw/openclaw.mjs");
const isOffline = Object.values(networkInterfaces())
  .flat()
  .every(({ internal }) => internal);

/** It runs only where loopback is the whole network, which `npm test` and `npm run bench` arrange. */
export const OPENCLAW = existsSync(NODE) && existsSync(SCRIPT) && isOffline;

/** A model that streams "echo: " and the words in the last `say(…)`, or calls the exec tool for `say(use a tool)`. */
async function startModel() {
  const server = createServer(async (req, res) => {
    const { messages } = JSON.parse(Buffer.concat(await req.toArray()));
    const asked = messages.findLastIndex(
      (message) => message.role === "user" && JSON.stringify(message).includes("say("),
    );
    const words = /say\(([^)]*)\)(?!.*say\()/.exec(JSON.stringify(messages[asked]))?.[1] ?? "";
    const callsTool = words === "use a tool" && !messages.slice(asked).some(({ role }) => role === "tool");
    const call = {
      index: 0,
      id: "call1",
      type: "function",
      function: { name: "exec", arguments: '{"command":"echo tool-ran"}' },
    };
    const chunk = (delta, finish_reason = null) =>
      res.write(
        `data: ${JSON.stringify({ id: "1", object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] })}\n\n`,
      );
    res.writeHead(200, { "content-type": "text/event-stream" });
    for (const delta of callsTool ? [{ tool_calls: [call] }] : [{ content: "echo: " }, { content: words }])
      chunk({ role: "assistant", ...delta });
    if (words === "never finish") return;
    chunk({}, callsTool ? "tool_calls" : "stop");
    res.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

export async function startOpenClaw({ allowedOrigins = [] } = {}) {
  const directory = makeDirectory();
  const port = await freePort();
  const model = await startModel();
  const configPath = join(directory, "openclaw.json");
  const local = {
    baseUrl: `http://127.0.0.1:${model.address().port}/v1`,
    apiKey: "none",
    api: "openai-completions",
    models: [{ id: "echo", name: "echo" }],
  };
  const config = {
    update: { checkOnStart: false },
    telemetry: { enabled: false },
    discovery: { mdns: { mode: "off" } },
    plugins: { enabled: false },
    cron: { enabled: false },
    tools: { exec: { security: "allowlist", ask: "always" } },
    models: { catalogRefresh: { enabled: false }, providers: { local } },
    agents: { defaults: { model: { primary: "local/echo" }, heartbeat: { every: "0m" } } },
    gateway: {
      mode: "local",
      port,
      bind: "loopback",
      auth: { mode: "token", token: TOKEN },
      trustedProxies: ["127.0.0.1"],
      controlUi: { allowedOrigins },
      http: { endpoints: { chatCompletions: { enabled: true } } },
      nodes: { pairing: { sshVerify: false } },
    },
    hooks: { enabled: true, token: HOOK_TOKEN },
  };
  writeFileSync(configPath, JSON.stringify(config, null, 2), { mode: 0o600 });
  const off = {
    OPENCLAW_NO_AUTO_UPDATE: "1",
    DO_NOT_TRACK: "1",
    OPENCLAW_DISABLE_BONJOUR: "1",
    OPENCLAW_SKIP_CHANNELS: "1",
    OPENCLAW_NO_RESPAWN: "1",
  };
  const env = {
    ...off,
    HOME: directory,
    OPENCLAW_STATE_DIR: directory,
    OPENCLAW_CONFIG_PATH: configPath,
    PATH: `${dirname(NODE)}:${process.env.PATH}`,
  };
  const command = (args, more) => launch(NODE, [SCRIPT, ...args], { cwd: directory, env: { ...env, ...more } });

  const startedAt = performance.now();
  const gateway = command(["gateway", "run"]);
  async function stop() {
    gateway.child.kill("SIGKILL");
    await once(gateway.child, "exit");
    model.close().closeAllConnections();
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  }
  const isReady = async () => (await http(port, "/readyz").catch(() => {}))?.status === 200;
  await waitFor(() => `OpenClaw: ${gateway.stdout}${gateway.stderr}`, isReady, 100_000).catch((error) =>
    stop().then(() => Promise.reject(error)),
  );
  return {
    port,
    url: `ws://127.0.0.1:${port}`,
    configPath,
    child: gateway.child,
    startMs: performance.now() - startedAt,
    command,
    stop,
  };
}
