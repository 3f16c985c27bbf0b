// What a guard's tables hold, as people and reports see it.
import type { Budget } from "../limits/budget.ts";
import type { KeyState } from "../limits/listing.ts";
import type { Lockout } from "../limits/lockout.ts";
import { labelOf, type ScopedRule } from "./rule.ts";

export interface LockEntry {
  readonly scope: string;
  readonly rule: string;
  readonly key: string;
  readonly retryAfterMs: number;
  /** So many failures within `windowMs` started it. */
  readonly maxAttempts: number;
  readonly windowMs: number;
  /** Strict mode would enforce this lock; nobody is being refused by it. */
  readonly observed: boolean;
  /** An allowance lets the address past it. */
  readonly allowed?: true;
}

export interface CountEntry {
  readonly scope: string;
  readonly rule: string;
  readonly key: string;
  readonly failures: number;
  readonly maxAttempts: number;
}

export interface BucketEntry {
  readonly method: string;
  readonly key: string;
  readonly used: number;
  readonly maxRequests: number;
  readonly resetsInMs: number;
}

export interface TableEntry {
  readonly name: string;
  readonly size: number;
  readonly capacity: number;
}

export function lockEntry({ rule }: Lockout<ScopedRule>, { key, waitMs }: KeyState): LockEntry {
  const { scope, kind, maxAttempts, windowMs, isObserved: observed = false } = rule;
  return { scope, rule: kind, key: labelOf(key, rule), retryAfterMs: waitMs, maxAttempts, windowMs, observed };
}

export function countEntry({ rule }: Lockout<ScopedRule>, { key, used }: KeyState): CountEntry {
  const { scope, kind, maxAttempts } = rule;
  return { scope, rule: kind, key: labelOf(key, rule), failures: used, maxAttempts };
}

export function bucketEntry({ rule: { name, maxRequests } }: Budget, { key, used, waitMs }: KeyState): BucketEntry {
  return { method: name.replace(/^write:/, ""), key: labelOf(key), used, maxRequests, resetsInMs: waitMs };
}

export function tableEntry({ rule }: Lockout | Budget, part: string, size: number): TableEntry {
  return { name: rule.name + part, size, capacity: rule.maxKeys };
}
