// The text of every RPC error. Clients match on these messages and fields.
import { WRITE_BUDGET } from "../guard/policy.ts";
import type { Refused } from "../limits/decision.ts";

export interface ErrorShape {
  readonly code: string;
  readonly message: string;
  readonly retryable?: boolean;
  readonly retryAfterMs?: number;
  readonly details?: Readonly<Record<string, unknown>>;
}

/** An error that is sent or received over the protocol with its fields intact. */
export class RpcError extends Error implements ErrorShape {
  override readonly name = "RpcError";
  readonly code: string;
  readonly retryable?: boolean;
  readonly retryAfterMs?: number;
  readonly details?: Readonly<Record<string, unknown>>;

  constructor(shape: ErrorShape) {
    super(shape.message);
    this.code = shape.code;
    this.retryable = shape.retryable;
    this.retryAfterMs = shape.retryAfterMs;
    this.details = shape.details;
  }

  toJSON(): ErrorShape {
    const { code, message, retryable, retryAfterMs, details } = this;
    return { code, message, retryable, retryAfterMs, details };
  }
}

/** Tells an error from a result that has no `code`. */
export function isError<Result extends object>(value: Result | ErrorShape): value is ErrorShape {
  return "code" in value;
}

export function wholeSeconds(ms: number): number {
  return Math.ceil(ms / 1000);
}

export function invalidRequest(message: string, details?: ErrorShape["details"]): ErrorShape {
  return details ? { code: "INVALID_REQUEST", message, details } : { code: "INVALID_REQUEST", message };
}

export function unavailable(message: string, retryAfterMs?: number): ErrorShape {
  return retryAfterMs === undefined
    ? { code: "UNAVAILABLE", message }
    : { code: "UNAVAILABLE", message, retryable: true, retryAfterMs };
}

const LOCK_DETAILS = { code: "AUTH_RATE_LIMITED", authReason: "rate_limited", recommendedNextStep: "wait_then_retry" };
export const BUSY_MESSAGE = "too many authentication attempts in progress; retry shortly";

/**
 * The error for a lock, or for too many waiting attempts. They must differ: on a lock's, the official client stops
 * reconnecting.
 */
export function authRefusal({ reason, retryAfterMs }: Refused): ErrorShape {
  if (reason === "busy") return unavailable(BUSY_MESSAGE, retryAfterMs);
  const message = "unauthorized: too many failed authentication attempts (retry later)";
  return { code: "INVALID_REQUEST", message, retryable: true, retryAfterMs, details: LOCK_DETAILS };
}

export function writeRefusal(method: string, retryAfterMs: number): ErrorShape {
  const message = `rate limit exceeded for ${method}; retry after ${wholeSeconds(retryAfterMs)}s`;
  const limit = `${WRITE_BUDGET.maxRequests} per ${wholeSeconds(WRITE_BUDGET.windowMs)}s`;
  return { code: "UNAVAILABLE", message, retryable: true, retryAfterMs, details: { method, limit } };
}

export function acpRefusalMessage(method: string, retryAfterMs: number): string {
  return `ACP session creation rate limit exceeded for ${method}; retry after ${wholeSeconds(retryAfterMs)}s.`;
}

export function missingScope(scope: string): ErrorShape {
  const details = { code: "MISSING_SCOPE", missingScope: scope, requiredScopes: [scope] };
  return { code: "FORBIDDEN", message: `missing scope: ${scope}`, details };
}

export const UNKNOWN_METHOD_PREFIX = "unknown method: ";

export function unknownMethod(method: string): ErrorShape {
  return invalidRequest(UNKNOWN_METHOD_PREFIX + method.slice(0, 200));
}

export const STARTING: ErrorShape = {
  ...unavailable("gateway starting; retry shortly", 500),
  details: { reason: "startup-sidecars" },
};
export const INVALID_FRAME = invalidRequest("invalid request frame");
export const SECOND_CONNECT = invalidRequest("connect is only valid as the first request");
