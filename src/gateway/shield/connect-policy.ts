// Decides what becomes of a connect's credentials. The shield compares a secret that it can read. Any other credential
// is forwarded holding a slot, and counted from the upstream's answer.

import type { ScopeName } from "../../guard/policy.ts";
import type { RuleClaim } from "../../guard/rule.ts";
import { type Client, isLocalProgram } from "../../identity/client.ts";
import type { Departure } from "../../limits/departure.ts";
import type { Refusal, Verdict } from "../../limits/store.ts";
import { type ConnectParams, offeredBy } from "../../wire/connect.ts";
import { DEVICE_REQUIRED, DEVICE_TOKEN_MISMATCH, secretMismatch } from "../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape } from "../../wire/errors.ts";
import { looksLikeDeviceToken } from "./known-tokens.ts";
import type { Shield } from "./shield.ts";

/** The upstream's answer to a connect: the method that admitted it, or the code that refused it. */
export type ConnectReply = { readonly admittedBy: string } | { readonly refusedWith: string };

export interface ConnectForwarding {
  /**
   * Whether to remove `auth.password` first. That is possible because a device signs its token but not its password.
   */
  readonly withoutPassword: boolean;
  /**
   * `known`: the right secret, or a device token that the upstream issued through us. `unknown`: only the upstream can
   * tell.
   */
  readonly credential: "known" | "unknown" | "none";
  /** Ends the slots with the upstream's answer, or as free if it gave none. */
  settle(reply: ConnectReply | undefined): Promise<unknown>;
}

interface Credentials {
  readonly withoutPassword: boolean;
  /** What the upstream would compare with the shared secret, unless that is a device token which we know. */
  readonly guess: string | undefined;
  readonly deviceToken: string | undefined;
  readonly bootstrapToken: string | undefined;
}

const ROUTE = "connect";
const BY_SECRET = ["token", "password"];
const SECRET_ERROR = /^AUTH_(TOKEN|PASSWORD)_MISMATCH$/;
/** The upstream compares the secret before it finds these faults, and names only the fault. */
const HIDES_VERDICT = /^(DEVICE_AUTH_|CONTROL_UI_DEVICE_IDENTITY_REQUIRED$)/;
const CREDENTIAL_ERROR = /^AUTH_.*_(MISMATCH|INVALID)$/;

function credentialsOf({ context, tokens }: Shield, params: ConnectParams, dropPassword = false): Credentials {
  const { token, password } = params.auth ?? {};
  const { deviceToken, bootstrapToken } = offeredBy(params, "token");
  const knownToken = params.device && [deviceToken ?? token?.trim()].find((value) => tokens.has(value));
  const withoutPassword = password !== undefined && (dropPassword || knownToken !== undefined);
  // Unlike us, the upstream compares `auth.token` with the secret even when `auth.deviceToken` repeats it.
  const { secret } = offeredBy(
    { ...params, auth: { token, password: withoutPassword ? undefined : password } },
    context.settings.auth.mode,
  );
  const guess = secret === knownToken ? undefined : secret;
  return params.device
    ? { withoutPassword, guess, deviceToken: deviceToken ?? knownToken, bootstrapToken }
    : { withoutPassword, guess, deviceToken: undefined, bootstrapToken: undefined };
}

/** The lock that answers a connect before its proof is checked, if there is one. */
export function lockOnConnect(shield: Shield, params: ConnectParams, client: Client): ErrorShape | undefined {
  const { guard } = shield.context;
  const { guess, deviceToken, bootstrapToken } = credentialsOf(shield, params);
  const others = [deviceToken && "device-token", bootstrapToken && "bootstrap-token"].filter(
    (scope) => scope !== undefined,
  );
  // A guess at the secret cannot be removed from a signed connect, so the secret's lock refuses the whole connect.
  const lock = guard.lockIfAllLocked(
    client,
    ...(guess !== undefined || others.length === 0 ? ["shared-secret"] : others),
  );
  return lock && authRefusal(guard.reportRefusal(lock, { client, route: ROUTE }));
}

