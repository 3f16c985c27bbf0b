import { Selection } from "../guard/selection.ts";
import { Budget } from "../limits/budget.ts";
import type { Inspection } from "../limits/inspection.ts";
import type { Key, KeySelector, KeySet } from "../limits/key.ts";
import { KnownClients } from "../limits/known-clients.ts";
import { type KeyState, type Listing, type Paging, pageOf } from "../limits/listing.ts";
import type { Lockout } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Limit } from "../limits/store.ts";
import type { Announcements } from "./announcements.ts";
import type { Answer, Operation } from "./batch.ts";
import type { RedisClient } from "./client.ts";
import { fieldOf, keyOf, tableKeys } from "./keys.ts";
import { forget } from "./known.ts";

/** How many counting keys of a table are read for a listing, so that a full one does not hold Redis up. */
const LISTED_KEYS = 1000;
const STEP = 500;

type Counted = Lockout | Budget;

/** Lists and clears the limits of the whole fleet, or during an outage those of this process. */
export class RedisInspection implements Inspection {
  readonly #client: RedisClient;
  readonly #announcements: Announcements;
  readonly #memory: MemoryStore["inspection"];
  #hadOutage = false;

  constructor(client: RedisClient, announcements: Announcements, memory: MemoryStore) {
    this.#client = client;
    this.#announcements = announcements;
    this.#memory = memory.inspection;
    client.onRecovery(() => {
      this.#hadOutage = true;
    });
    announcements.listen(({ limit: name, field, criteria }) => {
      const selector = field === undefined ? new Selection(criteria) : keyOf(field);
      for (const limit of memory.named(name)) this.#memory.clear(limit, selector);
    });
  }

  async stateOf(lockout: Lockout, key: Key): Promise<KeyState> {
    const [shared] = await this.#ask("check", lockout, [key]);
    const own = this.#memory.stateOf(lockout, key);
    return shared && own.waitMs === 0 ? shared : own;
  }

  async listLocks(lockout: Lockout, page: Paging): Promise<Listing> {
    const [, , locks] = tableKeys(this.#client.namespace, lockout.rule.name);
    const after = `(${await this.#serverTime()}`;
    const [total, fields] = await Promise.all([
      this.#client.command<number>(["ZCOUNT", locks, after, "+inf"]),
      this.#client.command<string[]>([
        "ZREVRANGEBYSCORE",
        locks,
        "+inf",
        after,
        "LIMIT",
        String(page.offset),
        String(page.limit),
      ]),
    ]);
    if (total === undefined || !fields) return this.#memory.listLocks(lockout, page);
    const shared = await this.#ask("check", lockout, fields.map(keyOf));

    // Locks that began during an outage are ours alone. They come after the shared ones.
    const own = this.#memory.listLocks(lockout, {
      offset: 0,
      limit: this.#hadOutage ? LISTED_KEYS : 0,
    }).entries;
    const known = await this.#ask(
      "check",
      lockout,
      own.map(({ key }) => key),
    );
    const unshared = own.filter((_, index) => !known[index]?.waitMs);
    const rest = unshared.slice(Math.max(0, page.offset - total)).slice(0, page.limit - fields.length);
    return { size: total, total: total + unshared.length, entries: [...shared, ...rest] };
  }

  async listNearLocks(lockout: Lockout, page: Paging): Promise<Listing> {
    return (await this.#list(lockout, page, lockout.nearLock)) ?? this.#memory.listNearLocks(lockout, page);
  }

  async listBuckets(budget: Budget, page: Paging, test?: KeySet): Promise<Listing> {
    return (await this.#list(budget, page, 1, test)) ?? this.#memory.listBuckets(budget, page, test);
  }

  async clear(limit: Limit, selector: KeySelector): Promise<Key[]> {
    const shared = await this.#clearShared(limit, selector);
    const lifted = new Map([...shared, ...this.#memory.clear(limit, selector)].map((key) => [fieldOf(key), key]));
    const what = "has" in selector ? { criteria: (selector as Selection).criteria } : { field: fieldOf(selector) };
    await this.#announcements.send({ limit: limit.rule.name, ...what });
    return [...lifted.values()];
  }

  async #clearShared(limit: Limit, selector: KeySelector): Promise<Key[]> {
    if (limit instanceof KnownClients) return forget(this.#client, limit, selector as Key).then(() => []);
    const wasLimited = ({ hitLimit, waitMs }: Answer) => (limit instanceof Budget ? hitLimit : waitMs > 0);
    const keys = "has" in selector ? await this.#scan(limit, ["HSCAN", "HSCAN", "ZSCAN"], selector) : [selector];
    return (await this.#ask("clear", limit, keys)).filter(wasLimited).map(({ key }) => key);
  }

  async #list(limit: Counted, page: Paging, atLeast: number, test?: KeySet): Promise<Listing | undefined> {
    const hashes = tableKeys(this.#client.namespace, limit.rule.name).slice(0, 2);
    const [young, old] = await Promise.all(hashes.map((hash) => this.#client.command<number>(["HLEN", hash])));
    if (young === undefined || old === undefined) return undefined;
    const keys =
      young + old === 0 ? [] : await this.#scan(limit, ["HSCAN", "HSCAN"], test, test ? undefined : LISTED_KEYS);
    const found = (await this.#ask("check", limit, keys))
      .filter(({ used }) => used >= atLeast)
      .sort((a, b) => b.used - a.used);
    return pageOf(page, Math.min(young + old, limit.rule.maxKeys), found.length, (index) => found[index] as KeyState);
  }

  /** Walks a table's Redis keys in steps, each with its own command, and returns the keys that pass `test`. */
  async #scan(limit: Counted, commands: string[], test?: KeySet, atMost = Number.POSITIVE_INFINITY): Promise<Key[]> {
    const found = new Map<string, Key>();
    const names = tableKeys(this.#client.namespace, limit.rule.name);
    for (const [index, command] of commands.entries()) {
      let cursor = "0";
      do {
        const [next = "0", pairs = []] =
          (await this.#client.command<[string, string[]]>([
            command,
            names[index] ?? "",
            cursor,
            "COUNT",
            String(STEP),
          ])) ?? [];
        for (const field of pairs.filter((_, at) => at % 2 === 0)) {
          const key = keyOf(field);
          if (test?.has(key) ?? true) found.set(field, key);
        }
        cursor = next;
      } while (cursor !== "0" && found.size < atMost);
    }
    return [...found.values()];
  }

  /** Runs one operation on many keys, a few hundred at a time, so that logins do not wait behind the whole of it. */
  async #ask(operation: Operation, limit: Counted, keys: readonly Key[]): Promise<(KeyState & Answer)[]> {
    const results: (KeyState & Answer)[] = [];
    for (let from = 0; from < keys.length; from += STEP) {
      const step = keys.slice(from, from + STEP);
      const answers = await this.#client.decide(
        operation,
        step.map((key) => ({ lockout: limit, key })),
      );
      for (const [index, answer] of answers?.entries() ?? []) results.push({ key: step[index] as Key, ...answer });
    }
    return results;
  }

  async #serverTime(): Promise<number> {
    // Through a script with a key, so that in a cluster it is the clock of the node that holds our keys.
    const time = await this.#client.command<string[]>([
      "EVAL",
      'return redis.call("TIME")',
      "1",
      this.#client.namespace,
    ]);
    return this.#client.serverTime?.() ?? Number(time?.[0] ?? 0) * 1000 + Math.floor(Number(time?.[1] ?? 0) / 1000);
  }
}
