import { randomUUID } from "node:crypto";
import {
  type AgentContext,
  methods,
  type PermissionOption,
  type RequestPermissionResponse,
  type SessionUpdate,
  type StopReason,
} from "@agentclientprotocol/sdk";
import type { GatewayConnection } from "../gateway-client/connection.ts";
import { textOf, toolKindOf } from "./content.ts";

/** The ids are the gateway's decisions. */
const PERMISSION_OPTIONS: PermissionOption[] = [
  { optionId: "allow-once", name: "Allow once", kind: "allow_once" },
  { optionId: "allow-always", name: "Always allow", kind: "allow_always" },
  { optionId: "deny", name: "Deny", kind: "reject_once" },
];

const NO_CHAT =
  "the gateway does not serve chat.send, so nothing can answer a prompt. Start gatewarden with a --module that serves the chat methods (examples/chat.mjs is one), or point --url at OpenClaw";

const CHUNKS = { thinking: "agent_thought_chunk", text: "agent_message_chunk" } as const;

type Payload = Readonly<Record<string, unknown>>;

/** One prompt: it turns the gateway's events about its run into updates for the editor, and ends exactly once. */
export class Turn {
  readonly runId = randomUUID();
  readonly ended: Promise<StopReason>;
  readonly #client: AgentContext;
  readonly #sessionId: string;
  readonly #sessionKey: string;
  readonly #sent = { thinking: "", text: "" };
  readonly #approvals = new Set<string>();
  #gateway: GatewayConnection | undefined;
  #started: Promise<unknown> | undefined;
  #settle: { resolve(reason: StopReason): void; reject(error: unknown): void } | undefined;

  constructor(client: AgentContext, sessionId: string, sessionKey: string) {
    this.#client = client;
    this.#sessionId = sessionId;
    this.#sessionKey = sessionKey;
    this.ended = new Promise((resolve, reject) => (this.#settle = { resolve, reject }));
  }

  get isUnderWay(): boolean {
    return this.#gateway !== undefined && this.#settle !== undefined;
  }

  start(gateway: GatewayConnection, input: object): void {
    if (!this.#settle) return;
    this.#gateway = gateway;
    this.#started = gateway.requestIfServed("chat.send", {
      sessionKey: this.#sessionKey,
      idempotencyKey: this.runId,
      ...input,
    });
    this.#started.then(
      (started) => started ?? this.fail(new Error(NO_CHAT)),
      (error) => this.fail(error),
    );
  }

  cancel(): void {
    if (!this.#settle) return;
    // A run cannot be aborted before the gateway has taken it on.
    this.#started
      ?.then(() => this.#gateway?.request("chat.abort", { sessionKey: this.#sessionKey, runId: this.runId }))
      .catch(() => {});
    this.#end("cancelled");
  }

  fail(error: unknown): void {
    this.#settle?.reject(error);
    this.#settle = undefined;
  }

  /** The gateway answers with a longer form of the key. */
  isFor(sessionKey: unknown): boolean {
    return sessionKey === this.#sessionKey || String(sessionKey).endsWith(`:${this.#sessionKey}`);
  }

  onChat({ state, message, deltaText, stopReason, errorMessage }: Payload): void {
    if (!this.#settle) return;
    if (state === "error") return this.fail(new Error(String(errorMessage ?? "the gateway's run failed")));
    this.#stream("thinking", textOf(message, "thinking"), "");
    const whole = textOf(message);
    // What an editor has been sent cannot be taken back, so a final answer that replaces it follows it.
    const replacement = state === "final" && !this.#sent.text.includes(whole.trim()) ? `\n\n${whole}` : "";
    this.#stream("text", whole, state === "delta" && typeof deltaText === "string" ? deltaText : replacement);
    if (state === "aborted") this.#end("cancelled");
    if (state === "final")
      this.#end(stopReason === "max_tokens" || stopReason === "length" ? "max_tokens" : "end_turn");
  }

  onAgent({ stream, data }: Payload): void {
    const { phase, name, toolCallId, args, partialResult, result, isError, approvalId, kind } = Object(data);
    if (stream === "approval" && phase === "requested" && kind === "exec") this.onApproval(approvalId, Object(data));
    if (stream !== "tool" || typeof toolCallId !== "string" || !this.#settle) return;
    if (phase === "start") {
      const locations = typeof args?.path === "string" ? [{ path: args.path }] : undefined;
      const title = [name ?? "tool", args?.command ?? args?.path]
        .filter((part) => typeof part === "string")
        .join(": ")
        .slice(0, 200);
      return this.#update({
        sessionUpdate: "tool_call",
        toolCallId,
        title,
        kind: toolKindOf(String(name)),
        status: "in_progress",
        rawInput: args,
        locations,
      });
    }
    const status = phase !== "result" ? "in_progress" : isError ? "failed" : "completed";
    const text = textOf(result ?? partialResult);
    const content = text ? [{ type: "content", content: { type: "text", text } } as const] : undefined;
    this.#update({
      sessionUpdate: "tool_call_update",
      toolCallId,
      status,
      content,
      rawOutput: result ?? partialResult,
    });
  }

  /** Asks the editor. Anything but a clear yes, given while the turn still runs, is a denial. */
  onApproval(id: unknown, { command, toolCallId, allowedDecisions }: Payload): void {
    if (typeof id !== "string" || this.#approvals.has(id) || !this.#settle) return;
    this.#approvals.add(id);
    const options = PERMISSION_OPTIONS.filter(
      ({ optionId }) => !Array.isArray(allowedDecisions) || allowedDecisions.includes(optionId),
    );
    const toolCall = {
      toolCallId: String(toolCallId ?? `exec:${id}`),
      title: String(command ?? "Run a command"),
      kind: "execute",
      rawInput: { command },
    } as const;
    const chosen = this.#client
      .request<RequestPermissionResponse>(methods.client.session.requestPermission, {
        sessionId: this.#sessionId,
        toolCall,
        options,
      })
      .then(
        ({ outcome }) =>
          options.find(({ optionId }) => outcome.outcome === "selected" && outcome.optionId === optionId)?.optionId,
      );
    Promise.race([chosen, this.ended.then(() => undefined)])
      .catch(() => undefined)
      .then((decision = "deny") => this.#gateway?.request("exec.approval.resolve", { id, decision }))
      .catch(() => {});
  }

  /** The whole text so far is preferred to the delta, because it makes up for events that were dropped. */
  #stream(kind: keyof typeof CHUNKS, whole: string, delta: string): void {
    const sent = this.#sent[kind];
    const text = whole !== "" && whole.startsWith(sent) ? whole.slice(sent.length) : delta;
    this.#sent[kind] = whole || sent + delta;
    if (text) this.#update({ sessionUpdate: CHUNKS[kind], content: { type: "text", text } });
  }

  #update(update: SessionUpdate): void {
    this.#client
      .notify(methods.client.session.update, { sessionId: this.#sessionId, update })
      .catch((error) => this.fail(error));
  }

  #end(reason: StopReason): void {
    this.#settle?.resolve(reason);
    this.#settle = undefined;
  }
}
