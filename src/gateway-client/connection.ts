import { WebSocket } from "ws";
import { parseJson } from "../common/json.ts";
import { VERSION } from "../common/version.ts";
import { type ConnectParams, PROTOCOL } from "../wire/connect.ts";
import type { Challenge } from "../wire/device-proof.ts";
import { invalidRequest, RpcError, UNKNOWN_METHOD_PREFIX, unavailable } from "../wire/errors.ts";
import type { ServerFrame } from "../wire/frames.ts";
import { retryAfterMs } from "../wire/retry-after.ts";
import type { DeviceIdentity } from "./device-identity.ts";
import type { Endpoint } from "./endpoint.ts";

const HANDSHAKE_TIMEOUT_MS = 15_000;
const REQUEST_TIMEOUT_MS = 60_000;
const RETRY_MS = 500;
const STALE_TOKEN = ["AUTH_DEVICE_TOKEN_MISMATCH", "AUTH_SCOPE_MISMATCH"];

export interface ConnectOptions {
  readonly displayName: string;
  readonly scopes: string[];
  readonly caps?: string[];
  /** Without one, only a gateway on this machine grants scopes. */
  readonly identity?: DeviceIdentity;
  onEvent?(event: string, payload: unknown): void;
  onClose?(why: string): void;
}

export interface Hello {
  readonly server?: { readonly version?: string };
  readonly auth?: { readonly deviceToken?: string };
  readonly policy?: { readonly tickIntervalMs?: number; readonly maxPayload?: number };
}

/** One connection to a protocol-4 gateway. A failure worth another try is an `RpcError` with a wait. */
export class GatewayConnection {
  hello: Hello = {};
  readonly #ws: WebSocket;
  readonly #pending = new Map<string, { resolve(payload: unknown): void; reject(error: Error): void }>();
  readonly #challenge: Promise<unknown>;
  #requests = 0;
  #silence: NodeJS.Timeout;
  #listener: ConnectOptions | undefined;
  #failure: RpcError | undefined;

  /** A stored device token is tried first, because it still works while this address is locked for the secret. */
  static async open(endpoint: Endpoint, options: ConnectOptions): Promise<GatewayConnection> {
    const { identity } = options;
    const deviceToken = identity?.tokenFor(endpoint.url);
    const connection = new GatewayConnection(endpoint);
    try {
      await connection.#connect(deviceToken ? { deviceToken } : { token: endpoint.token }, options);
      await identity?.keepToken(endpoint.url, connection.hello.auth?.deviceToken ?? deviceToken);
      return connection;
    } catch (error) {
      connection.close();
      if (!deviceToken || !STALE_TOKEN.includes(String((error as RpcError).details?.code))) throw error;
      await identity?.keepToken(endpoint.url, undefined);
      return GatewayConnection.open(endpoint, options);
    }
  }

