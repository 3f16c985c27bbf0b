import type { WebSocket } from "ws";
import type { Clock } from "../../common/clock.ts";
import { parseJson } from "../../common/json.ts";
import { LATE_VERDICT_MS, VERIFY_TIMEOUT_MS } from "../../limits/attempt.ts";
import { authRefusal, STARTING } from "../../wire/errors.ts";
import type { Handshake } from "../edge/handshake.ts";
import type { Clearance, Heard } from "./connect-policy.ts";
import type { Shield } from "./context.ts";
import { forwarder, passClose } from "./frame-relay.ts";
import type { Loan } from "./upstream-sockets.ts";

/** How the upstream's socket ends when it is going away, and not judging us. */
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
 * Sends a cleared connect upstream, counts the verdict even if the client has left, and then joins the two sockets.
 * Returns whether the upstream accepted the client's credential.
 */
export async function forwardConnect(
  shield: Shield,
  handshake: Handshake,
  loan: Loan,
  connect: { readonly id: string; readonly frame: Buffer | string },
  clearance: Clearance,
): Promise<boolean> {
  const { site, upstream } = shield;
  const backlog: Backlog = { frames: [] };
  const cancelTimeout = site.clock.after(VERIFY_TIMEOUT_MS, () => handshake.refuse(STARTING));
  const response = await ask(loan.ws, connect, backlog, site.clock).finally(cancelTimeout);
  loan.release();
  await clearance.settle(heardIn(response));
  if (response?.ok) learnFrom(shield, response);

  const { address } = handshake.client;
  const code = response?.error?.details?.code;
  if (code === "AUTH_RATE_LIMITED") {
    // The upstream sometimes leaves out the wait, which clients need.
    const guessed = upstream.lastLock(address)?.retryAfterMs || site.settings.rateLimit.lockoutMs;
    const retryAfterMs = response?.error?.retryAfterMs ?? guessed;
    upstream.noteLock(address, retryAfterMs);
    handshake.refuse(authRefusal({ allowed: false, reason: "locked", retryAfterMs }));
  } else if (!response && OUTAGE_CLOSES.includes(backlog.closed?.[0] ?? 1006)) {
    handshake.refuse(STARTING);
  } else {
    join(handshake, loan.ws, backlog, response?.ok ?? false, site.clock);
  }
  return response?.ok || code === "PAIRING_REQUIRED";
}

function ask(far: WebSocket, { id, frame }: { id: string; frame: Buffer | string }, backlog: Backlog, clock: Clock) {
  const cancelTimeout = clock.after(VERIFY_TIMEOUT_MS + LATE_VERDICT_MS, () => far.terminate());
  return new Promise<ConnectResponse | undefined>((resolve) => {
    far.on("message", (data: Buffer, isBinary) => {
      backlog.frames.push([data, isBinary]);
      const received = Object(parseJson(data.toString()));
      if (received.type === "res" && received.id === id) resolve(received);
    });
    far.once("close", (...how) => {
      backlog.closed = how;
      resolve(undefined);
    });
    far.send(frame, { binary: false });
  }).finally(cancelTimeout);
}

function heardIn(response: ConnectResponse | undefined): Heard | undefined {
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
function join(handshake: Handshake, far: WebSocket, backlog: Backlog, admitted: boolean, clock: Clock): void {
  const near = handshake.ws;
  const toClient = forwarder(far, near, clock);
  far.removeAllListeners("message").on("message", toClient);
  for (const [data, isBinary] of backlog.frames.splice(0)) toClient(data, isBinary);
  if (backlog.closed) return passClose(near, ...backlog.closed);
  far.once("close", (...how) => passClose(near, ...how));
  if (!admitted || !handshake.isOpen) return;
  // The upstream's pings go to the client, so that it is the client whom it finds alive or dead.
  far.on("ping", (data) => near.ping(data));
  near.on("pong", (data) => far.bufferedAmount === 0 && far.pong(data));
  handshake.admit(forwarder(near, far, clock));
}
