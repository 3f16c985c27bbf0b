// What the shield knows of the devices that the upstream has admitted through it.
import { tokenDigest } from "../../guard/secret.ts";
import { isKnown, type KnownAs } from "../../limits/known-set.ts";
import type { GatewayContext } from "../edge/context.ts";
import { MAX_REFUSALS, REFUSAL_MS } from "../edge/known.ts";

const DEVICE_TOKEN_SHAPE = /^[\w-]{43}$/;

export function looksLikeDeviceToken(value: string): boolean {
  return DEVICE_TOKEN_SHAPE.test(value);
}

export function tokenAs({ logins }: GatewayContext, token: string): KnownAs {
  return logins.known.tokens.as(tokenDigest(token));
}

export function isKnownToken(context: GatewayContext, value: string | undefined): boolean {
  return value !== undefined && isKnown(tokenAs(context, value));
}

/**
 * Whether a device's connects are counted under its id, and not its address. The shield may not hear that a device was
 * removed, so one that has been refused many times in a row loses that.
 */
export function countsApart({ logins }: GatewayContext, deviceId: string): boolean {
  const { refused } = logins.known;
  return logins.hasDevice(deviceId) && refused.lifeLeftMs(refused.as(deviceId)) <= (MAX_REFUSALS - 1) * REFUSAL_MS;
}

export function noteRefusal(context: GatewayContext, deviceId: string): void {
  const { refused } = context.logins.known;
  const device = refused.as(deviceId);
  if (countsApart(context, deviceId)) refused.set(device, refused.lifeLeftMs(device) + REFUSAL_MS);
}
