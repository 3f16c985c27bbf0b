// Acts on a connect's case. The shield compares a secret that it can read. Any other credential is forwarded holding a
// slot, and counted from the upstream's reply.

import type { Attempt } from "../../guard/attempt.ts";
import { SECRET } from "../../guard/policy.ts";
import type { RuleClaim } from "../../guard/rule.ts";
import { isLocalProgram } from "../../identity/client.ts";
import { forget } from "../../limits/known-set.ts";
import type { NoSlot, Slot, Verdict } from "../../limits/store.ts";
import type { ConnectParams } from "../../wire/connect.ts";
import { DEVICE_REQUIRED, DEVICE_TOKEN_MISMATCH, secretMismatch } from "../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape, isError } from "../../wire/errors.ts";
import {
  type ConnectCase,
  type ConnectReply,
  connectCase,
  guessVerdict,
  SECRET_MISMATCH,
  tokenVerdict,
} from "./connect-cases.ts";
import { isKnownToken, tokenAs } from "./known.ts";
import { secretAmong } from "./seen-secret.ts";
import type { Shield } from "./shield.ts";

/** Who a connect is counted under: its client, or the known device that signed it. */
export type Connecting = Pick<Attempt, "client" | "route" | "departure" | "app" | "device">;

export interface ConnectForwarding {
  /** Whether to remove `auth.password` first. */
  readonly withoutPassword: boolean;
  /** `known`: the right secret, or a known device token. `unknown`: only the upstream can tell. */
  readonly credential: "known" | "unknown" | "none";
  /** Ends the slots with the upstream's reply, or as free if it gave none. */
  settle(reply: ConnectReply | undefined): Promise<unknown>;
}

interface HeldSlot {
  readonly slot: Slot;
  verdictOf(reply: ConnectReply): Verdict;
}

/** The lock that answers a connect at once, if there is one. */
export function lockOnConnect(shield: Shield, params: ConnectParams, connecting: Connecting): ErrorShape | undefined {
  const { guard } = shield.context;
  const { name, tokens } = caseOf(shield, params);
  // A guess cannot be removed from a signed connect, so the secret's lock refuses the whole connect.
  const hasOnlyTokens = tokens.length > 0 && (name === "no-guess" || name === "malformed-token");
  const scopes = hasOnlyTokens ? tokens.map(({ scope }) => scope) : [SECRET];
  const lock = guard.lockIfAllLocked(connecting.client, ...scopes);
  return lock && refuse(shield, lock, connecting);
}

export async function judgeConnect(
  shield: Shield,
  params: ConnectParams,
  connecting: Connecting,
): Promise<ConnectForwarding | ErrorShape> {
  const { token, password, deviceToken, bootstrapToken } = params.auth ?? {};
  const noteSecret = () => {
    const secret = secretAmong(shield, connecting, [token, password, deviceToken, bootstrapToken]);
    if (secret !== undefined) shield.context.logins.noteSecret(connecting, secret);
  };
  const decision = await judgeCase(shield, params, connecting, caseOf(shield, params));
  if (isError(decision) || !shield.context.logins.hasDevice(connecting.device)) {
    noteSecret();
    return decision;
  }
  // A paired device that has moved raises no alert, but only the upstream can say that it is still paired.
  return { ...decision, settle: (reply) => decision.settle(reply).then(noteSecret) };
}

