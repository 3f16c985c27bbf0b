import { isRecord } from "../common/json.ts";
import type { ErrorShape } from "./errors.ts";

export interface RequestFrame {
  readonly type: "req";
  readonly id: string;
  readonly method: string;
  readonly params?: unknown;
}

export type Reply =
  { readonly ok: true; readonly payload?: unknown } | { readonly ok: false; readonly error: ErrorShape };

export type ServerFrame =
  | ({ readonly type: "res"; readonly id: string } & Reply)
  | { readonly type: "event"; readonly event: string; readonly payload?: unknown };

/** A WebSocket close code and its reason. */
export type Close = readonly [code: number, reason?: string];

export const CLOSES = {
  normal: [1000],
  invalidFrame: [1008, "invalid request frame"],
  tooManyFrames: [1008, "too many pending handshake frames"],
  slowConsumer: [1008, "slow consumer"],
  tooManyValues: [1009, "too many values in one frame"],
  internalError: [1011, "internal error"],
  restart: [1012, "service restart"],
  starting: [1013, "gateway starting"],
  authChanged: [4001, "gateway auth changed"],
  policyChanged: [4001, "gateway policy changed"],
  deviceRemoved: [4001, "device removed"],
} as const satisfies Record<string, Close>;

const LONGEST_REASON_BYTES = 120;

/** How a socket closes after this error has refused its connect. */
export function closeFor(error: ErrorShape): Close {
  if (error.details?.reason === "startup-sidecars") return CLOSES.starting;
  const requestId = error.details?.requestId;
  const reason = requestId ? `${error.message} (requestId: ${requestId})` : error.message;
  const code = error.code === "UNAVAILABLE" ? 1013 : error.details?.code === "PROTOCOL_MISMATCH" ? 1002 : 1008;
  if (Buffer.byteLength(reason) <= LONGEST_REASON_BYTES) return [code, reason];
  const { read } = new TextEncoder().encodeInto(reason, new Uint8Array(LONGEST_REASON_BYTES));
  return [code, reason.slice(0, read)];
}

export function isRequest(frame: unknown): frame is RequestFrame {
  if (!isRecord(frame) || frame.type !== "req") return false;
  return typeof frame.id === "string" && frame.id !== "" && typeof frame.method === "string" && frame.method !== "";
}

export function responseFrame(id: string, reply: Reply): string {
  return JSON.stringify(
    reply.ok
      ? { type: "res", id, ok: true, payload: reply.payload }
      : { type: "res", id, ok: false, error: reply.error },
  );
}

export function challengeFrame(nonce: string, ts: number): string {
  return JSON.stringify({ type: "event", event: "connect.challenge", payload: { nonce, ts } });
}
