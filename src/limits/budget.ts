import { type Spending, spending } from "./decision.ts";
import type { Key, KeySelector, KeySet } from "./key.ts";
import { type KeyState, type Listing, type Paging, pageOf } from "./listing.ts";
import { NO_ROW, type Row, Table } from "./table.ts";

export interface BudgetNumbers {
  readonly maxRequests: number;
  /** A key's window opens with its first request. */
  readonly windowMs: number;
}

export interface BudgetRule extends BudgetNumbers {
  /** Names the rule's state in a shared store. */
  readonly name: string;
  readonly maxKeys: number;
}

/** So many requests for each key in a fixed window. Refused requests do not count. */
export class Budget {
  readonly rule: BudgetRule;
  /** A row's time is the end of its window, and its value what has been spent. */
  readonly #buckets: Table;

  constructor(rule: BudgetRule) {
    this.rule = rule;
    this.#buckets = new Table(rule.maxKeys);
  }

  spend(key: Key, now: number, cost = 1): Spending {
    const buckets = this.#buckets;
    const row = buckets.touch(key, now);
    if (buckets.timeAt(row) <= now) this.#set(row, now + this.rule.windowMs, 0);
    const remaining = this.rule.maxRequests - buckets.valueAt(row);
    if (cost > remaining) return spending(false, Math.max(0, remaining), this.#waitAt(row, now));
    buckets.setValue(row, buckets.valueAt(row) + cost);
    return spending(true, remaining - cost, this.#waitAt(row, now));
  }

  /** How long the key must wait before it can spend again, or 0. */
  waitMs(key: Key, now: number): number {
    const row = this.#buckets.find(key);
    return row === NO_ROW || this.#buckets.valueAt(row) < this.rule.maxRequests ? 0 : this.#waitAt(row, now);
  }

  stateOf(key: Key, now: number): KeyState {
    const row = this.#buckets.find(key);
    const waitMs = row === NO_ROW ? 0 : this.#waitAt(row, now);
    return { key, used: waitMs > 0 ? this.#buckets.valueAt(row) : 0, waitMs };
  }

  /** Copies a bucket's state from Redis. */
  adopt(key: Key, now: number, used: number, closesInMs: number): void {
    this.#set(this.#buckets.touch(key, now), now + closesInMs, used);
  }

  /** Resets buckets, and returns the keys that had spent everything. */
  clear(selector: KeySelector, now: number): Key[] {
    const buckets = this.#buckets;
    const found = buckets.rowsOf(selector);
    const exhausted = found.map((row) => buckets.keyAt(row)).filter((key) => this.waitMs(key, now) > 0);
    for (const row of found) buckets.remove(row);
    return exhausted;
  }

  list(page: Paging, now: number, only?: KeySet): Listing {
    const buckets = this.#buckets;
    const rows = buckets.rowsWhere((row) => buckets.timeAt(row) > now && (only?.has(buckets.keyAt(row)) ?? true));
    return pageOf(page, buckets.size, rows.length, (index) => {
      const row = rows[index] ?? NO_ROW;
      return { key: buckets.keyAt(row), used: buckets.valueAt(row), waitMs: this.#waitAt(row, now) };
    });
  }

  /** Drops what has expired, and says whether anything is left. */
  prune(now: number): boolean {
    this.#buckets.removeWhere((row) => this.#buckets.timeAt(row) <= now);
    return this.#buckets.size > 0;
  }

  #set(row: Row, windowEnd: number, used: number): void {
    this.#buckets.setTime(row, windowEnd);
    this.#buckets.setValue(row, used);
  }

  #waitAt(row: Row, now: number): number {
    return Math.max(0, Math.ceil(this.#buckets.timeAt(row) - now));
  }
}
