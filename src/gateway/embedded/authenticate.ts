import type { Eventually } from "../../common/eventually.ts";
import { SECRET } from "../../guard/policy.ts";
import { formatAddress } from "../../identity/address.ts";
import { isLocalProgram } from "../../identity/client.ts";
import { forget } from "../../limits/known-set.ts";
import { isControlUi, offeredBy, senderOf } from "../../wire/connect.ts";
import * as errors from "../../wire/connect-errors.ts";
import { proofError } from "../../wire/device-proof.ts";
import { authRefusal, type ErrorShape, isError } from "../../wire/errors.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { Caller } from "./access.ts";
import type { Admission, Connect } from "./admission.ts";
import { type Credential, credentialsOf, tryCredentials } from "./credentials.ts";
import type { Devices } from "./devices/devices.ts";
import { admitDevice } from "./devices/pairing.ts";

/** The last four checks of a connect, in order: locks, device proof, credentials, pairing. */
export function authenticate(
  context: GatewayContext,
  devices: Devices,
  connect: Connect,
): Eventually<Admission | ErrorShape> {
  const { guard, settings } = context;
  const { params, role, client, route } = connect;
  const { mode } = settings.auth;
  const needsNoSecret = mode === "none" ? route === "connect" : context.isAdmin(client, offeredBy(params, mode).secret);
  const credentials = needsNoSecret ? [] : credentialsOf(context, devices, connect);

  // Locks come before the device's signature, which costs far more to check.
  const limitScopes = credentials.length > 0 ? credentials.map(({ scope }) => scope) : [SECRET];
  const lock = needsNoSecret ? undefined : guard.lockIfAllLocked(client, ...limitScopes);
  if (lock) return authRefusal(guard.reportRefusal(lock, connect));

  if (!params.device && isControlUi(params)) return errors.CONTROL_UI_DEVICE_REQUIRED;
  if (!params.device && role === "node") return errors.DEVICE_REQUIRED;
  const badProof = proofError(params, connect.challenge);
  if (badProof) return badProof;

  if (needsNoSecret) return admit(context, devices, connect, { method: mode, value: "" });
  if (credentials.length === 0) return missingCredentialError(context, connect);
  const login = { client, route, ...senderOf(params) };
  return tryCredentials(guard, login, credentials).then((result) => {
    if (isError(result)) return result;
    if (login.device && !devices.registry.get(login.device)) forget(context.logins.known.devices.as(login.device));
    if (result.scope === SECRET) context.logins.noteSecret(login, result.value);
    return admit(context, devices, connect, result);
  });
}

async function missingCredentialError(
  context: GatewayContext,
  { params, client, route }: Connect,
): Promise<ErrorShape> {
  const outcome = await context.guard.attemptWithoutCredential({ scope: SECRET, client, route });
  if (outcome.reason !== "wrong") return authRefusal(outcome);
  const { token, password, deviceToken } = params.auth ?? {};
  const offeredBlank = !deviceToken && Boolean(token || password);
  const kind = context.settings.auth.mode === "password" ? "password" : "token";
  return params.device || offeredBlank
    ? errors.secretMissing(kind, params, isLocalProgram(client))
    : errors.DEVICE_REQUIRED;
}

function admit(
  context: GatewayContext,
  devices: Devices,
  connect: Connect,
  { method, value }: Pick<Credential, "method" | "value">,
): Eventually<Admission | ErrorShape> {
  const { params, role, scopes, client } = connect;
  const { device, client: app } = params;
  const bySecret = method !== "device-token" && method !== "bootstrap-token";
  const isLocalBackend =
    isLocalProgram(client) && role === "operator" && app.id === "gateway-client" && app.mode === "backend";
  const address = formatAddress(client.address);
  const caller: Caller = { address, role, scopes, deviceId: device?.id, capabilities: undefined };
  if (device && !(bySecret && isLocalBackend))
    return admitDevice(context, devices, { ...connect, device, caller, method, value });
  // The secret without a device gives scopes only to the CLI and to backends, and only on this machine.
  const keepsScopes = isLocalBackend || (isLocalProgram(client) && app.id === "cli" && app.mode === "cli");
  return { method, caller: keepsScopes ? caller : { ...caller, scopes: [] } };
}
