// The lists of known clients, as known.lua keeps them.
import type { Key } from "../limits/key.ts";
import type { KnownAs, KnownSet } from "../limits/known-set.ts";
import type { RedisClient } from "./client.ts";
import { KNOWN } from "./scripts/index.ts";

/** How much longer the fleet knows a client: 0 if it does not, or if Redis did not answer. */
export async function recall(client: RedisClient, { known, list, group, member }: KnownAs): Promise<number> {
  return Number((await client.run(KNOWN, keysOf(client, known, list), "recall", group, member.toWellFormed())) ?? 0);
}

/** Resolves to whether the client is new, as far as Redis can say. */
export async function remember(client: RedisClient, { known, list, group, member }: KnownAs): Promise<boolean> {
  const { lifeMs, maxPerGroup, maxPerList } = known.rule;
  const keys = keysOf(client, known, list);
  const args = [group, member.toWellFormed(), lifeMs, maxPerGroup, maxPerList];
  return Number((await client.run(KNOWN, keys, "remember", ...args)) ?? 0) === 0;
}

/** Resolves to whether Redis answered. */
export async function forget(client: RedisClient, known: KnownSet, list: Key): Promise<boolean> {
  return (await client.run(KNOWN, keysOf(client, known, list), "forget", "", "")) !== undefined;
}

/** A list is named by a digest or by a word of ours, never by a client's text. A second key is its name in 0.2.0. */
function keysOf({ namespace }: RedisClient, known: KnownSet, list: Key): string[] {
  const name = `${known.rule.name}:${list.text}`;
  return [name, ...(name.startsWith("warden:") ? [name.slice("warden:".length)] : [])].map((each) => namespace + each);
}
