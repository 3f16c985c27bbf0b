// What the shield knows of the devices that the upstream has admitted through it.
import { tokenDigest } from "../../guard/secret.ts";
import { isKnown, type KnownAs } from "../../limits/known-set.ts";
import type { GatewayContext } from "../edge/context.ts";
import { REFUSAL_MS } from "../edge/known.ts";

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

export function noteRefusal({ logins: { known } }: GatewayContext, deviceId: string): void {
  const device = known.devices.as(deviceId);
  known.devices.set(device, known.devices.lifeLeftMs(device) - REFUSAL_MS);
}
