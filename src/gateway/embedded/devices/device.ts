// A paired device as it is stored. Changing these schemas changes the format of devices.json.
import * as z from "zod";
import { newToken } from "../../../guard/secret.ts";
import type { ConnectParams } from "../../../wire/connect.ts";
import type { PairingReason } from "../../../wire/connect-errors.ts";
import { normalizeMetadata, rawPublicKey } from "../../../wire/device-proof.ts";
import { firstMissing, type Role, union } from "../access.ts";
import type { IssuedToken } from "../admission.ts";

const texts = z.array(z.string()).readonly();

const grantSchema = z.object({
  /** The most that a token for this role may hold. */
  approvedScopes: texts,
  /** What the token holds, which a rotation can narrow. */
  scopes: texts,
  /** Absent once revoked. */
  token: z.string().min(1).optional(),
  createdAtMs: z.number(),
  rotatedAtMs: z.number().optional(),
  revokedAtMs: z.number().optional(),
});

const profileSchema = z.object({
  deviceId: z.string().min(1),
  publicKey: z.string().min(1),
  displayName: z.string().optional(),
  platform: z.string(),
  deviceFamily: z.string().optional(),
  clientId: z.string(),
  clientMode: z.string(),
  remoteIp: z.string().optional(),
});

export const deviceSchema = profileSchema.extend({
  createdAtMs: z.number(),
  approvedAtMs: z.number(),
  grants: z.object({ operator: grantSchema.optional(), node: grantSchema.optional() }),
  /** What a node may offer, once that has been approved. */
  capabilities: z.object({ caps: texts, commands: texts, permissions: z.record(z.string(), z.boolean()) }).optional(),
});

export type Grant = z.infer<typeof grantSchema>;
export type Profile = z.infer<typeof profileSchema>;
export type Device = z.infer<typeof deviceSchema>;

export const ROLES = ["operator", "node"] as const;
const LONGEST_LABEL = 200;

export function profileOf(
  { client }: ConnectParams,
  device: { id: string; publicKey: string },
  remoteIp?: string,
): Profile {
  return {
    deviceId: device.id,
    publicKey: rawPublicKey(device.publicKey)?.toString("base64url") ?? device.publicKey,
    displayName: client.displayName?.slice(0, LONGEST_LABEL),
    platform: client.platform.slice(0, LONGEST_LABEL),
    deviceFamily: client.deviceFamily?.slice(0, LONGEST_LABEL),
    clientId: client.id,
    clientMode: client.mode,
    remoteIp,
  };
}

/** Why a connect needs approval, if it does. */
export function approvalNeeded(
  device: Device | undefined,
  profile: Profile,
  role: Role,
  scopes: readonly string[],
): PairingReason | undefined {
  if (!device) return "not-paired";
  if (kindOf(device) !== kindOf(profile)) return "metadata-upgrade";
  const grant = device.grants[role];
  if (!grant?.token) return "role-upgrade";
  return firstMissing(grant.scopes, scopes) === undefined ? undefined : "scope-upgrade";
}

/** The platform without its version, so that a system update is not a new identity. */
export function kindOf({ platform, deviceFamily }: Profile): string {
  const withoutVersion = normalizeMetadata(platform).replace(/\s\d[\d.]*$/, "");
  return `${withoutVersion.trimEnd()}|${normalizeMetadata(deviceFamily)}`;
}

/** The device with a role approved. A token in force stays the same; a revoked one's scopes do not come back. */
export function withGrant(device: Device | undefined, profile: Profile, role: Role, scopes: readonly string[]): Device {
  const now = Date.now();
  const held = device?.grants[role];
  const grant: Grant = held?.token
    ? { ...held, approvedScopes: union(held.approvedScopes, scopes), scopes: union(held.scopes, scopes) }
    : { approvedScopes: scopes, scopes, token: newToken(), createdAtMs: now };
  return { createdAtMs: now, ...device, ...profile, approvedAtMs: now, grants: { ...device?.grants, [role]: grant } };
}

export function tokenOf(device: Device | undefined, role: Role): IssuedToken | undefined {
  const grant = device?.grants[role];
  if (!grant?.token) return undefined;
  return { deviceToken: grant.token, role, scopes: grant.scopes, issuedAtMs: grant.rotatedAtMs ?? grant.createdAtMs };
}

/** A device as operators see it: everything but its tokens' values. */
export function describeDevice({ grants, capabilities: _capabilities, ...device }: Device) {
  const tokens = ROLES.flatMap((role) => {
    const grant = grants[role];
    if (!grant) return [];
    const { scopes, createdAtMs, rotatedAtMs, revokedAtMs } = grant;
    return [{ role, scopes, createdAtMs, rotatedAtMs, revokedAtMs }];
  });
  const roles = ROLES.filter((role) => grants[role]?.token);
  return {
    ...device,
    role: roles[0],
    roles,
    scopes: grants.operator?.token ? grants.operator.approvedScopes : [],
    tokens,
  };
}
