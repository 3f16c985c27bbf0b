import { GatewayConnection } from "../gateway-client/connection.ts";
import { DeviceIdentity } from "../gateway-client/device-identity.ts";
import { endpointFor, type RemoteOptions, runningGateway, stateOf } from "../gateway-client/endpoint.ts";
import { explainError } from "../gateway-client/explain-error.ts";
import { COMMAND_PATIENCE_MS, callOperatorApi } from "../gateway-client/operator-api.ts";
import { retry } from "../library/retry/retry.ts";
import { StateDirectory } from "../storage/state-directory.ts";
import { type OutputFlags, print, section } from "./output.ts";

type Flags = RemoteOptions & OutputFlags;
type Requester = Pick<GatewayConnection, "request">;

interface Entry {
  readonly requestId: string;
  readonly deviceId: string;
  readonly nodeId: string;
  readonly displayName?: string;
  readonly platform?: string;
  readonly remoteIp?: string;
  readonly roles?: readonly string[];
  readonly scopes?: readonly string[];
  readonly caps?: readonly string[];
  readonly commands?: readonly string[];
  readonly permissions?: Readonly<Record<string, boolean>>;
}

interface Lists {
  readonly pending: readonly Entry[];
  readonly paired: readonly Entry[];
}

const SHORT_ID = 12;

export function list(flags: Flags): Promise<void> {
  return withGateway(flags, async (gateway) => {
    const [devices, nodes] = await listsOf(gateway);
    const who = (entry: Entry) => [
      (entry.deviceId ?? entry.nodeId).slice(0, SHORT_ID),
      entry.displayName ?? entry.platform ?? "",
      entry.remoteIp ?? "local",
    ];
    const access = ({ roles = [], scopes = [] }: Entry) => [roles.join(",") || "revoked", scopes.join(",")];
    const offers = ({ caps = [], commands = [], permissions = {} }: Entry) =>
      [...caps, ...commands, ...Object.keys(permissions).filter((name) => permissions[name])].join(",");
    print(flags, { ...devices, nodes }, () => [
      ...section(
        "Pending devices",
        ["REQUEST", "DEVICE", "NAME", "FROM", "ROLE", "SCOPES"],
        devices.pending.map((entry) => [entry.requestId, ...who(entry), ...access(entry)]),
      ),
      ...section(
        "Pending node capabilities",
        ["REQUEST", "DEVICE", "NAME", "FROM", "OFFERS"],
        nodes.pending.map((entry) => [entry.requestId, ...who(entry), offers(entry)]),
      ),
      ...section(
        "Paired devices",
        ["DEVICE", "NAME", "FROM", "ROLES", "SCOPES"],
        devices.paired.map((entry) => [...who(entry), ...access(entry)]),
      ),
    ]);
  });
}

export function decide(decision: "approve" | "reject", id: string, flags: Flags): Promise<void> {
  return withGateway(flags, async (gateway) => {
    const [devices, nodes] = await listsOf(gateway);
    const request = theOne([...devices.pending, ...nodes.pending], "requestId", id, "pending request");
    const kind = devices.pending.includes(request) ? "device" : "node";
    const result = await gateway.request(`${kind}.pair.${decision}`, { requestId: request.requestId });
    print(flags, result, () => [
      `${decision === "approve" ? "Approved" : "Rejected"} ${kind} ${request.deviceId ?? request.nodeId}.`,
    ]);
  });
}

export function revoke(id: string, flags: Flags & { role?: string }): Promise<void> {
  return withGateway(flags, async (gateway) => {
    const { deviceId, roles = [] } = await pairedDevice(gateway, id);
    const results = [];
    for (const role of flags.role ? [flags.role] : roles)
      results.push(await gateway.request<{ role: string }>("device.token.revoke", { deviceId, role }));
    print(flags, results, (revoked) => [
      revoked.length === 0
        ? `${deviceId} has no token left.`
        : `Revoked ${revoked.map(({ role }) => role).join(" and ")} for ${deviceId}.`,
    ]);
  });
}

export function remove(id: string, flags: Flags): Promise<void> {
  return withGateway(flags, async (gateway) => {
    const { deviceId } = await pairedDevice(gateway, id);
    print(flags, await gateway.request("device.pair.remove", { deviceId }), () => [`Removed ${deviceId}.`]);
  });
}

export function setupCode(flags: Flags & { publicUrl?: string; access: string }): Promise<void> {
  return withGateway(flags, async (gateway) => {
    const params = { publicUrl: flags.publicUrl, bootstrapProfile: flags.access === "full" ? undefined : flags.access };
    const result = await gateway.request<{ setupCode: string; gatewayUrl: string }>("device.pair.setupCode", params);
    print(flags, result, ({ setupCode: code, gatewayUrl }) => [
      code,
      `It pairs one device at ${gatewayUrl}, within ten minutes.`,
    ]);
  });
}

function listsOf(gateway: Requester): Promise<[Lists, Lists]> {
  return Promise.all([gateway.request<Lists>("device.pair.list"), gateway.request<Lists>("node.pair.list")]);
}

async function pairedDevice(gateway: Requester, id: string): Promise<Entry> {
  return theOne((await gateway.request<Lists>("device.pair.list")).paired, "deviceId", id, "paired device");
}

/** An id may be cut short, as the list shows it, as long as it fits only one. */
function theOne(entries: readonly Entry[], field: "requestId" | "deviceId", start: string, what: string): Entry {
  const [match, ...others] = entries.filter((entry) => start !== "" && entry[field].startsWith(start));
  if (!match || others.length > 0)
    throw new Error(`${match ? "more than one" : "no"} ${what} starts with "${start}"; see gatewarden devices list`);
  return match;
}

async function withGateway(flags: Flags, work: (gateway: Requester) => Promise<void>): Promise<void> {
  const behindShield = flags.url === undefined && runningGateway(stateOf(flags))?.started.upstream !== undefined;
  if (behindShield && flags.token === undefined && flags.tokenFile === undefined)
    return work({ request: (method, params) => callOperatorApi(flags, "devices", { method, params }) });

  const endpoint = behindShield
    ? endpointFor({ ...flags, stateDir: stateOf(flags).path }, "protocol")
    : endpointFor(flags, "operator");
  const options = {
    displayName: "gatewarden devices",
    scopes: ["operator.admin"],
    identity: flags.url === undefined ? undefined : new DeviceIdentity(new StateDirectory(flags.stateDir)),
  };
  let gateway: GatewayConnection | undefined;
  try {
    gateway = await retry(() => GatewayConnection.open(endpoint, options), { deadlineMs: COMMAND_PATIENCE_MS });
    await work(gateway);
  } catch (error) {
    throw new Error(explainError(error));
  } finally {
    gateway?.close();
  }
}
