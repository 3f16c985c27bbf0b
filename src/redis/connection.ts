import { Cluster, Redis } from "ioredis";
import type { RedisUrl } from "./url.ts";

/** One try at a connection. It never reconnects: after any fault it is thrown away, with all that it was sending. */
export interface Connection {
  readonly ready: Promise<unknown>;
  send(command: string, args: string[]): Promise<unknown>;
  destroy(): void;
}

export function openConnection(url: RedisUrl, onError: (error: unknown) => void): Connection {
  const client = clientFor(url);
  client.on("error", onError).on("node error", onError);
  return {
    ready: client.connect(),
    send: (command, args) => client.call(command, args),
    destroy: () => client.disconnect(),
  };
}

function clientFor({ topology, nodes, tls, username, password, sentinelPassword, master, database }: RedisUrl) {
  const never = () => null;
  const login = { username, password, tls, protocol: 2, disableClientInfo: true, disconnectTimeout: 0 } as const;
  const once = { lazyConnect: true, enableReadyCheck: false };
  if (topology === "cluster") {
    return new Cluster([...nodes], {
      ...once,
      redisOptions: login,
      clusterRetryStrategy: never,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
    });
  }
  const single = { ...once, ...login, db: database, retryStrategy: never };
  if (topology === "single") return new Redis({ ...single, ...nodes[0] });
  return new Redis({
    ...single,
    name: master,
    sentinels: [...nodes],
    sentinelPassword,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelRetryStrategy: never,
    // So that one frozen sentinel does not use up the time for asking the others.
    sentinelCommandTimeout: 300,
  });
}
