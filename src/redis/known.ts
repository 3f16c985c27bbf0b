// The lists of known clients. Each is a sorted set of its own, by the time at which a client is forgotten.
import type { Key } from "../limits/key.ts";
import type { KnownAs, KnownClients } from "../limits/known-clients.ts";
import type { RedisClient } from "./client.ts";

const NOW = `local time = redis.call("TIME")
local now = tonumber(ARGV[1]) or time[1] * 1000 + math.floor(time[2] / 1000)
`;
const RECALL = `${NOW}return math.max(0, (redis.call("ZSCORE", KEYS[1], ARGV[2]) or 0) - now)`;
const REMEMBER = `${NOW}redis.call("ZADD", KEYS[1], now + ARGV[3], ARGV[2])
redis.call("ZREMRANGEBYRANK", KEYS[1], 0, -1 - ARGV[4])
return redis.call("PEXPIRE", KEYS[1], ARGV[3])`;

/** How much longer the fleet knows a client: 0 if it does not, or if Redis did not answer. */
export async function recall(client: RedisClient, knownAs: KnownAs): Promise<number> {
  return (await run(client, RECALL, knownAs)) ?? 0;
}

export function remember(client: RedisClient, knownAs: KnownAs): Promise<unknown> {
  const { lifeMs, maxClients } = knownAs.known.rule;
  return run(client, REMEMBER, knownAs, lifeMs, maxClients);
}

export function forget(client: RedisClient, known: KnownClients, list: Key): Promise<unknown> {
  return client.command(["UNLINK", keyOfList(client, known, list)]);
}

function run(client: RedisClient, script: string, knownAs: KnownAs, ...more: number[]): Promise<number | undefined> {
  const key = keyOfList(client, knownAs.known, knownAs.list);
  const args = [client.serverTime?.() ?? "", knownAs.client.toWellFormed(), ...more].map(String);
  return client.command<number>(["EVAL", script, "1", key, ...args]);
}

/** A list is named by a digest or by a word of ours, never by a client's text. */
function keyOfList({ namespace }: RedisClient, known: KnownClients, list: Key): string {
  return `${namespace}${known.rule.name}:${list.text}`;
}
