import { randomUUID } from "node:crypto";
import * as acp from "@agentclientprotocol/sdk";
import { type Clock, systemClock } from "../common/clock.ts";
import { VERSION } from "../common/version.ts";
import type { RemoteOptions } from "../gateway-client/endpoint.ts";
import { explainError } from "../gateway-client/explain-error.ts";
import { chatInput, textOf, withoutDirectory } from "./content.ts";
import { ReconnectingGateway } from "./reconnecting-gateway.ts";
import { failure, type Session, Sessions, sessionIdOf } from "./sessions.ts";
import { Turn } from "./turn.ts";

const LIST_PAGE_SIZE = 100;
/** Without a limit, OpenClaw gives the last 200 messages. With any, it gives no more than the last 8 MiB. */
const WHOLE_HISTORY = 1_000_000;
const HISTORY_CHUNKS = new Map<unknown, "user_message_chunk" | "agent_message_chunk">([
  ["user", "user_message_chunk"],
  ["assistant", "agent_message_chunk"],
]);

interface SessionRow {
  readonly key: string;
  readonly updatedAt?: number | null;
  readonly displayName?: string;
  readonly label?: string;
}

interface SessionPage {
  readonly sessions?: readonly SessionRow[];
  readonly hasMore?: boolean;
  readonly nextOffset?: number;
}

export interface TranslatorOptions extends RemoteOptions {
  readonly clock?: Clock;
  warn(message: string): void;
}

/** Serves the Agent Client Protocol on a stream, for a gateway, until the editor goes away. */
export async function translate(stream: acp.Stream, options: TranslatorOptions): Promise<void> {
  const translator = new Translator(options);
  const { agent } = acp.methods;
  const connection = acp
    .agent({ name: "gatewarden" })
    .onRequest(agent.initialize, () => translator.initialize())
    .onRequest(agent.session.new, ({ params }) => ({
      sessionId: translator.open({ ...params, sessionId: randomUUID() }, "newSession").id,
    }))
    .onRequest(agent.session.resume, ({ params }) => translator.resume(params))
    .onRequest(agent.session.load, ({ params, client }) => translator.load(params, client).catch(explained))
    .onRequest(agent.session.list, ({ params }) => translator.list(params).catch(explained))
    .onRequest(agent.session.close, ({ params }) => translator.close(params))
    .onRequest(agent.session.prompt, ({ params, client, signal }) =>
      translator.prompt(params, client, signal).catch(explained),
    )
    .onNotification(agent.session.cancel, ({ params }) => translator.cancel(params))
    .connect({ ...stream, readable: stream.readable.pipeThrough(withOurVersion()) });
  await connection.closed;
  await translator.stop();
}

/** Some editors give a date as their protocol version, which the SDK refuses. They are answered with ours. */
function withOurVersion(): TransformStream<acp.AnyMessage, acp.AnyMessage> {
  return new TransformStream({
    transform(message, controller) {
      const { method, params } = Object(message);
      if (method === acp.methods.agent.initialize && typeof params?.protocolVersion === "string")
        params.protocolVersion = acp.PROTOCOL_VERSION;
      controller.enqueue(message);
    },
  });
}

/** The SDK would hide a plain error's text behind "Internal error". */
function explained(error: unknown): never {
  throw error instanceof acp.RequestError ? error : failure(explainError(error));
}

class Translator {
  readonly #sessions: Sessions;
  readonly #gateway: ReconnectingGateway;
  readonly #turns = new Map<unknown, Turn>();
  #warn: TranslatorOptions["warn"] | undefined;

