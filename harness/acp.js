import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

/** An editor, on the SDK's client. `answer` picks its reply to a permission request. */
export function editorOn(stream, answer = () => "allow-once") {
  const updates = [];
  const permissions = [];
  const connection = acp
    .client({ name: "editor" })
    .onNotification(acp.methods.client.session.update, ({ params }) => void updates.push(params.update))
    .onRequest(acp.methods.client.session.requestPermission, async ({ params }) => {
      permissions.push(params);
      return { outcome: { outcome: "selected", optionId: await answer() } };
    })
    .connect(stream);
  const ask = (method, params) => connection.agent.request(method, params);
  const place = { cwd: "/project", mcpServers: [] };
  return {
    updates,
    permissions,
    ask,
    close: () => connection.close(),
    initialize: () => ask("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} }),
    open: (method, sessionId) => ask(`session/${method}`, { ...place, sessionId }),
    newSession: async () => (await ask("session/new", place)).sessionId,
    prompt: (sessionId, prompt) =>
      ask("session/prompt", {
        sessionId,
        prompt: typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt,
      }),
    cancel: (sessionId) => connection.agent.notify("session/cancel", { sessionId }),
    /** The text of the chunks since the last call. */
    said: (kind = "agent_message_chunk") =>
      updates
        .splice(0)
        .flatMap(({ sessionUpdate, content }) => (sessionUpdate === kind ? [content.text] : []))
        .join(""),
  };
}

export const editorFor = (child, answer) =>
  editorOn(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), answer);
