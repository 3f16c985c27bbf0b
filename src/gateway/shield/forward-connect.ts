import type { WebSocket } from "ws";
import type { Clock } from "../../common/clock.ts";
import { parseJson } from "../../common/json.ts";
import { LATE_VERDICT_MS, VERIFY_TIMEOUT_MS } from "../../limits/verify.ts";
import { authRefusal, STARTING } from "../../wire/errors.ts";
import type { Handshake } from "../edge/handshake.ts";
import type { ConnectForwarding, ConnectReply } from "./connect-policy.ts";
import { forwarder, passClose } from "./frame-relay.ts";
import type { Shield } from "./shield.ts";
import type { UpstreamSocket } from "./upstream-socket.ts";

/** The close codes that mean the upstream is going down, and not that it refuses the connect. */
const OUTAGE_CLOSES = [1001, 1006, 1012, 1013];

interface Issued {
  readonly deviceToken?: string;
}

interface ConnectResponse {
  readonly ok: boolean;
  readonly error?: {
    readonly code?: string;
    readonly retryAfterMs?: number;
    readonly details?: { readonly code?: string };
  };
  readonly payload?: {
    readonly server?: { readonly version?: string };
    readonly auth?: Issued & { readonly method?: string; readonly deviceTokens?: readonly Issued[] };
  };
}

/** All that the upstream has sent since the connect. It waits here until the verdict has been counted. */
interface Backlog {
  readonly frames: [data: Buffer, isBinary: boolean][];
  closed?: [code: number, reason: Buffer];
}

/**
 * Sends a connect upstream, counts the verdict even if the client has left, and then joins the two sockets. Returns
 * whether the upstream accepted the client's credential.
 */
export async function forwardConnect(
  shield: Shield,
  handshake: Handshake,
  socket: UpstreamSocket,
  connect: { readonly id: string; readonly frame: Buffer | string },
  forwarding: ConnectForwarding,
): Promise<boolean> {
  const { context, upstream } = shield;
  const backlog: Backlog = { frames: [] };
  const cancelTimeout = context.clock.after(VERIFY_TIMEOUT_MS, () => handshake.refuse(STARTING));
  const response = await ask(socket.ws, connect, backlog, context.clock).finally(cancelTimeout);
  socket.release();
  await forwarding.settle(replyIn(response));
  if (response?.ok) learnFrom(shield, response);

  const { address } = handshake.client;
  const code = response?.error?.details?.code;
  if (code === "AUTH_RATE_LIMITED") {
    // The upstream sometimes leaves out the wait, which clients need.
    const guessed = upstream.lastLock(address)?.retryAfterMs || context.settings.rateLimit.lockoutMs;
    const retryAfterMs = response?.error?.retryAfterMs ?? guessed;
    upstream.noteLock(address, retryAfterMs);
    handshake.refuse(authRefusal({ allowed: false, reason: "locked", retryAfterMs }));
  } else if (!response && OUTAGE_CLOSES.includes(backlog.closed?.[0] ?? 1006)) {
    handshake.refuse(STARTING);
  } else {
    join(handshake, socket.ws, backlog, response?.ok ?? false, context.clock);
  }
  return response?.ok || code === "PAIRING_REQUIRED";
}

function ask(
  upstreamSide: WebSocket,
  { id, frame }: { id: string; frame: Buffer | string },
  backlog: Backlog,
  clock: Clock,
) {
  const cancelTimeout = clock.after(VERIFY_TIMEOUT_MS + LATE_VERDICT_MS, () => upstreamSide.terminate());
  return new Promise<ConnectResponse | undefined>((resolve) => {
    upstreamSide.on("message", (data: Buffer, isBinary) => {
      backlog.frames.push([data, isBinary]);
      const received = Object(parseJson(data.toString()));
      if (received.type === "res" && received.id === id) resolve(received);
    });
    upstreamSide.once("close", (...how) => {
      backlog.closed = how;
      resolve(undefined);
    });
    upstreamSide.send(frame, { binary: false });
  }).finally(cancelTimeout);
}

function replyIn(response: ConnectResponse | undefined): ConnectReply | undefined {
  if (response?.ok) return { admittedBy: response.payload?.auth?.method ?? "" };
  const { code, details } = response?.error ?? {};
  const isOutage = !response || (code === "UNAVAILABLE" && !details?.code);
  return isOutage ? undefined : { refusedWith: details?.code ?? "" };
}

function learnFrom({ upstream, tokens }: Shield, { payload }: ConnectResponse): void {
  upstream.version = payload?.server?.version ?? upstream.version;
  for (const issued of [payload?.auth, ...(payload?.auth?.deviceTokens ?? [])]) {
    if (typeof issued?.deviceToken === "string") tokens.remember(issued.deviceToken);
  }
}

/** The upstream's frames reach the client either way. The client's go up only once it has been admitted. */
function join(handshake: Handshake, upstreamSide: WebSocket, backlog: Backlog, admitted: boolean, clock: Clock): void {
  const clientSide = handshake.ws;
  const toClient = forwarder(upstreamSide, clientSide, clock);
  upstreamSide.removeAllListeners("message").on("message", toClient);
  for (const [data, isBinary] of backlog.frames.splice(0)) toClient(data, isBinary);
  if (backlog.closed) return passClose(clientSide, ...backlog.closed);
  upstreamSide.once("close", (...how) => passClose(clientSide, ...how));
  if (!admitted || !handshake.isOpen) return;
  // Pings and pongs are relayed, not answered here, so that the upstream notices a dead client.
  upstreamSide.on("ping", (data) => clientSide.ping(data));
  clientSide.on("pong", (data) => upstreamSide.bufferedAmount === 0 && upstreamSide.pong(data));
  handshake.admit(forwarder(clientSide, upstreamSide, clock));
}
