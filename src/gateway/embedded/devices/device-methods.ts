import { randomUUID } from "node:crypto";
import { networkInterfaces } from "node:os";
import * as z from "zod";
import { newToken } from "../../../guard/secret.ts";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";
import type { GatewayContext } from "../../edge/context.ts";
import { ADMIN, type Caller, firstMissing, PAIRING, type Role, requireScopes } from "../access.ts";
import { type MethodTable, methodsWith } from "../methods.ts";
import { type Device, describeDevice, type Grant, kindOf, ROLES, withGrant } from "./device.ts";
import type { Devices } from "./devices.ts";
import { SETUP_CODE_LIFETIME_MS } from "./setup-codes.ts";

const byRequest = z.object({ requestId: z.string() });
const byDevice = z.object({ deviceId: z.string() });
const byToken = byDevice.extend({ role: z.enum(ROLES) });
const rotation = byToken.extend({ scopes: z.array(z.string()).optional() });
const setup = z.object({ publicUrl: z.string().optional(), bootstrapProfile: z.enum(["limited", "node"]).optional() });

export function deviceMethods(context: GatewayContext, devices: Devices): MethodTable {
  const { registry, deviceRequests } = devices;

  function resolve(requestId: string, deviceId: string, decision: "approved" | "rejected"): void {
    deviceRequests.dropWhere((request) => request.requestId === requestId);
    devices.announce("device.pair.resolved", { requestId, deviceId, decision, ts: Date.now() });
  }

  async function changeGrant(caller: Caller, deviceId: string, role: Role, change: (grant: Grant) => Grant) {
    const changed = await registry.change(deviceId, (device) => {
      const grant = device?.grants[role];
      if (!device || !grant?.token) throw new RpcError(invalidRequest("unknown deviceId/role"));
      requireAuthorityOver(caller, role, grant.scopes);
      return { ...device, grants: { ...device.grants, [role]: change(grant) } };
    });
    devices.disconnect(deviceId, role);
    return changed?.grants[role];
  }

  return methodsWith((define) => {
    define("device.pair.list", PAIRING, z.object({}), () => ({
      pending: deviceRequests.all(),
      paired: registry.all().map(describeDevice),
    }));

    define("device.pair.approve", PAIRING, byRequest, async ({ requestId }, caller) => {
      const {
        role,
        roles: _roles,
        scopes,
        silent: _silent,
        isRepair: _isRepair,
        requestId: _id,
        ts: _ts,
        ...profile
      } = deviceRequests.require(requestId);
      requireAuthorityOver(caller, role, scopes);
      const device = await registry.change(profile.deviceId, (before) => {
        // It may have been rejected while this waited for its turn to be written.
        deviceRequests.require(requestId);
        // Approving a changed identity puts the device's other tokens back in use too.
        if (before && kindOf(before) !== kindOf(profile)) requireAuthorityOverDevice(caller, before);
        return withGrant(before, profile, role, scopes);
      });
      resolve(requestId, profile.deviceId, "approved");
      return { requestId, device: device && describeDevice(device) };
    });

    define("device.pair.reject", PAIRING, byRequest, ({ requestId }) => {
      const { deviceId } = deviceRequests.require(requestId);
      devices.setupCodes.voidFor(deviceId);
      resolve(requestId, deviceId, "rejected");
      return { requestId, deviceId };
    });

    define("device.pair.remove", PAIRING, byDevice, async ({ deviceId }, caller) => {
      await registry.change(deviceId, (device) => {
        if (!device) throw new RpcError(invalidRequest("unknown deviceId"));
        requireAuthorityOverDevice(caller, device);
        return undefined;
      });
      devices.cutOff(deviceId);
      return { deviceId };
    });

    define("device.token.rotate", PAIRING, rotation, async ({ deviceId, role, scopes: asked }, caller) => {
      const rotatedAtMs = Date.now();
      const grant = await changeGrant(caller, deviceId, role, (before) => {
        const scopes = asked ?? before.scopes;
        requireScopes(caller, scopes);
        const beyond = firstMissing(before.approvedScopes, scopes);
        if (beyond !== undefined) throw new RpcError(invalidRequest(`the device is not approved for ${beyond}`));
        return { ...before, scopes, token: newToken(), rotatedAtMs };
      });
      const delivery =
        caller.deviceId === deviceId
          ? { tokenDelivery: "in-band", token: grant?.token }
          : { tokenDelivery: "withheld-cross-device" };
      return { deviceId, role, scopes: grant?.scopes, rotatedAtMs, ...delivery };
    });

    define("device.token.revoke", PAIRING, byToken, async ({ deviceId, role }, caller) => {
      const revokedAtMs = Date.now();
      await changeGrant(caller, deviceId, role, (before) => ({ ...before, token: undefined, revokedAtMs }));
      devices.cutOff(deviceId, role);
      return { deviceId, role, revokedAtMs };
    });

    define("device.pair.setupCode", ADMIN, setup, ({ publicUrl, bootstrapProfile }) => {
      const { url, urlSource } = urlForDevices(context, publicUrl);
      const access = bootstrapProfile ?? "full";
      const expiresAtMs = Date.now() + SETUP_CODE_LIFETIME_MS;
      const code = { url, bootstrapToken: devices.setupCodes.issue(access), expiresAtMs };
      const setupCode = Buffer.from(JSON.stringify(code)).toString("base64url");
      const auth = context.settings.auth.mode === "password" ? "password" : "token";
      return { setupId: randomUUID(), setupCode, expiresAtMs, gatewayUrl: url, auth, urlSource, access };
    });
  });
}

/** A caller may grant or revoke only scopes that it holds itself. The node role needs the admin scope. */
function requireAuthorityOver(caller: Caller, role: Role, scopes: readonly string[]): void {
  requireScopes(caller, role === "node" ? [ADMIN] : scopes);
}

function requireAuthorityOverDevice(caller: Caller, { grants }: Device): void {
  for (const role of ROLES) if (grants[role]?.token) requireAuthorityOver(caller, role, grants[role].scopes);
}

function urlForDevices(
  { settings, port }: GatewayContext,
  asked: string | undefined,
): { url: string; urlSource: string } {
  const given = asked ?? settings.publicUrl;
  if (given !== undefined) {
    const url = given.trim().replace(/^http/i, "ws").replace(/\/$/, "");
    if (!/^wss?:\/\//i.test(url) || !URL.canParse(url))
      throw new RpcError(invalidRequest("publicUrl must be a ws, wss, http or https URL"));
    return { url, urlSource: asked === undefined ? "config" : "request.publicUrl" };
  }
  const [bound = ""] = settings.hosts;
  const outward = () =>
    Object.values(networkInterfaces())
      .flat()
      .find((entry) => entry?.family === "IPv4" && !entry.internal)?.address;
  const host = bound === "0.0.0.0" || bound === "::" ? (outward() ?? "127.0.0.1") : bound;
  return { url: `ws://${host.includes(":") ? `[${host}]` : host}:${port}`, urlSource: "gateway.bind" };
}
