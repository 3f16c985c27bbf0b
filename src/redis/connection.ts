import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity } from "node:tls";
import { Cluster, Redis } from "ioredis";
import type { Node, RedisUrl } from "./url.ts";

/** A way to run scripts. After any fault it is destroyed, with all that it was sending, and another is opened. */
export interface Connection {
  readonly ready: Promise<unknown>;
  /** `script` is the text for `EVAL`, and its SHA-1 for `EVALSHA`. */
  run(command: "EVAL" | "EVALSHA", script: string, keys: string[], args: string[]): Promise<unknown>;
  destroy(): void;
}

/** `onError` is told of faults that may explain why a command then fails. */
export type Opener = (onError: (error: unknown) => void) => Connection;

/** So that one frozen sentinel does not use up the time for asking the others. */
const SENTINEL_TIMEOUTS = 4;

export function openerOfUrl(url: RedisUrl, timeoutMs: number): Opener {
  return (onError) => {
    const client = clientFor(url, timeoutMs);
    client.on("error", onError).on("node error", onError);
    return { ready: client.connect(), run: runnerOfIoredis(client), destroy: () => client.disconnect() };
  };
}

export function runnerOfIoredis(client: {
  call(command: string, args: string[]): Promise<unknown>;
}): Connection["run"] {
  return (command, script, keys, args) =>
    client.call(command === "EVAL" ? "eval" : "evalsha", [script, String(keys.length), ...keys, ...args]);
}

function clientFor(url: RedisUrl, timeoutMs: number) {
  const { topology, nodes, username, password } = url;
  const never = () => null;
  const login = { username, password, protocol: 2, disableClientInfo: true, disconnectTimeout: 0 } as const;
  const once = { lazyConnect: true, enableReadyCheck: false };
  const withTls = (node: Node) => ({ ...node, tls: tlsFor(url, node.host) });
  if (topology === "cluster") {
    return new Cluster(nodes.map(withTls), {
      ...once,
      redisOptions: { ...login, enableReadyCheck: false },
      // ioredis would put addresses in place of the names, which a certificate is for.
      dnsLookup: (host, callback) => callback(null, host),
      natMap: (text) => withTls(nodeOf(text)),
      slotsRefreshTimeout: connectTimeoutFor(timeoutMs) / 2,
      clusterRetryStrategy: never,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
    });
  }
  const tls = tlsFor(url, nodes[0].host);
  const single = { ...once, ...login, tls, db: url.database, retryStrategy: never };
  if (topology === "single") return new Redis({ ...single, ...nodes[0] });
  return new Redis({
    ...single,
    tls: tls && url.tls && { ca: url.tls.ca, checkServerIdentity: tls.checkServerIdentity },
    natMap: (text) => ({ ...nodeOf(text), servername: tlsFor(url, nodeOf(text).host)?.servername }),
    name: url.master,
    sentinels: [...nodes],
    sentinelUsername: url.sentinelUsername,
    sentinelPassword: url.sentinelPassword,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelRetryStrategy: never,
    sentinelCommandTimeout: SENTINEL_TIMEOUTS * timeoutMs,
  });
}

export function connectTimeoutFor(timeoutMs: number): number {
  return Math.max(2000, 10 * timeoutMs);
}

/**
 * Sends the server's name, which a host that serves many needs. A cluster or a sentinel often names a node by its address,
 * so a certificate for a name in the URL is accepted from any node.
 */
function tlsFor({ tls, nodes }: RedisUrl, host: string): ConnectionOptions | undefined {
  const names = nodes.map((node) => node.host).filter((name) => !isIP(name));
  return (
    tls && {
      ca: tls.ca,
      servername: isIP(host) ? names[0] : host,
      checkServerIdentity(name, certificate) {
        const problems = [name, host, ...names].map((each) => checkServerIdentity(each, certificate));
        return problems.includes(undefined) ? undefined : problems[0];
      },
    }
  );
}

function nodeOf(text: string): Node {
  const colon = text.lastIndexOf(":");
  return { host: text.slice(0, colon), port: Number(text.slice(colon + 1)) };
}