async function judgeCase(
  shield: Shield,
  params: ConnectParams,
  connecting: Connecting,
  found: ConnectCase,
): Promise<ConnectForwarding | ErrorShape> {
  const { context, secret } = shield;
  if (found.name === "token-without-proof") return DEVICE_REQUIRED;
  if (found.name === "malformed-token") {
    const refusal = await context.guard.countRequest({ ...connecting, scope: "device-token" });
    return refusal ? authRefusal(refusal) : DEVICE_TOKEN_MISMATCH;
  }
  if (found.guess === undefined) return forwardWithTokens(shield, found, connecting, []);

  // A value that may be a device token is left to the upstream. A real token must cost nothing, so comparing it with
  // the secret here would be a free guess.
  const compare = secret.canJudge && found.name !== "guess-or-token";
  const result = await secret.try({ ...connecting, scope: SECRET }, found.guess, compare);
  if (result === "right") return forwarding(shield, found, connecting, "known", []);
  if (result === "wrong") {
    if (found.name === "guess-beside-token") return forwardWithTokens(shield, found, connecting, []);
    if (found.name === "password-beside-token")
      return judgeCase(shield, params, connecting, caseOf(shield, params, true));
    const kind = context.settings.auth.mode === "password" ? "password" : "token";
    return secretMismatch(kind, params, isLocalProgram(connecting.client));
  }
  if (!result.allowed) return refuse(shield, result, connecting);
  const verdictOf = (reply: ConnectReply) => {
    const verdict = guessVerdict(found, reply, params.device !== undefined);
    // The genuine secret is not charged for a reply that only leaves it in doubt, such as the upstream's own lock.
    const isNamedWrong = "refusedWith" in reply && SECRET_MISMATCH.test(reply.refusedWith);
    return verdict === "wrong" && !isNamedWrong && secret.isGenuine(found.guess) ? "free" : verdict;
  };
  return forwardWithTokens(shield, found, connecting, [{ slot: result, verdictOf }]);
}

function caseOf({ context }: Shield, params: ConnectParams, removePassword = false): ConnectCase {
  return connectCase(params, context.settings.auth.mode, (value) => isKnownToken(context, value), removePassword);
}

/** Adds a slot for each of the connect's tokens to those that are held. */
async function forwardWithTokens(
  shield: Shield,
  found: ConnectCase,
  connecting: Connecting,
  held: HeldSlot[],
): Promise<ConnectForwarding | ErrorShape> {
  for (const token of found.tokens) {
    const slot = await shield.context.guard.takeSlot({ ...connecting, scope: token.scope });
    if (!slot.allowed) {
      await Promise.all(held.map((each) => each.slot.end("free")));
      return refuse(shield, slot, connecting);
    }
    const verdictOf = (reply: ConnectReply) => {
      const verdict = tokenVerdict(found, token, reply);
      if (verdict === "wrong") forget(tokenAs(shield.context, token.value));
      return verdict;
    };
    held.push({ slot, verdictOf });
  }
  const hasKnownToken = found.tokens.some(
    ({ scope, value }) => scope === "device-token" && isKnownToken(shield.context, value),
  );
  return forwarding(shield, found, connecting, hasKnownToken ? "known" : held.length > 0 ? "unknown" : "none", held);
}

function forwarding(
  { secret, context }: Shield,
  found: ConnectCase,
  connecting: Connecting,
  credential: ConnectForwarding["credential"],
  held: readonly HeldSlot[],
): ConnectForwarding {
  const settle = (reply: ConnectReply | undefined) => {
    const refusal = reply && "refusedWith" in reply ? reply : undefined;
    if (refusal?.isUnpaired && connecting.device) forget(context.logins.known.devices.as(connecting.device));
    if (reply && found.guess !== undefined) {
      if (guessVerdict(found, reply, false) === "right") {
        secret.noteAccepted(found.guess);
        context.logins.noteSecret(connecting, found.guess);
      } else if (refusal && SECRET_MISMATCH.test(refusal.refusedWith)) secret.noteRefused(found.guess);
    }
    if (reply && "admittedBy" in reply && reply.isPaired) context.logins.noteDevice(connecting);
    return Promise.all(held.map(({ slot, verdictOf }) => slot.end(reply ? verdictOf(reply) : "free")));
  };
  return { withoutPassword: found.withoutPassword, credential, settle };
}

function refuse({ context }: Shield, refusal: NoSlot<RuleClaim>, connecting: Connecting): ErrorShape {
  return authRefusal(context.guard.reportRefusal(refusal, connecting));
}
