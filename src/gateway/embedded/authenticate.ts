import type { Eventually } from "../../common/eventually.ts";
import { type Credential, lockOnAll, tryCredentials } from "../../guard/credentials.ts";
import { formatAddress } from "../../identity/address.ts";
import { type Client, isLocal } from "../../identity/client.ts";
import { type ConnectParams, isControlUi, type Offered, offeredBy } from "../../wire/connect.ts";
import * as errors from "../../wire/connect-errors.ts";
import { type Challenge, proofError } from "../../wire/device-proof.ts";
import type { ErrorShape } from "../../wire/errors.ts";
import type { Site } from "../edge/context.ts";
import type { Caller, Role } from "./access.ts";
import { type Admission, type AuthMethod, type Denial, deny, denyForLimit } from "./admission.ts";
import type { Devices } from "./devices/devices.ts";
import { enrol } from "./devices/pairing.ts";

/** A connect that has passed the checks of params, version, role and origin. */
export interface Connect {
  readonly params: ConnectParams;
  readonly role: Role;
  readonly client: Client;
  readonly challenge: Challenge;
  readonly route: "connect" | "watch";
}

interface Candidate extends Credential {
  readonly method: AuthMethod;
  mismatch(): ErrorShape;
}

/** The remaining checks, in order: locks, device proof, credentials, pairing. An earlier refusal compares nothing. */
export function authenticate(site: Site, devices: Devices, connect: Connect): Eventually<Admission | Denial> {
  const { params, role, client, route } = connect;
  const { mode } = site.settings.auth;
  const offered = offeredBy(params, mode);
  const needsNoSecret = mode === "none" ? route === "connect" : site.isAdmin(client, offered.secret);
  const candidates = needsNoSecret ? [] : candidatesFor(site, devices, connect, offered);

  if (!needsNoSecret) {
    const scopes = candidates.length > 0 ? candidates.map(({ scope }) => scope) : ["shared-secret"];
    const lock = lockOnAll(site.guard, client, scopes);
    if (lock) return denyForLimit(site.guard.refuse(lock, client, route));
  }
  if (!params.device && isControlUi(params)) return deny(errors.CONTROL_UI_DEVICE_REQUIRED);
  if (!params.device && role === "node") return deny(errors.DEVICE_REQUIRED);
  const badProof = proofError(params, connect.challenge);
  if (badProof) return deny(badProof);

  if (needsNoSecret) return admit(site, devices, connect, mode, "");
  return candidates.length > 0 ? judge(site, devices, connect, candidates) : denyForNothing(site, connect);
}

/** The credentials to try: the device token, then the bootstrap token, then the shared secret. */
function candidatesFor(site: Site, devices: Devices, { params, role, client }: Connect, offered: Offered): Candidate[] {
  const { device } = params;
  const scopes = scopesAsked(params, role);
  const candidates: Candidate[] = [];
  const deviceToken = offered.deviceToken ?? (device && devices.registry.get(device.id) ? offered.token : undefined);
  if (device && deviceToken !== undefined) {
    const onMismatch = offered.deviceToken === undefined ? "miss" : "wrong";
    candidates.push({
      scope: "device-token",
      method: "device-token",
      value: deviceToken,
      compare: () => devices.registry.compareToken(device.id, role, scopes, deviceToken) ?? onMismatch,
      mismatch: () => errors.DEVICE_TOKEN_MISMATCH,
    });
  }
  const { bootstrapToken, secret } = offered;
  if (device && bootstrapToken !== undefined) {
    candidates.push({
      scope: "bootstrap-token",
      method: "bootstrap-token",
      value: bootstrapToken,
      compare: () => (devices.setupCodes.bind(bootstrapToken, device.id, role, scopes) ? "match" : "wrong"),
      mismatch: () => errors.BOOTSTRAP_TOKEN_INVALID,
    });
  }
  const { mode } = site.settings.auth;
  if (secret !== undefined && mode !== "none") {
    candidates.push({
      scope: "shared-secret",
      method: mode,
      value: secret,
      compare: () => (site.secret?.matches(secret) ? "match" : "wrong"),
      mismatch: () => errors.secretMismatch(mode, params, isLocal(client)),
    });
  }
  return candidates;
}

async function judge(
  site: Site,
  devices: Devices,
  connect: Connect,
  candidates: Candidate[],
): Promise<Admission | Denial> {
  const trial = await tryCredentials(site.guard, connect.client, connect.route, candidates);
  if (trial.result === "admitted") return admit(site, devices, connect, trial.by.method, trial.by.value);
  if (trial.result === "refused") return denyForLimit(trial.refusal);
  return deny(
    trial.comparison === "narrow" ? errors.SCOPE_MISMATCH : (trial.last?.mismatch() ?? errors.DEVICE_REQUIRED),
  );
}

async function denyForNothing(site: Site, { params, client, route }: Connect): Promise<Denial> {
  const outcome = await site.guard.attemptWithNothing({ scope: "shared-secret", client, route });
  if (outcome.reason !== "wrong") return denyForLimit(outcome);
  const { token, password, deviceToken } = params.auth ?? {};
  const offeredBlank = !deviceToken && Boolean(token || password);
  const kind = site.settings.auth.mode === "password" ? "password" : "token";
  return deny(
    params.device || offeredBlank ? errors.secretMissing(kind, params, isLocal(client)) : errors.DEVICE_REQUIRED,
  );
}

function admit(
  site: Site,
  devices: Devices,
  connect: Connect,
  method: AuthMethod,
  value: string,
): Eventually<Admission | Denial> {
  const { params, role, client } = connect;
  const { device, client: app } = params;
  const bySecret = method !== "device-token" && method !== "bootstrap-token";
  const isLocalBackend =
    isLocal(client) && role === "operator" && app.id === "gateway-client" && app.mode === "backend";
  const caller: Caller = {
    address: formatAddress(client.address),
    role,
    scopes: scopesAsked(params, role),
    deviceId: device?.id,
    capabilities: undefined,
  };
  if (device && !(bySecret && isLocalBackend))
    return enrol(site, devices, { ...connect, device, caller, method, value });
  // Anyone else who shows the secret but no device has proved too little to be given scopes.
  const keepsScopes = isLocalBackend || (isLocal(client) && app.id === "cli" && app.mode === "cli");
  return { admitted: true, method, caller: keepsScopes ? caller : { ...caller, scopes: [] } };
}

/** Scopes are an operator's. A node that asks for some gets none. */
function scopesAsked(params: ConnectParams, role: Role): string[] {
  return role === "operator" ? [...new Set(params.scopes)] : [];
}
