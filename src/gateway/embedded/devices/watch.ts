import { randomBytes } from "node:crypto";
import { ExpiringMap } from "../../../common/expiring-map.ts";
import { newToken, tokenDigest } from "../../../guard/secret.ts";
import { formatAddress } from "../../../identity/address.ts";
import type { Client } from "../../../identity/client.ts";
import { BUSY } from "../../../limits/decision.ts";
import { type ConnectParams, connectSchema, PROTOCOL, speaksOurProtocol } from "../../../wire/connect.ts";
import type { Challenge } from "../../../wire/device-proof.ts";
import { BUSY_MESSAGE, type ErrorShape, isError } from "../../../wire/errors.ts";
import {
  bearerOf,
  GATEWAY_STARTING,
  type HttpAnswer,
  json,
  loginFailure,
  methodNotAllowed,
  NO_STORE,
  NOT_FOUND,
  TOO_MANY_SOCKETS,
  UNAUTHORIZED,
} from "../../../wire/http.ts";
import type { GatewayContext } from "../../edge/context.ts";
import { hasRoomFor } from "../../edge/http-auth.ts";
import { INPUT_LIMITS } from "../../edge/input-limits.ts";
import { isFromRefusedPage, refusePage } from "../../edge/refused-page.ts";
import { type Exchange, readJson } from "../../edge/request.ts";
import { authenticate } from "../authenticate.ts";
import { tokenOf } from "./device.ts";
import type { Devices } from "./devices.ts";

export const WATCH_PATH = "/api/nodes/watch";

const NONCE_LIFETIME_MS = 60_000;
const NONCES_PER_CLIENT = 8;
const MAX_CLIENTS = 4096;
const POLL_TIMEOUT_MS = 20_000;
const SESSION_IDLE_MS = 75_000;

interface Nonce extends Challenge {
  readonly expiresAt: number;
}

interface WatchSession {
  readonly nodeId: string;
  readonly deviceToken: string;
}

/** A watch cannot hold a WebSocket, so it connects and polls over HTTP. */
export class WatchRoutes {
  readonly #context: GatewayContext;
  readonly #devices: Devices;
  /** By the client that fetched them, oldest first. */
  readonly #nonces: ExpiringMap<Nonce[]>;
  /** By the digest of their token. */
  readonly #sessions: ExpiringMap<WatchSession>;

  constructor(context: GatewayContext, devices: Devices) {
    this.#context = context;
    this.#devices = devices;
    this.#nonces = new ExpiringMap(context.clock, MAX_CLIENTS, NONCE_LIFETIME_MS);
    this.#sessions = new ExpiringMap(context.clock, MAX_CLIENTS, SESSION_IDLE_MS);
  }

