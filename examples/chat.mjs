// Serves the chat methods with an echo in place of a model, so that `gatewarden acp` has something to talk to:
//   gatewarden serve --module examples/chat.mjs
// A message that starts with "run " shows a tool call and a permission request. Nothing is really run.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_SESSIONS = 1000;
const MAX_MESSAGES = 200;
const WORD_DELAY_MS = 10;

/** @type {import("gatewarden/gateway").GatewayModule} */
export default function chat(host) {
  const sessions = new Map();
  const runs = new Map();
  const approvals = new Map();
  const sendChat = host.event("chat");
  const sendAgent = host.event("agent");
  const askApproval = host.event("exec.approval.requested", { scope: "operator.approvals" });

  function remember(key, role, content) {
    const messages = [...(sessions.get(key)?.messages ?? []), { role, content }].slice(-MAX_MESSAGES);
    sessions.delete(key);
    sessions.set(key, { key, updatedAt: Date.now(), messages });
    if (sessions.size > MAX_SESSIONS) sessions.delete(sessions.keys().next().value);
  }

  async function showTool({ runId, sessionKey, stop }, command) {
    const [id, toolCallId] = [randomUUID(), randomUUID()];
    const report = (data) =>
      sendAgent({ runId, sessionKey, stream: "tool", data: { name: "exec", toolCallId, ...data } });
    report({ phase: "start", args: { command } });
    const decision = await new Promise((resolve) => {
      approvals.set(id, resolve);
      stop.signal.addEventListener("abort", () => resolve("deny"));
      askApproval({ id, request: { command, runId, sessionKey, toolCallId } });
    });
    approvals.delete(id);
    const text = decision === "deny" ? `Denied: ${command}` : `Allowed: ${command}`;
    report({ phase: "result", isError: decision === "deny", result: { content: [{ type: "text", text }] } });
    return text;
  }

  async function answer(run, { message, attachments = [] }) {
    const { runId, sessionKey, stop } = run;
    const extras = attachments.map(({ mimeType }) => ` [${mimeType}]`).join("");
    // The translator puts the editor's directory first.
    const said = message.replace(/^\[Working directory: .*\]\n\n/, "");
    const reply = said.startsWith("run ") ? await showTool(run, said.slice(4)) : `You said: ${said}${extras}`;
    let [text, seq] = ["", 0];
    const report = (state, fields) =>
      sendChat({
        runId,
        sessionKey,
        seq: ++seq,
        state,
        message: { role: "assistant", content: [{ type: "text", text }] },
        ...fields,
      });
    // In at most about a hundred pieces, since each event repeats all the text so far.
    const size = Math.max(8, Math.ceil(reply.length / 100));
    while (text.length < reply.length) {
      await sleep(WORD_DELAY_MS);
      if (stop.signal.aborted) break;
      const deltaText = reply.slice(text.length, text.length + size);
      text += deltaText;
      report("delta", { deltaText });
    }
    remember(sessionKey, "assistant", text);
    runs.delete(runId);
    report(stop.signal.aborted ? "aborted" : "final", { stopReason: stop.signal.aborted ? "aborted" : "stop" });
  }

  host.method("chat.send", { scope: "operator.write" }, (params) => {
    const { sessionKey, message, idempotencyKey: runId, attachments = [] } = params ?? {};
    if (![sessionKey, message, runId].every((field) => typeof field === "string") || !Array.isArray(attachments)) {
      throw host.error("chat.send needs sessionKey, message and idempotencyKey");
    }
    if (!runs.has(runId)) {
      const run = { runId, sessionKey, stop: new AbortController() };
      runs.set(runId, run);
      remember(sessionKey, "user", message);
      answer(run, params).catch((error) =>
        sendChat({ runId, sessionKey, state: "error", errorMessage: error.message }),
      );
    }
    return { runId, status: "started" };
  });

  host.method("chat.abort", { scope: "operator.write" }, ({ sessionKey, runId } = {}) => {
    const matching = [...runs.values()].filter(
      (run) => run.sessionKey === sessionKey && (runId ?? run.runId) === run.runId,
    );
    for (const run of matching) run.stop.abort();
    return { ok: true, aborted: matching.length > 0, runIds: matching.map((run) => run.runId) };
  });

  host.method("exec.approval.resolve", { scope: "operator.approvals" }, ({ id, decision } = {}) => {
    if (!approvals.has(id)) throw host.error("unknown approval id");
    approvals.get(id)(decision === "allow-once" || decision === "allow-always" ? decision : "deny");
    return { ok: true };
  });

  host.method("sessions.get", { scope: "operator.read" }, ({ key } = {}) => ({
    messages: sessions.get(key)?.messages ?? [],
  }));

  host.method("sessions.list", { scope: "operator.read" }, ({ limit = 100, offset = 0 } = {}) => {
    const page = [...sessions.values()].reverse().slice(offset, offset + limit);
    const hasMore = offset + limit < sessions.size;
    return {
      sessions: page.map(({ key, updatedAt }) => ({ key, updatedAt })),
      hasMore,
      nextOffset: hasMore ? offset + limit : null,
    };
  });

  return () => {
    for (const run of runs.values()) run.stop.abort();
  };
}
