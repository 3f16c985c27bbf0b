// Work on many keys goes in steps, so that logins do not wait behind the whole of it. `undefined` means that Redis failed.
import type { Key, KeySet } from "../limits/key.ts";
import type { KeyState } from "../limits/listing.ts";
import type { Counted, Operation } from "./batch.ts";
import type { RedisClient } from "./client.ts";
import { keyOf } from "./keys.ts";

export const STEP = 500;
export const COUNTS = ["young", "old"];
export const COUNTS_AND_LOCKS = [...COUNTS, "locks"];

/** The keys in some parts of a limit. */
export async function scan(
  client: RedisClient,
  limit: Counted,
  parts: readonly string[],
  only?: KeySet,
  atMost = Number.POSITIVE_INFINITY,
): Promise<Key[] | undefined> {
  const found = new Map<string, Key>();
  for (const part of parts) {
    let cursor = "0";
    do {
      const step = await client.list<[string, string[]]>(limit, "scan", part, cursor, STEP);
      if (!step) return undefined;
      for (const field of step[1].map(String)) {
        const key = keyOf(field);
        if (only?.has(key) ?? true) found.set(field, key);
      }
      cursor = String(step[0]);
    } while (cursor !== "0" && found.size < atMost);
  }
  return [...found.values()];
}

export async function askEach(
  client: RedisClient,
  operation: Operation,
  limit: Counted,
  keys: readonly Key[],
  argument?: unknown,
): Promise<KeyState[] | undefined> {
  const states: KeyState[] = [];
  for (let from = 0; from < keys.length; from += STEP) {
    const claims = keys.slice(from, from + STEP).map((key) => ({ lockout: limit, key }));
    const answers = await client.decide(operation, claims, argument);
    if (!answers) return undefined;
    states.push(...claims.map(({ key }, index) => ({ key, used: 0, waitMs: 0, ...answers[index] })));
  }
  return states;
}
