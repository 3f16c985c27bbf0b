// Names what an HTTP request carries, and what the upstream's answer says of it. Nothing here counts or compares.
import type { Verdict } from "../../limits/store.ts";
import { loginFailure, UNAUTHORIZED } from "../../wire/http.ts";
import { looksLikeDeviceToken } from "./known.ts";
import type { RouteKind } from "./routes.ts";

/**
 * - `no-guess`: nothing in it would be compared with the shared secret.
 * - `known-token`: a known device token, on a route that takes one.
 * - `guess`: it can only be the secret, or wrong.
 * - `guess-or-token`: it is shaped like a device token, on a route that takes one. Only the upstream can tell.
 * - `probe-guess`: a probe answers 200 to a wrong bearer too, so there is no verdict to count from.
 * - `probe-token`: a known device token on a probe, where the upstream would charge it as a guess.
 * - `plugin-bearer`: a plugin's own bearer, or a guess if the route turns out to be the gateway's.
 */
export type HttpCase =
  "no-guess" | "known-token" | "guess" | "guess-or-token" | "probe-guess" | "probe-token" | "plugin-bearer";

/** The parts of the upstream's answer that tell whether a credential was right. */
export interface HttpReply {
  readonly status: number;
  /** Whether it is the gateway's own 401 or 429, and not a plugin's. */
  readonly isGatewayRefusal: boolean;
}

const GATEWAY_REFUSALS = new Map([
  [401, UNAUTHORIZED],
  [429, loginFailure({ allowed: false, reason: "locked", retryAfterMs: 1 })],
]);

export function httpCase(kind: RouteKind, offered: string | undefined, isKnownToken: boolean): HttpCase {
  if (offered === undefined || kind === "other-credential") return "no-guess";
  if (kind === "unknown" || kind === "former-hook") return isKnownToken ? "no-guess" : "plugin-bearer";
  if (kind === "probe") return isKnownToken ? "probe-token" : "probe-guess";
  if (kind === "secret") return "guess";
  if (isKnownToken) return "known-token";
  return looksLikeDeviceToken(offered) ? "guess-or-token" : "guess";
}

/** The verdict on a guess that the upstream has compared. `isSecret`: whether the shield knows it as the secret. */
export function httpVerdict(
  found: HttpCase,
  kind: RouteKind,
  method: string | undefined,
  { status, isGatewayRefusal }: HttpReply,
  isSecret: boolean,
): Verdict {
  if (found === "plugin-bearer" && !isGatewayRefusal) return "free";
  if (status === 401) return "wrong";
  // Where device tokens are taken, this may be the upstream's lock on them, which it meets after the guess has failed.
  if (status === 429) return kind === "secret" || isSecret ? "free" : "wrong";
  // A GET may be answered by the Control UI, which asks for no credential.
  const wasChecked = status < 300 && method === "POST" && (kind === "secret" || kind === "api");
  return wasChecked && (found === "guess" || isSecret) ? "right" : "free";
}

/** The upstream answers 429 only to a wrong hook token. */
export function hookVerdict({ status }: HttpReply): Verdict {
  return status === 401 || status === 429 ? "wrong" : status === 200 ? "right" : "free";
}

/** The gateway's refusals are told by their type and length, since a body streams past unread. */
export function replyFrom(status: number, headers: Readonly<Record<string, unknown>>): HttpReply {
  const { "Content-Type": type, "Content-Length": length } = GATEWAY_REFUSALS.get(status)?.headers ?? {};
  const isAlike = headers["content-type"] === type && (headers["content-length"] ?? length) === length;
  return { status, isGatewayRefusal: GATEWAY_REFUSALS.has(status) && isAlike };
}
