import type { WebSocket } from "ws";
import type { Clock } from "../../common/clock.ts";
import { ExpiringMap } from "../../common/expiring-map.ts";
import { guesserOf } from "../../guard/account.ts";
import { DAY_MS } from "../../guard/policy.ts";
import type { Reporter } from "../../guard/reporter.ts";
import { formatAddress } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";

/** How long a device must stay connected from two networks. */
const STAY_MS = 60_000;
const MAX_REPORTED = 10_000;

interface Connection {
  readonly ws: WebSocket;
  readonly client: Client;
}

interface Connected {
  readonly connections: Set<Connection>;
  isWatched: boolean;
}

/** Notices a copied key: one device that stays connected from two networks at once. */
export class DeviceConnections {
  readonly #clock: Clock;
  readonly #reporter: Reporter;
  readonly #devices = new Map<string, Connected>();
  /** Each device is reported once a day. */
  readonly #reported: ExpiringMap<true>;

  constructor(clock: Clock, reporter: Reporter) {
    this.#clock = clock;
    this.#reporter = reporter;
    this.#reported = new ExpiringMap(clock, MAX_REPORTED, DAY_MS);
  }

  add(id: string, connection: Connection): void {
    const device = this.#devices.get(id) ?? { connections: new Set(), isWatched: false };
    this.#devices.set(id, device);
    device.connections.add(connection);
    connection.ws.once("close", () => {
      device.connections.delete(connection);
      if (device.connections.size === 0) this.#devices.delete(id);
    });
    // Its other connections are all from one network, or it would be watched already.
    const [first = connection] = device.connections;
    if (!device.isWatched && guesserOf(first.client) !== guesserOf(connection.client)) this.#watch(id, device);
  }

  #watch(id: string, device: Connected): void {
    const connections = [...device.connections];
    device.isWatched = new Set(connections.map(({ client }) => guesserOf(client))).size > 1;
    if (!device.isWatched) return;
    this.#clock.after(STAY_MS, () => {
      this.#ping(id, connections);
      this.#watch(id, device);
    });
  }

  /** A phone that changes networks leaves a connection behind that looks open. Only one that answers counts. */
  #ping(id: string, connections: readonly Connection[]): void {
    const addressesByNetwork = new Map<string, string>();
    for (const { ws, client } of connections) {
      if (ws.readyState !== ws.OPEN) continue;
      ws.once("pong", () => {
        addressesByNetwork.set(guesserOf(client), formatAddress(client.address));
        if (addressesByNetwork.size < 2 || this.#reported.get(id)) return;
        this.#reported.set(id, true);
        this.#reporter.emit({ type: "two-networks", device: id, addresses: [...addressesByNetwork.values()] });
      }).ping();
    }
  }
}
