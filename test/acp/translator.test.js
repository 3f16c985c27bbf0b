import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { editorFor, editorOn } from "../../harness/acp.js";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { atOnce, TOKEN, tally } from "../../harness/clients.js";
import { ManualClock } from "../../harness/clock.js";
import { startGateway } from "../../harness/gateway.js";
import { CLI, launch, ROOT } from "../../harness/programs.js";
import { NGINX, startNginx } from "../../harness/proxies.js";
import { translate } from "../../src/acp/translator.ts";
import { endpointFor } from "../../src/gateway-client/endpoint.ts";
import { retryAfterMs } from "../../src/index.ts";

const CHAT = [join(ROOT, "examples/chat.mjs")];
/** JSON-RPC's code, which OpenClaw uses for this refusal. */
const INTERNAL_ERROR = -32603;

async function setUp({ modules = CHAT, answer, ...options } = {}) {
  const gateway = await startGateway({ modules });
  const clock = new ManualClock();
  const toAgent = new TransformStream();
  const toEditor = new TransformStream();
  translate(
    { readable: toAgent.readable, writable: toEditor.writable },
    { stateDir: gateway.stateDir, clock, warn() {}, ...options },
  );
  const editor = editorOn({ readable: toEditor.readable, writable: toAgent.writable }, answer);
  atEnd(() => toAgent.writable.abort().catch(() => {}));
  await editor.initialize();
  return { gateway, clock, editor };
}

function spawnTranslator(args, env) {
  const running = launch(process.execPath, [CLI, "acp", ...args], { env });
  atEnd(() => running.stop());
  return Object.assign(running, { editor: editorFor(running.child) });
}

test("the command streams a prompt with text, resources and an image, prints only the protocol, and ends with its input", async () => {
  const gateway = await startGateway({ modules: CHAT });
  const running = spawnTranslator(["--state-dir", gateway.stateDir]);
  const { editor } = running;
  expect((await editor.initialize()).agentCapabilities).toMatchObject({
    loadSession: true,
    promptCapabilities: { image: true, embeddedContext: true },
  });
  const prompt = [
    { type: "text", text: "look" },
    { type: "resource", resource: { uri: "file:///a.txt", text: "inside" } },
    { type: "resource_link", uri: "file:///b.txt", name: "b" },
    { type: "image", mimeType: "image/png", data: "AAAA" },
  ];
  expect(await editor.prompt(await editor.newSession(), prompt)).toEqual({ stopReason: "end_turn" });
  expect(editor.updates.length).toBeGreaterThan(3);
  expect(editor.said()).toBe(
    "You said: look\n[Resource: file:///a.txt]\ninside\n[Resource link: file:///b.txt] [image/png]",
  );
  running.child.stdin.end();
  const { code, stdout, stderr } = await running.exited;
  expect(code).toBe(0);
  expect(stderr).toBe("");
  expect(
    new Set(
      stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).jsonrpc),
    ),
  ).toEqual(new Set(["2.0"]));
});

test("120 sessions fit in exactly ten seconds; opening one that is already held is free", async () => {
  const { clock, editor } = await setUp();
  const held = await atOnce(120, editor.newSession);
  expect(new Set(held).size).toBe(120);
  const refusal = await editor.newSession().catch((error) => error);
  const message = "ACP session creation rate limit exceeded for newSession; retry after 10s.";
  expect(refusal).toMatchObject({ code: INTERNAL_ERROR, message, data: { details: message } });
  expect(retryAfterMs(refusal)).toBe(10_000);

  clock.advanceTo(9999);
  for (const method of ["load", "resume"]) {
    await editor.open(method, held[0]);
    await expect(editor.open(method, "another")).rejects.toThrow(`for ${method}Session; retry after 1s.`);
  }

  clock.advanceTo(10_000);
  expect(await editor.open("resume", "another")).toEqual({});
  const burst = await atOnce(125, () =>
    editor.newSession().then(
      () => "opened",
      () => "refused",
    ),
  );
  expect(tally(burst)).toEqual({ opened: 120 - 1, refused: 6 });
});

