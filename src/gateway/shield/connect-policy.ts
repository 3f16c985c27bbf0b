// What becomes of a connect's credentials: judged here where we can, and counted from the upstream's verdict where not.
import { lockOnAll } from "../../guard/credentials.ts";
import type { Refusal } from "../../guard/guard.ts";
import type { ScopeName } from "../../guard/policy.ts";
import { type Client, isLocal } from "../../identity/client.ts";
import { endOnce } from "../../limits/attempt.ts";
import type { Departure } from "../../limits/departure.ts";
import type { Verdict } from "../../limits/store.ts";
import { type ConnectParams, offeredBy } from "../../wire/connect.ts";
import { DEVICE_REQUIRED, DEVICE_TOKEN_MISMATCH, secretMismatch } from "../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape } from "../../wire/errors.ts";
import type { Shield } from "./context.ts";
import { looksLikeDeviceToken } from "./known-tokens.ts";

/** The upstream's answer to a connect: the method that admitted it, or the code that refused it. */
export type Heard = { readonly admittedBy: string } | { readonly refusedWith: string };

export interface Clearance {
  /** Whether `auth.password` must be taken out first. Unlike a token it is not signed, so it can be. */
  readonly withoutPassword: boolean;
  /** `trusted`: the right secret, or a device token that we know. `plausible`: only the upstream can tell. */
  readonly standing: "trusted" | "plausible" | "empty";
  /** Gives the verdict, or nothing if the upstream gave none. Only the first call counts. */
  settle(heard: Heard | undefined): Promise<unknown>;
}

interface Sorted {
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

function sort({ site, tokens }: Shield, params: ConnectParams, dropPassword = false): Sorted {
  const { token, password } = params.auth ?? {};
  const { deviceToken, bootstrapToken } = offeredBy(params, "token");
  const knownToken = params.device && [deviceToken ?? token?.trim()].find((value) => tokens.has(value));
  const withoutPassword = password !== undefined && (dropPassword || knownToken !== undefined);
  // Unlike us, the upstream compares `auth.token` with the secret even when `auth.deviceToken` repeats it.
  const { secret } = offeredBy(
    { ...params, auth: { token, password: withoutPassword ? undefined : password } },
    site.settings.auth.mode,
  );
  const guess = secret === knownToken ? undefined : secret;
  return params.device
    ? { withoutPassword, guess, deviceToken: deviceToken ?? knownToken, bootstrapToken }
    : { withoutPassword, guess, deviceToken: undefined, bootstrapToken: undefined };
}

/** The lock that answers a connect before its proof is checked, if there is one. */
export function lockOnConnect(shield: Shield, params: ConnectParams, client: Client): ErrorShape | undefined {
  const { guard } = shield.site;
  const { guess, deviceToken, bootstrapToken } = sort(shield, params);
  const others = [deviceToken && "device-token", bootstrapToken && "bootstrap-token"].filter(
    (scope) => scope !== undefined,
  );
  // A guess cannot be cut out of a signed connect, so its lock refuses the whole.
  const lock = lockOnAll(guard, client, guess !== undefined || others.length === 0 ? ["shared-secret"] : others);
  return lock && authRefusal(guard.refuse(lock, client, ROUTE));
}

export async function vetConnect(
  shield: Shield,
  params: ConnectParams,
  client: Client,
  departure: Departure,
  dropPassword = false,
): Promise<Clearance | ErrorShape> {
  const { site, tokens } = shield;
  const { guard, secret } = site;
  const { withoutPassword, guess, deviceToken, bootstrapToken } = sort(shield, params, dropPassword);
  const pending: ((heard: Heard | undefined) => unknown)[] = [];
  const settle = (heard: Heard | undefined) => Promise.all(pending.map((end) => end(heard)));
  const refuse = async (refusal: Refusal) => {
    await settle(undefined);
    return authRefusal(guard.refuse(refusal, client, ROUTE));
  };
  const holdSlot = async (scope: ScopeName, verdictOf: (heard: Heard) => Verdict) => {
    const turn = await guard.begin({ scope, client, route: ROUTE, guess, departure });
    if (!turn.allowed) return turn;
    const end = endOnce(turn);
    pending.push((heard) => end(heard ? verdictOf(heard) : "free"));
    return undefined;
  };

  const token = params.auth?.token?.trim();
  const mayBeDeviceToken = (value: string | undefined) =>
    Boolean(params.device && value && (tokens.has(value) || looksLikeDeviceToken(value)));
  const guessMayBeDeviceToken = guess === token && (deviceToken ?? guess) === guess && mayBeDeviceToken(guess);
  const hasOthers = bootstrapToken !== undefined || (deviceToken !== guess && mayBeDeviceToken(deviceToken));

  if (guess !== undefined && !params.device && tokens.has(guess)) return DEVICE_REQUIRED;
  if (guess !== undefined && (!secret || guessMayBeDeviceToken)) {
    // Not compared here: a match would show in the count even when the upstream gives no verdict.
    const mayHaveBeenCompared = Boolean(params.device) && !secret?.matches(guess);
    const refusal = await holdSlot("shared-secret", (heard) =>
      guessVerdict(heard, guessMayBeDeviceToken && !hasOthers, hasOthers, mayHaveBeenCompared),
    );
    if (refusal) return refuse(refusal);
  } else if (guess !== undefined && secret) {
    const outcome = await guard.attempt({ scope: "shared-secret", client, route: ROUTE, guess }, () =>
      secret.matches(guess),
    );
    if (outcome.allowed) {
      pending.push(
        (heard) =>
          heard && "refusedWith" in heard && SECRET_ERROR.test(heard.refusedWith) && shield.upstream.noteStaleSecret(),
      );
      return { withoutPassword, standing: "trusted", settle };
    }
    if (outcome.reason !== "wrong") return authRefusal(outcome);
    if (guess !== token && (hasOthers || mayBeDeviceToken(token)))
      return vetConnect(shield, params, client, departure, true);
    if (!hasOthers)
      return secretMismatch(site.settings.auth.mode === "password" ? "password" : "token", params, isLocal(client));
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
    const refusal = await holdSlot(scope, (heard) => {
      if ("admittedBy" in heard) return heard.admittedBy === scope ? "right" : "free";
      if (heard.refusedWith === "AUTH_SCOPE_MISMATCH" || !CREDENTIAL_ERROR.test(heard.refusedWith)) return "free";
      tokens.forget(value);
      return "wrong";
    });
    if (refusal) return refuse(refusal);
  }
  return {
    withoutPassword,
    standing: tokens.has(deviceToken) ? "trusted" : pending.length > 0 ? "plausible" : "empty",
    settle,
  };
}

/** What the upstream's answer says about a value that it compared with the shared secret. */
function guessVerdict(
  heard: Heard,
  mayBeDeviceToken: boolean,
  hasOthers: boolean,
  comparedDespiteLock: boolean,
): Verdict {
  if ("admittedBy" in heard) {
    if (BY_SECRET.includes(heard.admittedBy)) return "right";
    return mayBeDeviceToken ? "free" : "wrong";
  }
  const code = heard.refusedWith;
  if (code === "AUTH_RATE_LIMITED") return comparedDespiteLock ? "wrong" : "free";
  if (code === "AUTH_SCOPE_MISMATCH" && mayBeDeviceToken) return "free";
  // With another credential beside it, a later refusal does not show that the guess was right.
  return hasOthers || CREDENTIAL_ERROR.test(code) || HIDES_VERDICT.test(code) ? "wrong" : "free";
}
