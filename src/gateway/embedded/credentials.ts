// A connect can carry up to three credentials. This lists them, and tries them in order.

import type { Attempt } from "../../guard/attempt.ts";
import type { Guard } from "../../guard/guard.ts";
import { type ScopeName, SECRET } from "../../guard/policy.ts";
import type { RuleClaim } from "../../guard/rule.ts";
import { isLocalProgram } from "../../identity/client.ts";
import type { NoSlot, Slot, Verdict } from "../../limits/store.ts";
import { offeredBy } from "../../wire/connect.ts";
import * as errors from "../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape } from "../../wire/errors.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { AuthMethod, Connect } from "./admission.ts";
import type { Devices } from "./devices/devices.ts";

export interface Credential {
  readonly scope: ScopeName;
  readonly method: AuthMethod;
  readonly value: string;
  /** `too narrow` is a right device token that does not cover the scopes asked for. It is free. */
  compare(): Verdict | "too narrow";
  /** The error for a connect whose last credential was this one, and was wrong. */
  mismatch(): ErrorShape;
}

/** The device token, then the bootstrap token, then the shared secret: those of them that the connect carries. */
export function credentialsOf(context: GatewayContext, devices: Devices, connect: Connect): Credential[] {
  const { params, role, scopes, client } = connect;
  const { device } = params;
  const { mode } = context.settings.auth;
  const { token, deviceToken, bootstrapToken, secret } = offeredBy(params, mode);
  const credentials: Credential[] = [];

  // A paired device may send its device token as `auth.token`. If that is the secret instead, this first look is free.
  const asDeviceToken = deviceToken ?? (device && devices.registry.get(device.id) ? token : undefined);
  if (device && asDeviceToken !== undefined) {
    const onMismatch = deviceToken === undefined ? "free" : "wrong";
    credentials.push({
      scope: "device-token",
      method: "device-token",
      value: asDeviceToken,
      compare: () => devices.registry.compareToken(device.id, role, scopes, asDeviceToken) ?? onMismatch,
      mismatch: () => errors.DEVICE_TOKEN_MISMATCH,
    });
  }
  if (device && bootstrapToken !== undefined) {
    credentials.push({
      scope: "bootstrap-token",
      method: "bootstrap-token",
      value: bootstrapToken,
      compare: () => (devices.setupCodes.bind(bootstrapToken, device.id, role, scopes) ? "right" : "wrong"),
      mismatch: () => errors.BOOTSTRAP_TOKEN_INVALID,
    });
  }
  if (secret !== undefined && mode !== "none") {
    credentials.push({
      scope: SECRET,
      method: mode,
      value: secret,
      compare: () => (context.secret?.matches(secret) ? "right" : "wrong"),
      mismatch: () => errors.secretMismatch(mode, params, isLocalProgram(client)),
    });
  }
  return credentials;
}

/**
 * Returns the first credential that is right, and then nothing is charged. With none, each wrong one is charged to its
 * own scope. Locked scopes are skipped. The order is always the same, so two connects never wait for each other's slots.
 */
export async function tryCredentials(
  guard: Guard,
  connect: Pick<Attempt, "client" | "route" | "app" | "device">,
  credentials: readonly Credential[],
): Promise<Credential | ErrorShape> {
  const { client, route, app, device } = connect;
  const wrong: Slot[] = [];
  let refusal: NoSlot<RuleClaim> | undefined;
  let error = errors.DEVICE_REQUIRED;
  let narrowToken: string | undefined;

  for (const credential of credentials) {
    // A value that is known to be a device token is no guess at the secret.
    if (credential.value === narrowToken) continue;
    const slot = await guard.takeSlot({ scope: credential.scope, client, route, app, device, guess: credential.value });
    if (!slot.allowed) {
      refusal = refusalToSend(refusal, slot);
      continue;
    }
    const verdict = credential.compare();
    if (verdict === "right") {
      await Promise.all([slot.end("right"), ...wrong.map((earlier) => earlier.end("free"))]);
      return credential;
    }
    if (verdict === "too narrow") narrowToken = credential.value;
    error = verdict === "too narrow" ? errors.SCOPE_MISMATCH : credential.mismatch();
    if (verdict === "wrong") wrong.push(slot);
    else await slot.end("free");
  }
  await Promise.all(wrong.map((slot) => slot.end("wrong")));
  return refusal ? authRefusal(guard.reportRefusal(refusal, connect)) : error;
}

/** Prefers `busy`, since that credential may be right and a client that is told of a lock gives up. Otherwise the longer lock. */
function refusalToSend<R extends NoSlot>(first: R | undefined, second: R): R {
  if (!first || second.reason === "busy") return second;
  return first.reason === "busy" || first.retryAfterMs > second.retryAfterMs ? first : second;
}
