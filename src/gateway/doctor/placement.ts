// Where OpenClaw runs, as seen from the shield. `doctor` and `init` both go by this.
import { once } from "node:events";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import type { Settings } from "../../config/settings.ts";
import { parseAddress } from "../../identity/address.ts";
import { isLoopbackHost } from "../../identity/origin.ts";
import { anyContains } from "../../identity/range.ts";

const BRIDGE = /^(docker|br-|podman|cni)/;
const CONNECT_MS = 1000;

export interface Placement {
  /** `container`: behind a port that is published on loopback. `elsewhere`: at an address of its own. */
  readonly kind: "here" | "container" | "elsewhere";
  /** Whether its port answers on every address of this machine. */
  readonly isOpenToAll: boolean;
  /** The address that OpenClaw sees the shield at, or for a container each that it could be. */
  readonly shieldAddresses: readonly string[];
}

/** `theirs` is what OpenClaw's own file says. */
export async function placementOf(upstream: URL, theirs: Settings): Promise<Placement> {
  const port = Number(upstream.port || (upstream.protocol === "https:" ? 443 : 80));
  const ownAddress = await localAddressTowards(upstream.hostname.replace(/[[\]]/g, ""), port);
  if (!isLoopbackHost(upstream.host))
    return { kind: "elsewhere", isOpenToAll: false, shieldAddresses: ownAddress ? [ownAddress] : [] };

  // A flag can open the port whatever the file says. Only a server on every address answers on 127.0.0.2 too.
  const isOpenToAll = (await localAddressTowards("127.0.0.2", port)) !== undefined;
  const bridges = bridgeAddresses();
  const trustsBridge = bridges.some((bridge) => isTrustedBy(theirs, bridge));
  // If the file says every address and the port answers on one, something forwards that port.
  const isForwarded = theirs.hosts.includes("0.0.0.0") && ownAddress !== undefined && (!isOpenToAll || trustsBridge);
  return isForwarded && bridges.length > 0
    ? { kind: "container", isOpenToAll, shieldAddresses: bridges }
    : { kind: "here", isOpenToAll, shieldAddresses: ["127.0.0.1"] };
}

export function isTrustedBy({ trust }: Settings, text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && anyContains(trust.trustedProxies, address);
}

/** Node lists only the bridges that have a running container. */
export function bridgeAddresses(): string[] {
  return Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
    BRIDGE.test(name) ? addresses.filter(({ family }) => family === "IPv4").map(({ address }) => address) : [],
  );
}

async function localAddressTowards(host: string, port: number): Promise<string | undefined> {
  const socket = connect({ host, port, signal: AbortSignal.timeout(CONNECT_MS) });
  return once(socket, "connect")
    .then(
      () => socket.localAddress,
      () => undefined,
    )
    .finally(() => socket.destroy());
}