test("a closed session is still listed, loads with its history, and resumes without", async () => {
  const { editor } = await setUp();
  const used = await editor.newSession();
  const fresh = await editor.newSession();
  await editor.prompt(used, "hello");
  await editor.ask("session/close", { sessionId: used });
  await expect(editor.prompt(used, "hello")).rejects.toThrow("load or resume it first");
  expect((await editor.ask("session/list", { cwd: "/project" })).sessions.map(({ sessionId }) => sessionId)).toEqual([
    fresh,
    used,
  ]);
  editor.said();
  await editor.open("resume", used);
  expect(editor.updates).toEqual([]);
  await editor.open("load", used);
  expect(editor.updates.map(({ sessionUpdate, content }) => `${sessionUpdate} ${content.text}`)).toEqual([
    "user_message_chunk hello",
    "agent_message_chunk You said: hello",
  ]);
  await expect(
    editor.ask("session/new", { cwd: "/", mcpServers: [{ name: "a", command: "a", args: [], env: [] }] }),
  ).rejects.toThrow("MCP servers");
});

test.each([
  ["allow-once", "completed", "Allowed: ls"],
  ["deny", "failed", "Denied: ls"],
  ["made-up", "failed", "Denied: ls"],
])("a tool's permission answered %s ends as %s", async (optionId, status, text) => {
  const { editor } = await setUp({ answer: () => optionId });
  await editor.prompt(await editor.newSession(), "run ls");
  expect(editor.permissions).toMatchObject([{ toolCall: { title: "ls", toolCallId: editor.updates[0].toolCallId } }]);
  expect(editor.updates.slice(0, 2)).toMatchObject([
    { sessionUpdate: "tool_call", kind: "execute", title: "exec: ls" },
    { sessionUpdate: "tool_call_update", status },
  ]);
  expect(editor.said()).toBe(text);
});

test("cancelling ends the prompt and aborts its run", async () => {
  const { gateway, editor } = await setUp({ answer: () => new Promise(() => {}) });
  const sessionId = await editor.newSession();
  const admin = await gateway.admin();
  const prompt = editor.prompt(sessionId, "run sleep");
  await expect.poll(() => editor.permissions.length).toBe(1);
  await editor.cancel(sessionId);
  expect(await prompt).toEqual({ stopReason: "cancelled" });
  expect(
    (await admin.frame(({ payload }) => payload?.state === "aborted" || payload?.state === "final")).payload.state,
  ).toBe("aborted");
});

test("it outlives a restart and a new process with its sessions and allowance; a prompt that is cut off fails", async () => {
  const { gateway, editor } = await setUp({ answer: () => new Promise(() => {}) });
  const [sessionId] = await atOnce(120, editor.newSession);
  const cutOff = editor.prompt(sessionId, "run sleep");
  await expect.poll(() => editor.permissions.length).toBe(1);
  gateway.restart("test");
  await expect(cutOff).rejects.toThrow(
    "the prompt was cut off: the gateway closed the connection (1012 service restart)",
  );
  expect(await editor.prompt(sessionId, "again")).toEqual({ stopReason: "end_turn" });

  await gateway.close();
  await startGateway({ modules: CHAT, directory: gateway.directory });
  expect(await editor.prompt(sessionId, "once more")).toEqual({ stopReason: "end_turn" });
  await expect(editor.newSession()).rejects.toThrow("rate limit exceeded");
});

test("its table is bounded: the idlest session goes", async () => {
  const { clock, editor } = await setUp();
  const idle = await editor.newSession();
  const busy = await editor.newSession();
  for (let round = 0; round < 50; round++) {
    clock.advance(10_000);
    await editor.open("resume", busy);
    await atOnce(100, editor.newSession);
  }
  expect((await editor.ask("session/list", {})).sessions).toHaveLength(5000);
  await expect(editor.prompt(idle, "x")).rejects.toThrow("no such session");
  expect((await editor.prompt(busy, "x")).stopReason).toBe("end_turn");
});

test("a prompt says what is missing: the chat methods, or the right secret", async () => {
  const bare = (await setUp({ modules: [] })).editor;
  await expect(bare.prompt(await bare.newSession(), "x")).rejects.toThrow("does not serve chat.send");
  const wrong = (await setUp({ token: "wrong" })).editor;
  await expect(wrong.prompt(await wrong.newSession(), "x")).rejects.toThrow("gateway token mismatch");
});