export async function judgeConnect(
  shield: Shield,
  params: ConnectParams,
  client: Client,
  departure: Departure,
  dropPassword = false,
): Promise<ConnectForwarding | ErrorShape> {
  const { context, tokens } = shield;
  const { guard, secret } = context;
  const { withoutPassword, guess, deviceToken, bootstrapToken } = credentialsOf(shield, params, dropPassword);
  const pending: ((reply: ConnectReply | undefined) => unknown)[] = [];
  const settle = (reply: ConnectReply | undefined) => Promise.all(pending.map((end) => end(reply)));
  const refuse = async (refusal: Refusal<RuleClaim>) => {
    await settle(undefined);
    return authRefusal(guard.reportRefusal(refusal, { client, route: ROUTE }));
  };
  const holdSlot = async (scope: ScopeName, verdictOf: (reply: ConnectReply) => Verdict) => {
    const slot = await guard.takeSlot({ scope, client, route: ROUTE, guess, departure });
    if (!slot.allowed) return slot;
    pending.push((reply) => slot.end(reply ? verdictOf(reply) : "free"));
    return undefined;
  };

  const token = params.auth?.token?.trim();
  const mayBeDeviceToken = (value: string | undefined) =>
    Boolean(params.device && value && (tokens.has(value) || looksLikeDeviceToken(value)));
  const guessMayBeDeviceToken = guess === token && (deviceToken ?? guess) === guess && mayBeDeviceToken(guess);
  const hasOthers = bootstrapToken !== undefined || (deviceToken !== guess && mayBeDeviceToken(deviceToken));

  if (guess !== undefined && !params.device && tokens.has(guess)) return DEVICE_REQUIRED;
  if (guess !== undefined && (!secret || guessMayBeDeviceToken)) {
    // This value is counted from the upstream's reply, or our count would reveal a right guess that got no verdict.
    // It is compared here only so that a right secret is not charged when the upstream answers that it is locked.
    const countsIfUpstreamIsLocked = Boolean(params.device) && !secret?.matches(guess);
    const refusal = await holdSlot("shared-secret", (reply) =>
      guessVerdict(reply, guessMayBeDeviceToken && !hasOthers, hasOthers, countsIfUpstreamIsLocked),
    );
    if (refusal) return refuse(refusal);
  } else if (guess !== undefined && secret) {
    const outcome = await guard.attempt({ scope: "shared-secret", client, route: ROUTE, guess }, () =>
      secret.matches(guess),
    );
    if (outcome.allowed) {
      pending.push(
        (reply) =>
          reply && "refusedWith" in reply && SECRET_ERROR.test(reply.refusedWith) && shield.upstream.noteStaleSecret(),
      );
      return { withoutPassword, credential: "known", settle };
    }
    if (outcome.reason !== "wrong") return authRefusal(outcome);
    if (guess !== token && (hasOthers || mayBeDeviceToken(token)))
      return judgeConnect(shield, params, client, departure, true);
    if (!hasOthers)
      return secretMismatch(
        context.settings.auth.mode === "password" ? "password" : "token",
        params,
        isLocalProgram(client),
      );
  }

  if (
    deviceToken !== undefined &&
    !mayBeDeviceToken(deviceToken) &&
    bootstrapToken === undefined &&
    pending.length === 0
  ) {
    const outcome = await guard.attempt({ scope: "device-token", client, route: ROUTE }, () => false);
    return outcome.allowed || outcome.reason === "wrong" ? DEVICE_TOKEN_MISMATCH : authRefusal(outcome);
  }
  for (const [scope, value] of [
    ["device-token", deviceToken],
    ["bootstrap-token", bootstrapToken],
  ] as const) {
    if (value === undefined) continue;
    const refusal = await holdSlot(scope, (reply) => {
      if ("admittedBy" in reply) return reply.admittedBy === scope ? "right" : "free";
      if (reply.refusedWith === "AUTH_SCOPE_MISMATCH" || !CREDENTIAL_ERROR.test(reply.refusedWith)) return "free";
      tokens.forget(value);
      return "wrong";
    });
    if (refusal) return refuse(refusal);
  }
  return {
    withoutPassword,
    credential: tokens.has(deviceToken) ? "known" : pending.length > 0 ? "unknown" : "none",
    settle,
  };
}

/** What the upstream's answer says about a value that it compared with the shared secret. */
function guessVerdict(
  reply: ConnectReply,
  mayBeDeviceToken: boolean,
  hasOthers: boolean,
  countsIfUpstreamIsLocked: boolean,
): Verdict {
  if ("admittedBy" in reply) {
    if (BY_SECRET.includes(reply.admittedBy)) return "right";
    return mayBeDeviceToken ? "free" : "wrong";
  }
  const code = reply.refusedWith;
  if (code === "AUTH_RATE_LIMITED") return countsIfUpstreamIsLocked ? "wrong" : "free";
  if (code === "AUTH_SCOPE_MISMATCH" && mayBeDeviceToken) return "free";
  // With another credential beside it, a later refusal does not show that the guess was right.
  return hasOthers || CREDENTIAL_ERROR.test(code) || HIDES_VERDICT.test(code) ? "wrong" : "free";
}