  constructor(options: TranslatorOptions) {
    this.#sessions = new Sessions(options.clock ?? systemClock);
    this.#warn = options.warn;
    this.#gateway = new ReconnectingGateway(options, {
      onEvent: (event, payload) => this.#route(event, Object(payload)),
      onClose: (why) => {
        for (const turn of this.#turns.values())
          if (turn.isUnderWay) turn.fail(new Error(`the prompt was cut off: ${why}`));
      },
    });
  }

  initialize(): acp.InitializeResponse {
    // Begun now, and not waited for, so that a pairing request is already filed when the user needs it.
    this.#gateway.get().catch((error) => this.#warn?.(explainError(error)));
    return {
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "gatewarden", version: VERSION },
      agentCapabilities: {
        loadSession: true,
        promptCapabilities: { image: true, embeddedContext: true, audio: false },
        sessionCapabilities: { list: {}, resume: {}, close: {} },
      },
      authMethods: [],
    };
  }

  open({ sessionId, cwd, mcpServers }: acp.ResumeSessionRequest, method: Parameters<Sessions["open"]>[2]): Session {
    if (mcpServers?.length)
      throw acp.RequestError.invalidParams(
        undefined,
        "MCP servers cannot be set for one session; configure them on the gateway",
      );
    return this.#sessions.open(sessionId, cwd, method);
  }

  resume(params: acp.ResumeSessionRequest): acp.ResumeSessionResponse {
    this.open(params, "resumeSession");
    return {};
  }

  async load(params: acp.LoadSessionRequest, client: acp.AgentContext): Promise<acp.LoadSessionResponse> {
    const { id: sessionId, key } = this.open(params, "loadSession");
    const gateway = await this.#gateway.get();
    const history = await gateway.requestIfServed<{ messages?: { role?: string }[] }>("sessions.get", {
      key,
      limit: WHOLE_HISTORY,
    });
    for (const message of history?.messages ?? []) {
      const sessionUpdate = HISTORY_CHUNKS.get(message.role);
      const text = message.role === "user" ? withoutDirectory(textOf(message)) : textOf(message);
      if (sessionUpdate && text)
        await client.notify(acp.methods.client.session.update, {
          sessionId,
          update: { sessionUpdate, content: { type: "text", text } },
        });
    }
    return {};
  }

  /** The sessions held here come first, since the gateway knows nothing of one until its first prompt. */
  async list({ cwd, cursor }: acp.ListSessionsRequest): Promise<acp.ListSessionsResponse> {
    if (cursor && !/^\d{1,9}$/.test(cursor))
      throw acp.RequestError.invalidParams({ cursor }, "that is not a cursor from session/list");
    const gateway = await this.#gateway.get();
    const params = { limit: LIST_PAGE_SIZE, offset: cursor ? Number(cursor) : undefined };
    const page = (await gateway.requestIfServed<SessionPage>("sessions.list", params)) ?? {};

    const rows = new Map(page.sessions?.map((row) => [sessionIdOf(row.key), row]));
    const held = new Map(this.#sessions.all().map((session) => [session.id, session.cwd]));
    const ids = [...(cursor ? [] : [...held.keys()].reverse()), ...[...rows.keys()].filter((id) => !held.has(id))];
    const sessions = ids.map((sessionId) => {
      const { updatedAt, displayName, label } = rows.get(sessionId) ?? {};
      // A gateway's session belongs to no directory until it is loaded in one.
      const directory = held.get(sessionId) ?? cwd ?? process.cwd();
      return {
        sessionId,
        cwd: directory,
        title: displayName ?? label,
        updatedAt: updatedAt ? new Date(updatedAt).toISOString() : undefined,
      };
    });
    const nextCursor = page.hasMore && page.nextOffset ? String(page.nextOffset) : undefined;
    return { sessions: sessions.filter((session) => !cwd || session.cwd === cwd), nextCursor };
  }

  close({ sessionId }: acp.CloseSessionRequest): acp.CloseSessionResponse {
    this.#sessions.close(this.#sessions.require(sessionId).id);
    return {};
  }

  async prompt(
    { sessionId, prompt }: acp.PromptRequest,
    client: acp.AgentContext,
    signal: AbortSignal,
  ): Promise<acp.PromptResponse> {
    const session = this.#sessions.require(sessionId);
    const input = chatInput(prompt, session.cwd);
    const turn = new Turn(client, sessionId, session.key);
    session.turn?.cancel();
    session.turn = turn;
    this.#turns.set(turn.runId, turn);
    signal.addEventListener("abort", () => turn.cancel(), { once: true });
    this.#gateway.get().then(
      (gateway) => turn.start(gateway, input),
      (error) => turn.fail(error),
    );
    try {
      return { stopReason: await turn.ended };
    } finally {
      this.#turns.delete(turn.runId);
      if (session.turn === turn) session.turn = undefined;
    }
  }

  cancel({ sessionId }: acp.CancelNotification): void {
    this.#sessions.find(sessionId)?.turn?.cancel();
  }

  async stop(): Promise<void> {
    this.#warn = undefined;
    for (const turn of this.#turns.values()) turn.cancel();
    // One turn of the loop lets the aborts go out before the socket closes.
    await new Promise(setImmediate);
    this.#gateway.close();
  }

  #route(event: string, payload: Record<string, unknown>): void {
    if (event === "chat") this.#turns.get(payload.runId)?.onChat(payload);
    else if (event === "agent") this.#turns.get(payload.runId)?.onAgent(payload);
    else if (event === "exec.approval.requested") {
      const request = Object(payload.request);
      const turn =
        this.#turns.get(request.runId) ??
        [...this.#turns.values()].find((running) => running.isFor(request.sessionKey));
      turn?.onApproval(payload.id, request);
    }
  }
}
