import type { Budget } from "../limits/budget.ts";
import type { Key } from "../limits/key.ts";
import type { Lockout } from "../limits/lockout.ts";
import { fieldOf, keyOf, tableKeys, tagOf } from "./keys.ts";

/** How long a slot outlives a gateway that died holding it. A live one renews its slots. */
export const LEASE_MS = 3000;

export type Operation = "check" | "takeSlot" | "renew" | "right" | "wrong" | "free" | "spend" | "clear";

export interface BatchClaim {
  readonly lockout: Lockout | Budget;
  readonly key: Key;
  readonly subject?: Key | undefined;
  readonly enforced?: boolean;
  readonly cost?: number;
}

export interface Answer {
  readonly waitMs: number;
  readonly used: number;
  /** `takeSlot`: no slot is free. `wrong`: this started the lock. `spend`: the budget had nothing left. */
  readonly hitLimit: boolean;
}

interface TablePart {
  readonly limit: Lockout | Budget;
  readonly number: number;
  readonly rows: Map<string, number>;
}

/** The decisions that go to Redis together, in the form that `decide.lua` reads. */
export class Batch {
  readonly #namespace: string;
  readonly #tables = new Map<string, TablePart>();
  readonly #operations: (string | number | boolean)[] = [];
  readonly #waiting: { readonly claims: number; resolve(answers: Answer[] | undefined): void }[] = [];
  #claims = 0;

  constructor(namespace: string) {
    this.#namespace = namespace;
  }

  get claims(): number {
    return this.#claims;
  }

  add(operation: Operation, claims: readonly BatchClaim[], lease: string | false): Promise<Answer[] | undefined> {
    this.#operations.push(operation, lease, claims.length);
    for (const { lockout, key, subject, enforced = false, cost } of claims) {
      const { number, rows } = this.#tableOf(lockout);
      const field = fieldOf(key);
      const row = rows.get(field) ?? rows.set(field, rows.size + 1).size;
      this.#operations.push(number, row, cost ?? tagOf(subject), enforced);
    }
    this.#claims += claims.length;
    return new Promise((resolve) => this.#waiting.push({ claims: claims.length, resolve }));
  }

  /** The arguments of `EVALSHA`. */
  arguments(script: string, now: number | undefined): string[] {
    const keys: string[] = [];
    const rules: unknown[] = [];
    for (const { limit, rows } of this.#tables.values()) {
      const { rule } = limit;
      const max = "maxRequests" in rule ? rule.maxRequests : rule.maxAttempts;
      const numbers: unknown[] = [
        [...rows.keys()],
        max,
        rule.windowMs,
        rule.maxKeys,
        String(Math.max(rule.windowMs, LEASE_MS)),
      ];
      if ("lockoutMs" in rule) numbers.push(rule.lockoutMs, rule.countsSubjectOnce, rule.clearsOnSuccess);
      rules.push(numbers);
      keys.push(...tableKeys(this.#namespace, rule.name));
    }
    return [script, String(keys.length), ...keys, JSON.stringify([now ?? false, LEASE_MS, rules, this.#operations])];
  }

  /** Hands out the script's answers, or nothing to everyone if there are none. */
  settle(reply: unknown): void {
    const [numbers, evicted = []] = (reply ?? []) as [number[]?, string[]?];
    for (let at = 0; at < evicted.length; at += 2) this.#reportEviction(evicted[at], evicted[at + 1]);
    let at = 0;
    for (const { claims, resolve } of this.#waiting) {
      const answers: Answer[] = [];
      for (; numbers && answers.length < claims; at += 3)
        answers.push({ waitMs: numbers[at] ?? 0, used: numbers[at + 1] ?? 0, hitLimit: numbers[at + 2] === 1 });
      resolve(numbers && answers);
    }
  }

  #reportEviction(locksKey: string | undefined, field = ""): void {
    for (const [name, { limit }] of this.#tables) {
      if (tableKeys(this.#namespace, name)[2] === locksKey && "reportRelease" in limit)
        limit.reportRelease(keyOf(field), "evicted");
    }
  }

  #tableOf(limit: Lockout | Budget): TablePart {
    let table = this.#tables.get(limit.rule.name);
    if (!table) {
      table = { limit, number: this.#tables.size + 1, rows: new Map() };
      this.#tables.set(limit.rule.name, table);
    }
    return table;
  }
}