  private constructor({ url, headers = {} }: Endpoint) {
    const ws = new WebSocket(url, { headers, perMessageDeflate: false });
    this.#ws = ws;
    this.#challenge = this.#answerTo("challenge", HANDSHAKE_TIMEOUT_MS);
    this.#silence = this.#dropAfterSilence(HANDSHAKE_TIMEOUT_MS);
    ws.on("message", (data) => this.#receive(Object(parseJson(data.toString()))));
    ws.on("unexpected-response", (_request, response) => {
      const message = `${url.host} answered the upgrade with HTTP ${response.statusCode}`;
      const waitMs = retryAfterMs(response) ?? ((response.statusCode ?? 0) >= 502 ? RETRY_MS : undefined);
      this.#failure = new RpcError(unavailable(message, waitMs));
      ws.terminate();
    });
    ws.on("error", ({ code = "", message }: NodeJS.ErrnoException) => {
      const mayPass = code.startsWith("ECONN") || code === "EPIPE" || code === "ETIMEDOUT";
      this.#failure ??= new RpcError(
        unavailable(`cannot reach the gateway at ${url.host}: ${message || code}`, mayPass ? RETRY_MS : undefined),
      );
    });
    ws.on("close", (code, reason) => {
      clearTimeout(this.#silence);
      this.#failure ??= new RpcError(
        unavailable(`the gateway closed the connection (${`${code} ${reason}`.trim()})`, RETRY_MS),
      );
      for (const { reject } of this.#pending.values()) reject(this.#failure);
      this.#listener?.onClose?.(this.#failure.message);
    });
  }

  get isOpen(): boolean {
    return this.#ws.readyState === WebSocket.OPEN;
  }

  /** `undefined` if the gateway has no such method. Its list of methods cannot say: OpenClaw leaves some out. */
  requestIfServed<Result>(method: string, params: unknown): Promise<Result | undefined> {
    const served = this.request<Result>(method, params).then((result) => result ?? ({} as Result));
    return served.catch((error: RpcError) => {
      // To anyone but an admin, an unknown method is one that needs the admin scope.
      if (error.message.startsWith(UNKNOWN_METHOD_PREFIX) || error.details?.missingScope === "operator.admin")
        return undefined;
      throw error;
    });
  }

  async request<Result>(method: string, params: unknown = {}): Promise<Result> {
    if (!this.isOpen) throw this.#failure ?? new RpcError(unavailable("the gateway closed the connection", RETRY_MS));
    const id = String(++this.#requests);
    const frame = JSON.stringify({ type: "req", id, method, params });
    const { maxPayload = Number.POSITIVE_INFINITY } = this.hello.policy ?? {};
    if (Buffer.byteLength(frame) > maxPayload)
      throw new RpcError(invalidRequest(`${method} is larger than the gateway's limit of ${maxPayload} bytes`));
    this.#ws.send(frame);
    return (await this.#answerTo(id, REQUEST_TIMEOUT_MS)) as Result;
  }

  close(): void {
    this.#listener = undefined;
    this.#ws.close();
    setTimeout(() => this.#ws.terminate(), RETRY_MS).unref();
  }

  async #connect(auth: ConnectParams["auth"], options: ConnectOptions): Promise<void> {
    const challenge = (await this.#challenge) as Challenge;
    const { displayName, scopes, caps, identity } = options;
    const client = { id: "gateway-client", mode: "backend", displayName, version: VERSION, platform: process.platform };
    const params = { minProtocol: PROTOCOL, maxProtocol: PROTOCOL, client, role: "operator", scopes, caps, auth };
    this.hello = Object(await this.request("connect", { ...params, device: await identity?.prove(params, challenge) }));
    this.#listener = options;
    clearTimeout(this.#silence);
    this.#silence = this.#dropAfterSilence(2 * (this.hello.policy?.tickIntervalMs ?? 30_000));
  }

  #receive(frame: ServerFrame): void {
    this.#silence.refresh();
    if (frame.type === "res" && frame.ok) this.#pending.get(frame.id)?.resolve(frame.payload);
    else if (frame.type === "res") this.#pending.get(frame.id)?.reject(new RpcError(Object(frame.error)));
    else if (frame.event === "connect.challenge") this.#pending.get("challenge")?.resolve(frame.payload);
    else this.#listener?.onEvent?.(frame.event, frame.payload);
  }

  #answerTo(id: string, timeoutMs: number): Promise<unknown> {
    let timer: NodeJS.Timeout;
    return new Promise((resolve, reject) => {
      this.#pending.set(id, { resolve, reject });
      timer = setTimeout(() => reject(new RpcError(unavailable("the gateway did not answer in time"))), timeoutMs);
    }).finally(() => {
      clearTimeout(timer);
      this.#pending.delete(id);
    });
  }

  /** A gateway sends ticks, so a silent one is gone, whatever the socket says. */
  #dropAfterSilence(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.#ws.terminate(), ms);
  }
}
