// An app's own client, which we use and never close.
import { type Connection, type Opener, runnerOfIoredis } from "./connection.ts";

/** As much of an ioredis client, or of its cluster, as we use. */
interface Ioredis {
  readonly status: string;
  call(command: string, args: string[]): Promise<unknown>;
}

/** The same for node-redis: its client, cluster, sentinel or pool. */
interface NodeRedis {
  readonly isOpen: boolean;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

export type AppClient = Ioredis | NodeRedis;

export function openerOfClient(client: AppClient): Opener {
  const run = runnerOf(client);
  return () => ({ ready: Promise.resolve(), run, destroy() {} });
}

function runnerOf(client: AppClient): Connection["run"] {
  if (client instanceof Promise) throw new TypeError("connectRedis was given a promise; await the client first");
  if (typeof (client as NodeRedis | undefined)?.evalSha === "function") return runnerOfNodeRedis(client as NodeRedis);
  if (typeof (client as Ioredis | undefined)?.status === "string" && "call" in client) return runnerOfIoredis(client);
  const given = client === undefined ? "undefined: is its variable set?" : "that. Host, password and TLS go in the URL";
  throw new TypeError(`connectRedis takes a URL, an ioredis client or a node-redis client, not ${given}`);
}

function runnerOfNodeRedis(client: NodeRedis): Connection["run"] {
  if (client.isOpen === false) throw new TypeError("the node-redis client is closed; call its connect() first");
  return async (command, script, keys, args) =>
    client[command === "EVAL" ? "eval" : "evalSha"](script, { keys, arguments: args });
}
