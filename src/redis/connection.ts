import { createClient, createCluster, createSentinel } from "@redis/client";
import type { Target } from "./target.ts";

/** One try at a connection. It never reconnects or queues: after any fault it is thrown away, with all it was sending. */
export interface Connection {
  readonly ready: Promise<unknown>;
  /** `key` says which node of a cluster to ask. */
  send(key: string, command: string[]): Promise<unknown>;
  destroy(): void;
}

export function openConnection(target: Target, onError: (error: unknown) => void): Connection {
  const { nodes, tls, username, password, database } = target;
  const socket = { reconnectStrategy: false as const, ...(tls && { tls: true as const, ca: tls.ca }) };
  // The fleet times every batch itself, so the client's timer for each command would only cost time.
  const common = { RESP: 2 as const, commandOptions: { timeout: undefined } };
  const login = { username, password, socket, disableClientInfo: true };
  const start = (client: {
    on(event: "error", listener: typeof onError): unknown;
    connect(): Promise<unknown>;
    destroy(): unknown;
  }) => {
    client.on("error", onError);
    const destroy = () => void (async () => client.destroy())().catch(() => {});
    return { ready: client.connect(), destroy };
  };

  if (target.topology === "cluster") {
    const rootNodes = nodes.map((node) => ({ socket: { ...socket, ...node } }));
    const cluster = createCluster({ ...common, rootNodes, defaults: login, minimizeConnections: true });
    return { ...start(cluster), send: (key, command) => cluster.sendCommand(key, false, command) };
  }
  if (target.topology === "sentinel") {
    const sentinel = createSentinel({
      ...common,
      name: target.master,
      sentinelRootNodes: [...nodes],
      nodeClientOptions: { ...login, database },
      sentinelClientOptions: { socket, password: target.sentinelPassword },
      maxCommandRediscovers: 0,
      reserveClient: true,
    });
    return { ...start(sentinel), send: (_key, command) => sentinel.sendCommand(false, command) };
  }
  const client = createClient({ ...common, ...login, socket: { ...socket, ...nodes[0] }, database });
  return { ...start(client), send: (_key, command) => client.sendCommand(command) };
}
