import type { Key, KeySelector } from "./key.ts";
import { Table } from "./table.ts";

export interface KnownRule {
  /** Names the rule's state in a shared store. */
  readonly name: string;
  /** The cap on lists. */
  readonly maxKeys: number;
  /** The cap on each list. The client that logged in longest ago goes first. */
  readonly maxClients: number;
  /** How long a client stays known after its last login. */
  readonly lifeMs: number;
}

/** One client's place on one list, whether or not it is there. */
export interface KnownAs {
  readonly known: KnownClients;
  readonly list: Key;
  readonly client: string;
}

/** The clients that have logged in lately: a list for each account, or one for a gateway's secret. */
export class KnownClients {
  readonly rule: KnownRule;
  /** A row's note says when each client is forgotten, soonest first, and its time is the last of those. */
  readonly #lists: Table<Map<string, number>>;

  constructor(rule: KnownRule) {
    this.rule = rule;
    this.#lists = new Table(rule.maxKeys);
  }

  has(list: Key, client: string, now: number): boolean {
    return (this.#lists.noteAt(this.#lists.find(list))?.get(client) ?? now) > now;
  }

  add(list: Key, client: string, now: number, lifeMs = this.rule.lifeMs): void {
    const lists = this.#lists;
    const row = lists.touch(list, now);
    const clients = lists.noteAt(row) ?? new Map<string, number>();
    clients.delete(client);
    if (clients.size >= this.rule.maxClients) clients.delete(clients.keys().next().value ?? "");
    lists.setNote(row, clients.set(client, now + lifeMs));
    lists.setTime(row, Math.max(lists.timeAt(row), now + lifeMs));
  }

  /** Forgets whole lists. That frees nobody, so no keys are returned. */
  clear(selector: KeySelector): Key[] {
    for (const row of this.#lists.rowsOf(selector)) this.#lists.remove(row);
    return [];
  }

  /** Drops what has expired, and says whether anything is left. */
  prune(now: number): boolean {
    this.#lists.removeWhere((row) => this.#lists.timeAt(row) <= now);
    return this.#lists.size > 0;
  }
}
