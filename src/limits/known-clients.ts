import type { Key, KeySelector } from "./key.ts";
import { Table } from "./table.ts";

export interface KnownRule {
  /** Names the rule's state in a shared store. */
  readonly name: string;
  /** The cap on lists. */
  readonly maxKeys: number;
  /** The caps on one list, and on each group in it. A newcomer displaces only the oldest of its own group. */
  readonly maxPerList: number;
  readonly maxPerGroup: number;
  /** How long a client stays known after its last login. */
  readonly lifeMs: number;
}

/** One client's place on one list, whether or not it is there. */
export interface KnownAs {
  readonly known: KnownClients;
  readonly list: Key;
  /** What the client logged in to. All groups of a list have one length. */
  readonly group: string;
  readonly member: string;
}

/** No list with several groups is longer than this, and a longer one need not be searched to its end. */
const SEARCHED = 256;

/** The clients that have logged in lately: a list for each account, or one for a gateway's secret. */
export class KnownClients {
  readonly rule: KnownRule;
  /** A row's note says when each client is forgotten, soonest first, and its time is the last of those. */
  readonly #lists: Table<Map<string, number>>;
  readonly #listeners: ((list: Key, member: string, lifeMs: number) => void)[] = [];

  constructor(rule: KnownRule) {
    this.rule = rule;
    this.#lists = new Table(rule.maxKeys);
  }

  /** The listener is told of each client that is added, and with a life of 0 of each that is deleted or displaced. */
  listen(listener: (list: Key, member: string, lifeMs: number) => void): void {
    this.#listeners.push(listener);
  }

  /** How much longer the client is known, or 0. */
  lifeLeftMs({ list, group, member }: KnownAs, now: number): number {
    return Math.max(0, (this.#lists.noteAt(this.#lists.find(list))?.get(group + member) ?? now) - now);
  }

  add({ list, group, member }: KnownAs, now: number, lifeMs = this.rule.lifeMs): void {
    const lists = this.#lists;
    const row = lists.touch(list, now);
    const clients = lists.noteAt(row) ?? new Map<string, number>();
    const isNew = !clients.delete(group + member);
    lists.setNote(row, clients.set(group + member, now + lifeMs));
    lists.setTime(row, Math.max(lists.timeAt(row), now + lifeMs));
    if (isNew && clients.size > this.rule.maxPerGroup) this.#makeRoom(list, clients, group, now);
    for (const listener of this.#listeners) listener(list, group + member, lifeMs);
  }

  delete({ list, group, member }: KnownAs): void {
    if (!this.#lists.noteAt(this.#lists.find(list))?.delete(group + member)) return;
    for (const listener of this.#listeners) listener(list, group + member, 0);
  }

  membersOf(list: Key, now: number): string[] {
    const clients = [...(this.#lists.noteAt(this.#lists.find(list)) ?? [])];
    return clients.filter(([, forgottenAt]) => forgottenAt > now).map(([member]) => member);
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

  #makeRoom(list: Key, clients: Map<string, number>, group: string, now: number): void {
    const ours: string[] = [];
    for (const [client, forgottenAt] of clients) {
      if (forgottenAt <= now) clients.delete(client);
      else if (client.startsWith(group) && ours.push(client) > SEARCHED) break;
    }
    if (ours.length > this.rule.maxPerGroup || clients.size > this.rule.maxPerList)
      this.delete({ known: this, list, group: "", member: ours[0] ?? "" });
  }
}
