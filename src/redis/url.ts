import { readFileSync } from "node:fs";
import querystring from "node:querystring";
import { numberProblem } from "../guard/policy.ts";

export interface Node {
  readonly host: string;
  readonly port: number;
}

/** What can be given as an option or in the URL. */
export interface RedisSettings {
  /** Starts every key, and so keeps fleets apart. Default: `gatewarden`. */
  readonly prefix?: string | undefined;
  /** A Redis that is silent for this long counts as down. Default: 76, so that every decision is made within 100 ms. */
  readonly timeoutMs?: number | undefined;
}

/** A Redis URL, taken apart. */
export interface RedisUrl extends RedisSettings {
  readonly topology: "single" | "sentinel" | "cluster";
  readonly nodes: readonly [Node, ...Node[]];
  readonly tls: { readonly ca: Buffer | undefined } | undefined;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly sentinelUsername: string | undefined;
  readonly sentinelPassword: string | undefined;
  /** The name that the sentinels know the master by. */
  readonly master: string;
  readonly database: number;
}

const URL_FORM = /^(?:redis|valkey)(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^/?]*)@)?([^/?@]+)(\/[^?]*)?(?:\?(.*))?$/;
const NODE = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;
const PARAMETERS = ["prefix", "timeoutMs", "ca", "sentinelUsername", "sentinelPassword"];
const LONGEST_TIMEOUT_MS = 10_000;

/** No error quotes the URL, which may hold a password. */
export function parseRedisUrl(url: string): RedisUrl {
  const [, secure, topology = "single", login = "", hosts, path = "", search] = URL_FORM.exec(url.trim()) ?? [];
  if (hosts === undefined)
    throw invalid("must look like redis://host:port, redis+sentinel://host,host/master or redis+cluster://host,host");
  const nodes = hosts.split(",").map((text) => {
    const [, bracketed, name, port = topology === "sentinel" ? "26379" : "6379"] = NODE.exec(text) ?? [];
    const host = bracketed ?? name;
    if (host === undefined || Number(port) > 65_535)
      throw invalid("has a bad host or port; percent-encode a password's special characters");
    return { host, port: Number(port) };
  });
  if (topology === "single" && nodes.length > 1)
    throw invalid("lists several hosts, so it needs redis+sentinel:// or redis+cluster://");

  const parts = path.split("/").filter(Boolean);
  const master = topology === "sentinel" ? parts.shift() : "";
  if (master === undefined) throw invalid("needs the master's name after the sentinels");
  const database = Number(parts.join("/"));
  if (!Number.isInteger(database) || database < 0 || (topology === "cluster" && database > 0))
    throw invalid("has a bad database number");

  // A password may hold a plus, which would be read as a space.
  const query = new URLSearchParams(search?.replaceAll("+", "%2B"));
  if ([...query.keys()].some((name) => !PARAMETERS.includes(name)))
    throw invalid(`takes only the parameters ${PARAMETERS.join(", ")}`);
  const timeout = query.get("timeoutMs");
  const settings = {
    prefix: query.get("prefix") ?? undefined,
    timeoutMs: timeout === null ? undefined : Number(timeout),
  };
  checkSettings(settings);
  const caFile = query.get("ca");
  if (topology !== "sentinel" && (query.has("sentinelUsername") || query.has("sentinelPassword")))
    throw invalid("has a sentinel's login, so it must start with redis+sentinel");
  if (caFile && !secure) throw invalid("names a ca, so it must start with rediss");

  const [username, ...password] = login.split(":");
  return {
    topology: topology as RedisUrl["topology"],
    nodes: nodes as [Node],
    tls: secure ? { ca: caFile ? readFileSync(caFile) : undefined } : undefined,
    username: querystring.unescape(username ?? "") || undefined,
    password: querystring.unescape(password.join(":")) || undefined,
    sentinelUsername: query.get("sentinelUsername") ?? undefined,
    sentinelPassword: query.get("sentinelPassword") ?? undefined,
    master,
    database,
    ...settings,
  };
}

export function checkSettings({ prefix, timeoutMs }: RedisSettings): void {
  if (prefix !== undefined && !(typeof prefix === "string" && /^[\w.:-]{1,64}$/.test(prefix)))
    throw new TypeError("the Redis prefix must be 1 to 64 letters, digits and . : _ -");
  const problem = timeoutMs === undefined ? undefined : numberProblem(timeoutMs, LONGEST_TIMEOUT_MS);
  if (problem) throw new RangeError(`the Redis timeoutMs ${problem}`);
}

function invalid(why: string): Error {
  return new Error(`the Redis URL ${why}`);
}
