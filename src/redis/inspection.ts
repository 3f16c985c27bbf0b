import { Budget } from "../limits/budget.ts";
import type { Key } from "../limits/key.ts";
import { type Listing, type Page, pageOf, type Standing } from "../limits/listing.ts";
import type { Lockout, Pick } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Announcements } from "./announcements.ts";
import type { Answer, Operation } from "./batch.ts";
import type { Link } from "./client.ts";
import { fieldOf, keyOf, tableKeys } from "./keys.ts";

/** How many counting keys of a table are read for a listing, so that a full one does not hold Redis up. */
const LISTED_KEYS = 1000;
const STEP = 500;

type Limit = Lockout | Budget;

/** The operator's half of the Redis store: it sees and lifts the limits of the whole fleet, or in an outage our own. */
export class FleetInspection {
  readonly #link: Link;
  readonly #announcements: Announcements;
  readonly #local: MemoryStore;
  #hadOutage = false;

  constructor(link: Link, announcements: Announcements, local: MemoryStore) {
    this.#link = link;
    this.#announcements = announcements;
    this.#local = local;
    link.onRecovery(() => {
      this.#hadOutage = true;
    });
    announcements.listen((heard) => {
      if ("limit" in heard)
        for (const limit of local.named(heard.limit)) this.#clearHere(limit, keyOf(String(heard.field)));
    });
  }

  async standing(lockout: Lockout, key: Key): Promise<Standing> {
    const [shared] = await this.#ask("look", lockout, [key]);
    const own = this.#local.standing(lockout, key);
    return shared && own.waitMs === 0 ? shared : own;
  }

  async listLocks(lockout: Lockout, page: Page): Promise<Listing> {
    const [, , locks] = tableKeys(this.#link.namespace, lockout.rule.name);
    const after = `(${await this.#serverTime()}`;
    const [total, fields] = await Promise.all([
      this.#link.command<number>(["ZCOUNT", locks, after, "+inf"]),
      this.#link.command<string[]>([
        "ZREVRANGEBYSCORE",
        locks,
        "+inf",
        after,
        "LIMIT",
        String(page.offset),
        String(page.limit),
      ]),
    ]);
    if (total === undefined || !fields) return this.#local.listLocks(lockout, page);
    const shared = await this.#ask("look", lockout, fields.map(keyOf));

    // Locks that began during an outage are ours alone. They come after the shared ones.
    const own = this.#local.listLocks(lockout, {
      offset: 0,
      limit: this.#hadOutage ? LISTED_KEYS : 0,
    }).entries;
    const known = await this.#ask(
      "look",
      lockout,
      own.map(({ key }) => key),
    );
    const unshared = own.filter((_, index) => !known[index]?.waitMs);
    const rest = unshared.slice(Math.max(0, page.offset - total)).slice(0, page.limit - fields.length);
    return { size: total, total: total + unshared.length, entries: [...shared, ...rest] };
  }

  async listNearLocks(lockout: Lockout, page: Page): Promise<Listing> {
    return (await this.#list(lockout, page, lockout.nearLock)) ?? this.#local.listNearLocks(lockout, page);
  }

  async listBuckets(budget: Budget, page: Page, test?: (key: Key) => boolean): Promise<Listing> {
    return (await this.#list(budget, page, 1, test)) ?? this.#local.listBuckets(budget, page, test);
  }

  unlock(lockout: Lockout, pick: Pick): Promise<Key[]> {
    return this.#clear(lockout, pick, ({ waitMs }) => waitMs > 0);
  }

  refill(budget: Budget, pick: Pick): Promise<Key[]> {
    return this.#clear(budget, pick, ({ ranOut }) => ranOut);
  }

  async #clear(limit: Limit, pick: Pick, wasLimited: (answer: Answer) => boolean): Promise<Key[]> {
    const keys = typeof pick === "function" ? await this.#scan(limit, ["HSCAN", "HSCAN", "ZSCAN"], pick) : [pick];
    const shared = (await this.#ask("clear", limit, keys)).filter(wasLimited).map(({ key }) => key);
    const lifted = new Map([...shared, ...this.#clearHere(limit, pick)].map((key) => [fieldOf(key), key]));
    // Whoever clears by a test announces the test; it could not be sent from here.
    if (typeof pick !== "function" && lifted.size > 0)
      await this.#announcements.say({ limit: limit.rule.name, field: fieldOf(pick) });
    return [...lifted.values()];
  }

  #clearHere(limit: Limit, pick: Pick): Key[] {
    return limit instanceof Budget ? this.#local.refill(limit, pick) : this.#local.unlock(limit, pick);
  }

  async #list(limit: Limit, page: Page, atLeast: number, test?: (key: Key) => boolean): Promise<Listing | undefined> {
    const hashes = tableKeys(this.#link.namespace, limit.rule.name).slice(0, 2);
    const [young, old] = await Promise.all(hashes.map((hash) => this.#link.command<number>(["HLEN", hash])));
    if (young === undefined || old === undefined) return undefined;
    const keys =
      young + old === 0 ? [] : await this.#scan(limit, ["HSCAN", "HSCAN"], test, test ? undefined : LISTED_KEYS);
    const found = (await this.#ask("look", limit, keys))
      .filter(({ used }) => used >= atLeast)
      .sort((a, b) => b.used - a.used);
    return pageOf(page, Math.min(young + old, limit.rule.maxKeys), found.length, (index) => found[index] as Standing);
  }

  /** Walks a table's Redis keys in steps, each with its own command, and returns the keys that pass `test`. */
  async #scan(
    limit: Limit,
    commands: string[],
    test?: (key: Key) => boolean,
    atMost = Number.POSITIVE_INFINITY,
  ): Promise<Key[]> {
    const found = new Map<string, Key>();
    const names = tableKeys(this.#link.namespace, limit.rule.name);
    for (const [index, command] of commands.entries()) {
      let cursor = "0";
      do {
        const [next = "0", pairs = []] =
          (await this.#link.command<[string, string[]]>([
            command,
            names[index] ?? "",
            cursor,
            "COUNT",
            String(STEP),
          ])) ?? [];
        for (const field of pairs.filter((_, at) => at % 2 === 0)) {
          const key = keyOf(field);
          if (test?.(key) ?? true) found.set(field, key);
        }
        cursor = next;
      } while (cursor !== "0" && found.size < atMost);
    }
    return [...found.values()];
  }

  /** In steps, so that decisions about clients are never queued behind all of it. */
  async #ask(operation: Operation, limit: Limit, keys: readonly Key[]): Promise<(Standing & Answer)[]> {
    const results: (Standing & Answer)[] = [];
    for (let from = 0; from < keys.length; from += STEP) {
      const step = keys.slice(from, from + STEP);
      const answers = await this.#link.decide(
        operation,
        step.map((key) => ({ lockout: limit, key })),
      );
      for (const [index, answer] of answers?.entries() ?? []) results.push({ key: step[index] as Key, ...answer });
    }
    return results;
  }

  async #serverTime(): Promise<number> {
    // Through a script with a key, so that in a cluster it is the clock of the node that holds our keys.
    const time = await this.#link.command<string[]>(["EVAL", 'return redis.call("TIME")', "1", this.#link.namespace]);
    return this.#link.serverTime?.() ?? Number(time?.[0] ?? 0) * 1000 + Math.floor(Number(time?.[1] ?? 0) / 1000);
  }
}