test.skipIf(!NGINX)("nginx: a remote translator pairs as a device, then needs no secret", async () => {
  const gateway = await startGateway({ modules: CHAT });
  const proxy = await startNginx(gateway.port);
  const stateDir = scratch();
  const tokenFile = join(stateDir, "token");
  writeFileSync(tokenFile, `\uFEFF${TOKEN}\r\n`);
  const start = async (...args) => {
    const { editor } = spawnTranslator(["--url", `wss://127.0.0.1:${proxy.port}`, "--state-dir", stateDir, ...args], {
      NODE_EXTRA_CA_CERTS: proxy.cert,
    });
    await editor.initialize();
    return async () => editor.prompt(await editor.newSession(), "hello");
  };
  const prompt = await start("--token-file", tokenFile);
  const [, requestId] = /gatewarden devices approve (\S+)/.exec(await prompt().catch(({ message }) => message));
  await gateway.cli("devices", "approve", requestId);
  expect(await prompt()).toEqual({ stopReason: "end_turn" });
  await gateway.lock({ from: "203.0.113.1" });
  expect(await (await start())()).toEqual({ stopReason: "end_turn" });
});

test("a final answer that replaces the streamed text is not lost", async () => {
  const replacing = (host) => {
    const send = host.event("chat");
    host.method("chat.send", { scope: "operator.write" }, ({ idempotencyKey: runId }) => {
      send({ runId, state: "delta", message: { content: "Let me look." } });
      send({ runId, state: "final", message: { content: "It is 42." } });
    });
  };
  const { editor } = await setUp({ modules: [replacing] });
  await editor.prompt(await editor.newSession(), "x");
  expect(editor.said()).toBe("Let me look.\n\nIt is 42.");
});

test("no other gateway stands in for one that was named by its state directory", () => {
  expect(() => endpointFor({ stateDir: scratch() }, "protocol")).toThrow("no gateway is running");
});

test("the model is told the session's directory, but a command stays a command", async () => {
  const messages = [];
  const recording = (host) => {
    const send = host.event("chat");
    host.method("chat.send", { scope: "operator.write" }, ({ idempotencyKey: runId, message }) => {
      messages.push(message);
      send({ runId, state: "final" });
    });
  };
  const { editor } = await setUp({ modules: [recording] });
  const sessionId = await editor.newSession();
  await editor.prompt(sessionId, "/etc/hosts is what?");
  await editor.prompt(sessionId, "/status");
  expect(messages).toEqual(["[Working directory: /project]\n\n/etc/hosts is what?", "/status"]);
});

test("a load replays more than the 200 messages that a gateway gives by default", async () => {
  const history = Array.from({ length: 450 }, (_, index) => ({ role: "user", content: `${index}` }));
  const keeping = (host) =>
    host.method("sessions.get", { scope: "operator.read" }, ({ limit = 200 }) => ({ messages: history.slice(-limit) }));
  const { editor } = await setUp({ modules: [keeping] });
  await editor.open("load", "long");
  expect(editor.updates.map(({ content }) => content.text)).toEqual(history.map(({ content }) => content));
});

test("a line that is too long or too deep gets an error, and a dated protocol version gets ours", async () => {
  const gateway = await startGateway();
  const running = launch(process.execPath, [CLI, "acp", "--state-dir", gateway.stateDir]);
  atEnd(() => running.stop());
  const long = `{"text":"${"x".repeat(34e6)}"}`;
  const deep = "[".repeat(100_000) + "]".repeat(100_000);
  const lines = [
    `{"jsonrpc":"2.0","id":1,"method":"session/prompt","params":${long}}`,
    `{"jsonrpc":"2.0","params":${long},"id":"two","method":"session/prompt"}`,
    `{"jsonrpc":"2.0","id":${deep},"method":"session/new"}`,
    `{"jsonrpc":"2.0","id":4,"method":"initialize","params":{"protocolVersion":"2025-08-22"}}`,
  ];
  running.child.stdin.write(`${lines.join("\r\n")}\n`);
  const replies = () => running.stdout.split("\n").slice(0, -1);
  await expect.poll(replies, { timeout: 10_000 }).toHaveLength(4);
  expect(replies().map((line) => JSON.parse(line))).toMatchObject([
    { id: 1, error: { code: -32600, message: "the message is larger than 32 MiB" } },
    { id: "two", error: { code: -32600 } },
    { id: null, error: { message: "the message is nested more than 256 levels deep" } },
    { id: 4, result: { protocolVersion: 1 } },
  ]);
});
