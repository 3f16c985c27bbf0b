// Names what a connect carries, and what the upstream's reply says of it. Nothing here counts or compares.
import type { Verdict } from "../../limits/store.ts";
import { type ConnectParams, offeredBy } from "../../wire/connect.ts";
import { looksLikeDeviceToken } from "./known.ts";

export type TokenScope = "device-token" | "bootstrap-token";

export interface OfferedToken {
  readonly scope: TokenScope;
  readonly value: string;
}

/** A guess is a value that the upstream would compare with the shared secret, and that is no known device token. */
export type ConnectCase = { readonly tokens: readonly OfferedToken[]; readonly withoutPassword: boolean } & (
  | {
      /**
       * - `no-guess`: tokens only, or nothing. The upstream judges them.
       * - `malformed-token`: a device token that cannot be one, and nothing else.
       * - `token-without-proof`: a known device token with no device. It admits nobody, and is no guess.
       */
      readonly name: "no-guess" | "malformed-token" | "token-without-proof";
      readonly guess?: undefined;
    }
  | {
      /**
       * - `guess-alone`: if it is wrong, nothing else can admit the client.
       * - `guess-or-token`: it is shaped like a device token, so only the upstream can tell which it is.
       * - `guess-beside-token`: if it is wrong, a token may still admit the client. It is signed, so it stays.
       * - `password-beside-token`: the same, but a password is not signed, and can be removed.
       */
      readonly name: "guess-alone" | "guess-or-token" | "guess-beside-token" | "password-beside-token";
      readonly guess: string;
    }
);

/** The upstream's answer to a connect. Releases up to 2026.7.35 do not say which method admitted it. */
export type ConnectReply =
  | { readonly admittedBy: string | undefined; readonly isPaired?: boolean }
  | { readonly refusedWith: string; readonly isUnpaired?: boolean };

export const SECRET_MISMATCH = /^AUTH_(TOKEN|PASSWORD)_MISMATCH$/;
export const CREDENTIAL_ERROR = /^AUTH_.*_(MISMATCH|INVALID)$/;
/** The upstream compares the secret before it finds these faults, and names only the fault. */
const HIDES_VERDICT = /^(DEVICE_AUTH_|CONTROL_UI_DEVICE_IDENTITY_REQUIRED$)/;

export function connectCase(
  params: ConnectParams,
  mode: string,
  isKnownToken: (value: string | undefined) => boolean,
  removePassword = false,
): ConnectCase {
  const { token, password } = params.auth ?? {};
  const signed = token?.trim() || undefined;
  const offered = params.device && offeredBy(params, mode);
  // Without `auth.deviceToken`, the upstream also tries `auth.token` as the device token.
  const asDeviceToken = offered && (offered.deviceToken ?? signed);
  const knownToken = isKnownToken(asDeviceToken) ? asDeviceToken : undefined;
  const withoutPassword = password !== undefined && (removePassword || knownToken !== undefined);
  const tokens = [
    { scope: "device-token", value: offered?.deviceToken ?? knownToken },
    { scope: "bootstrap-token", value: offered?.bootstrapToken },
  ].filter((each): each is OfferedToken => each.value !== undefined);
  // Unlike our gateway, the upstream compares `auth.token` with the secret even when `auth.deviceToken` repeats it.
  const { secret: guess } = offeredBy({ ...params, auth: { token, password: withoutPassword ? "" : password } }, mode);

  const rest = { tokens, withoutPassword };
  const couldAdmit = ({ scope, value }: OfferedToken) =>
    scope === "bootstrap-token" || value === knownToken || looksLikeDeviceToken(value);
  if (guess === undefined || guess === knownToken)
    return { name: tokens.length === 0 || tokens.some(couldAdmit) ? "no-guess" : "malformed-token", ...rest };
  if (!offered)
    return isKnownToken(guess) ? { name: "token-without-proof", ...rest } : { name: "guess-alone", guess, ...rest };
  const mayBeDeviceToken = asDeviceToken !== undefined && looksLikeDeviceToken(asDeviceToken);
  if (mayBeDeviceToken && guess === asDeviceToken && guess === signed)
    return { name: "guess-or-token", guess, ...rest };
  if (!mayBeDeviceToken && !tokens.some(couldAdmit)) return { name: "guess-alone", guess, ...rest };
  return { name: guess === signed ? "guess-beside-token" : "password-beside-token", guess, ...rest };
}

/**
 * The verdict on a guess that the upstream has compared. If the reply could differ between a right guess and a wrong
 * one, and does not show it to be right or a device token, it is wrong.
 */
export function guessVerdict({ name, tokens }: ConnectCase, reply: ConnectReply, hasDevice: boolean): Verdict {
  const hasSetupCode = tokens.some(({ scope }) => scope === "bootstrap-token");
  const isLoneToken = name === "guess-or-token" && !hasSetupCode;
  if ("admittedBy" in reply) {
    const { admittedBy = name === "guess-alone" ? "token" : "device-token" } = reply;
    return admittedBy === "token" || admittedBy === "password" ? "right" : isLoneToken ? "free" : "wrong";
  }
  const code = reply.refusedWith;
  // Pairing comes after the credentials, and a device that is not paired has no token that could have passed.
  if (code === "PAIRING_REQUIRED" && (name === "guess-alone" || (reply.isUnpaired && !hasSetupCode))) return "right";
  // With a device, this may be the upstream's lock on tokens, which it meets only after the guess has failed.
  if (code === "AUTH_RATE_LIMITED") return hasDevice ? "wrong" : "free";
  if (code === "AUTH_SCOPE_MISMATCH" && isLoneToken) return "free";
  const tokenMayHavePassed = name !== "guess-alone" && !isLoneToken;
  return tokenMayHavePassed || CREDENTIAL_ERROR.test(code) || HIDES_VERDICT.test(code) ? "wrong" : "free";
}

export function tokenVerdict({ guess, tokens }: ConnectCase, { scope }: OfferedToken, reply: ConnectReply): Verdict {
  if ("admittedBy" in reply) {
    const { admittedBy = guess === undefined && tokens.length === 1 ? scope : undefined } = reply;
    return admittedBy === scope ? "right" : "free";
  }
  return reply.refusedWith !== "AUTH_SCOPE_MISMATCH" && CREDENTIAL_ERROR.test(reply.refusedWith) ? "wrong" : "free";
}