  answer(exchange: Exchange): HttpAnswer | Promise<HttpAnswer> {
    const { req, path, client } = exchange;
    if (isFromRefusedPage(this.#context, exchange)) return refusePage(this.#context, exchange, "watch");
    const route = path.slice(WATCH_PATH.length);
    if (route === "/challenge") return req.method === "GET" ? this.#challenge(client) : methodNotAllowed("GET");
    if (!["/connect", "/poll", "/disconnect"].includes(route)) return NOT_FOUND;
    if (req.method !== "POST") return methodNotAllowed("POST");
    return route === "/connect" ? this.#connect(exchange) : this.#inSession(exchange, route === "/poll");
  }

  async #challenge(client: Client): Promise<HttpAnswer> {
    const refusal = await this.#context.guard.countRequest({ scope: "watch-challenge", client, route: "watch" });
    if (refusal) return loginFailure(refusal);
    const nonce = randomBytes(24).toString("base64url");
    const ts = Date.now();
    const held = this.#nonces.get(holderOf(client)) ?? [];
    const expiresAt = this.#context.clock.now() + NONCE_LIFETIME_MS;
    this.#nonces.set(holderOf(client), [...held, { nonce, ts, expiresAt }].slice(-NONCES_PER_CLIENT));
    return json(200, { ok: true, nonce, ts, expiresAtMs: ts + NONCE_LIFETIME_MS }, NO_STORE);
  }

  async #connect(exchange: Exchange): Promise<HttpAnswer> {
    const context = this.#context;
    const { req, client } = exchange;
    if (!hasRoomFor(context, exchange)) return TOO_MANY_SOCKETS;
    const read = await readJson(req, INPUT_LIMITS.frameBytesBeforeAuth, context.clock);
    if ("status" in read) return read;
    const params = connectSchema.safeParse(read.value).data;
    const challenge = params?.device && isWatch(params) && this.#takeNonce(client, params.device.nonce);
    if (!params?.device || !challenge) return UNAUTHORIZED;

    const connect = { params, role: "node", scopes: [], client, challenge, route: "watch" } as const;
    const result = await authenticate(context, this.#devices, connect);
    if (isError(result)) return answerFor(result);
    if (!result.token) return UNAUTHORIZED;
    await context.guard.inspector.clearOwn("watch-challenge", client);
    const sessionToken = newToken();
    const nodeId = params.device.id;
    const { deviceToken } = result.token;
    this.#sessions.set(tokenDigest(sessionToken), { nodeId, deviceToken });
    return json(
      200,
      { ok: true, sessionToken, deviceToken, nodeId, protocol: PROTOCOL, pollTimeoutMs: POLL_TIMEOUT_MS },
      NO_STORE,
    );
  }

  /** A session lasts while its device token does. This gateway sends nodes no commands, so a poll ends empty. */
  async #inSession({ req, res }: Exchange, polls: boolean): Promise<HttpAnswer> {
    const key = tokenDigest(bearerOf(req.headers.authorization) ?? "");
    const session = this.#sessions.get(key);
    if (!session || !this.#isCurrent(session)) return UNAUTHORIZED;
    if (!polls) {
      this.#sessions.delete(key);
      return json(200, { ok: true });
    }
    this.#sessions.set(key, session);
    this.#context.unauthenticated.remove(req.socket);
    const { polls: waiting } = this.#devices;
    waiting.get(session.nodeId)?.();
    await new Promise<void>((resolve) => {
      const end = () => {
        cancelTimer();
        if (waiting.get(session.nodeId) === end) waiting.delete(session.nodeId);
        resolve();
      };
      const cancelTimer = this.#context.clock.after(POLL_TIMEOUT_MS, end);
      waiting.set(session.nodeId, end);
      res.once("close", end);
    });
    return this.#isCurrent(session) ? json(200, { ok: true, event: null }, NO_STORE) : UNAUTHORIZED;
  }

  #isCurrent({ nodeId, deviceToken }: WatchSession): boolean {
    return tokenOf(this.#devices.registry.get(nodeId), "node")?.deviceToken === deviceToken;
  }

  #takeNonce(client: Client, nonce: string): Challenge | undefined {
    const held = this.#nonces.get(holderOf(client)) ?? [];
    const index = held.findIndex((issued) => issued.nonce === nonce && issued.expiresAt > this.#context.clock.now());
    return index < 0 ? undefined : held.splice(index, 1)[0];
  }
}

/** A connect's error in its HTTP form. */
function answerFor({ code, message, details, retryAfterMs = 0 }: ErrorShape): HttpAnswer {
  if (details?.code === "AUTH_RATE_LIMITED") return loginFailure({ allowed: false, reason: "locked", retryAfterMs });
  if (message === BUSY_MESSAGE) return loginFailure(BUSY);
  return code === "UNAVAILABLE" ? GATEWAY_STARTING : UNAUTHORIZED;
}

function holderOf(client: Client): string {
  return `${formatAddress(client.address)}${client.name === undefined ? "" : " page"}`;
}

/** A watch shows one device credential, and never the shared secret. */
function isWatch(params: ConnectParams): boolean {
  const { client, auth = {} } = params;
  return (
    speaksOurProtocol(params) &&
    params.role === "node" &&
    !params.scopes?.length &&
    client.id === "openclaw-watchos" &&
    client.mode === "node" &&
    /^\s*watchos/i.test(client.platform) &&
    client.deviceFamily?.trim().toLowerCase() === "apple watch" &&
    !auth.token &&
    !auth.password &&
    Boolean(auth.bootstrapToken?.trim()) !== Boolean(auth.deviceToken?.trim())
  );
}
