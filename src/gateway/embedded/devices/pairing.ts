// The last step of a connect with a device: pairing, and for a node its capabilities.

import { namedClient } from "../../../identity/client.ts";
import { isPage, senderOf } from "../../../wire/connect.ts";
import {
  BOOTSTRAP_TOKEN_INVALID,
  DEVICE_TOKEN_MISMATCH,
  type PairingReason,
  pairingRequired,
} from "../../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape, RpcError, STARTING } from "../../../wire/errors.ts";
import type { GatewayContext } from "../../edge/context.ts";
import type { Caller } from "../access.ts";
import type { Admission, AuthMethod, Connect } from "../admission.ts";
import { approvedPart, asksForMore, declaredBy, NO_CAPABILITIES, WATCH_CAPABILITIES } from "./capabilities.ts";
import { approvalNeeded, describeDevice, kindOf, type Profile, profileOf, tokenOf, withGrant } from "./device.ts";
import type { Devices } from "./devices.ts";

/** A connect whose proof and credential have passed. */
export interface DeviceConnect extends Connect {
  readonly device: { readonly id: string; readonly publicKey: string };
  readonly caller: Caller;
  readonly method: AuthMethod;
  /** The credential that matched. */
  readonly value: string;
}

const PHONES = ["openclaw-ios", "openclaw-android"];

export async function admitDevice(
  context: GatewayContext,
  devices: Devices,
  connect: DeviceConnect,
): Promise<Admission | ErrorShape> {
  const { params, client, route, caller, method, value } = connect;
  const { role, scopes } = caller;
  const profile = profileOf(params, connect.device, client.loopback ? undefined : caller.address);
  const { registry } = devices;

  const reason = approvalNeeded(registry.get(profile.deviceId), profile, role, scopes);
  if (reason && !pairsSilently(context, connect)) return askForApproval(devices, connect, profile, reason);

  // Counted before anything is spent or stored, so that a limited node can come back with the same setup code.
  const isSetUpWatch = route === "watch" && method === "bootstrap-token";
  if (role === "node" && !isSetUpWatch && !registry.get(profile.deviceId)?.capabilities) {
    const refusal = await context.guard.countRequest({ scope: "node-pairing", client, route });
    if (refusal) return authRefusal(refusal);
  }

  const code = method === "bootstrap-token" ? devices.setupCodes.spend(value) : undefined;
  if (method === "bootstrap-token" && !code) {
    await context.guard.attempt({ scope: "bootstrap-token", client, route }, () => false);
    return BOOTSTRAP_TOKEN_INVALID;
  }
  const undo = () => code && devices.setupCodes.giveBack(code);
  const phoneScopes = role === "node" && PHONES.includes(params.client.id) ? code?.operatorScopes : undefined;
  if (reason || phoneScopes || isSetUpWatch) {
    try {
      await registry.change(profile.deviceId, (before) => {
        const granted = withGrant(before, profile, role, scopes);
        if (isSetUpWatch) granted.capabilities ??= WATCH_CAPABILITIES;
        return phoneScopes ? withGrant(granted, profile, "operator", phoneScopes) : granted;
      });
    } catch (error) {
      undo();
      if (error instanceof RpcError) return error;
      throw error;
    }
    devices.deviceRequests.dropWhere((request) => request.deviceId === profile.deviceId && request.role === role);
  }
  const capabilities = role === "node" ? await reviewCapabilities(context, devices, connect, profile) : undefined;

  // Read again, because the device may have been revoked while this connect waited.
  const device = registry.get(profile.deviceId);
  if (method === "device-token" && registry.compareToken(profile.deviceId, role, scopes, value) !== "right")
    return DEVICE_TOKEN_MISMATCH;
  if (approvalNeeded(device, profile, role, scopes)) return STARTING;
  context.logins.noteDevice({ client, route, ...senderOf(params) });
  const extraToken = phoneScopes && tokenOf(device, "operator");
  return {
    method,
    caller: { ...caller, capabilities },
    token: tokenOf(device, role),
    extraToken,
    undo,
  };
}

function pairsSilently(context: GatewayContext, { params, client, route, caller, method }: DeviceConnect): boolean {
  const isFirstPartyNode = route === "watch" || params.client.id === "node-host" || PHONES.includes(params.client.id);
  if (method === "bootstrap-token" && caller.role === "node" && !params.scopes?.length && isFirstPartyNode) return true;
  return context.settings.autoApproveLocal && client.loopback && (client.origin === undefined || isPage(params));
}

function askForApproval(
  devices: Devices,
  { caller, method }: DeviceConnect,
  profile: Profile,
  reason: PairingReason,
): ErrorShape {
  const { role, scopes } = caller;
  const { deviceId } = profile;
  const paired = devices.registry.get(deviceId);
  const terms = JSON.stringify([kindOf(profile), [...scopes].sort()]);
  const ask = { ...profile, role, roles: [role], scopes, silent: false, isRepair: paired !== undefined };
  const { requestId } = devices.deviceRequests.file(`${deviceId} ${role}`, terms, ask);
  const approved = paired && describeDevice(paired);
  return pairingRequired(reason, {
    requestId,
    deviceId,
    requestedRole: role,
    requestedScopes: scopes.length > 0 ? scopes : undefined,
    approvedRoles: approved?.roles,
    approvedScopes: approved?.scopes,
    // A setup code is still good after the approval, so its holder should keep trying.
    ...(method === "bootstrap-token" && {
      recommendedNextStep: "wait_then_retry",
      retryable: true,
      pauseReconnect: false,
    }),
  });
}

/** Files a request for whatever a node declares beyond its approval, and returns what it may use meanwhile. */
async function reviewCapabilities(
  context: GatewayContext,
  devices: Devices,
  { params, client, route }: DeviceConnect,
  profile: Profile,
) {
  const { deviceId: nodeId, displayName, platform, remoteIp } = profile;
  const declared = declaredBy(params);
  const terms = JSON.stringify(declared);
  const approved = devices.registry.get(nodeId)?.capabilities;
  let files = !approved;
  if (approved && asksForMore(declared, approved) && !devices.nodeRequests.find(nodeId, terms)) {
    files = !(await context.guard.countRequest({
      scope: "node-reapproval",
      client: namedClient(nodeId, client.address),
      route,
    }));
  }
  if (files) devices.nodeRequests.file(nodeId, terms, { nodeId, displayName, platform, remoteIp, ...declared });
  return approvedPart(declared, approved ?? NO_CAPABILITIES);
}
