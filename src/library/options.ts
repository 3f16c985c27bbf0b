import type { Clock } from "../common/clock.ts";
import {
  ACCOUNT_LIMIT,
  type AuthRateLimit,
  DEFAULT_RATE_LIMIT,
  LARGEST_RATE_LIMIT,
  MAX_KEYS,
  numberProblem,
  WEBHOOK_LIMIT,
} from "../guard/policy.ts";
import type { BudgetNumbers } from "../limits/budget.ts";
import type { LockoutNumbers } from "../limits/lockout.ts";
import type { SharedState } from "../limits/shared-state.ts";
import { LARGEST_CAPACITY } from "../limits/table.ts";
import type { LibrarySettings } from "./rules.ts";

export interface TableOptions {
  /** The cap on each table. Default: 100,000. */
  readonly maxKeys?: number;
  /** For tests. */
  readonly clock?: Clock;
}

export interface AuthLimiterOptions extends Partial<AuthRateLimit>, TableOptions {
  /** When an account is locked for the clients that it does not know. Default: 100 failures in an hour, for an hour. */
  readonly accountLimit?: Partial<LockoutNumbers>;
}

export const LARGEST_COUNT = 2 ** 31 - 1;
export const LOCKOUT_NUMBERS = ["maxAttempts", "windowMs", "lockoutMs"] as const;
export const AUTH_LIMITER_OPTIONS = [...LOCKOUT_NUMBERS, "exemptLoopback", "accountLimit", "maxKeys", "clock"];

/** Throws unless every option is one of `known`. A misspelt limit would otherwise be no limit. */
export function rejectUnknownOptions(options: object, known: readonly string[], hint = ""): void {
  if (typeof options !== "object" || options === null)
    throw new TypeError(`the options must be an object, with ${known.join(", ")}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`unknown option "${unknown}"; the options are ${known.join(", ")}${hint}`);
}

export function checkNumber(name: string, value: unknown, largest = Number.MAX_SAFE_INTEGER): number {
  const problem = numberProblem(value, largest);
  if (problem)
    throw new RangeError(`${name} ${problem}, not ${typeof value === "string" ? `"${value}"` : String(value)}`);
  return value as number;
}

export function maxKeysFrom({ maxKeys = MAX_KEYS }: TableOptions): number {
  return checkNumber("maxKeys", maxKeys, LARGEST_CAPACITY);
}

export function settingsFrom(options: AuthLimiterOptions, namedOrigins: readonly string[] = []): LibrarySettings {
  // Unlike a gateway, a server that we know nothing about may have a proxy on loopback that makes everyone look local.
  const { exemptLoopback = false, accountLimit = {}, clock } = options;
  if (typeof exemptLoopback !== "boolean") throw new TypeError("exemptLoopback must be true or false");
  if (clock !== undefined && (typeof clock?.now !== "function" || typeof clock.after !== "function"))
    throw new TypeError("clock must have the methods now and after");
  rejectUnknownOptions(accountLimit, LOCKOUT_NUMBERS);
  return {
    rateLimit: { ...lockoutNumbersFrom(options, DEFAULT_RATE_LIMIT), exemptLoopback },
    webhookLimit: lockoutNumbersFrom(options, WEBHOOK_LIMIT),
    accountLimit: lockoutNumbersFrom(accountLimit, ACCOUNT_LIMIT, "accountLimit."),
    maxKeys: maxKeysFrom(options),
    namedOrigins: new Set(namedOrigins),
  };
}

function lockoutNumbersFrom(given: Partial<LockoutNumbers>, defaults: LockoutNumbers, path = ""): LockoutNumbers {
  const number = (name: keyof LockoutNumbers) =>
    checkNumber(path + name, given[name] === undefined ? defaults[name] : given[name], LARGEST_RATE_LIMIT[name]);
  return { maxAttempts: number("maxAttempts"), windowMs: number("windowMs"), lockoutMs: number("lockoutMs") };
}

export function budgetNumbersFrom({ maxRequests, windowMs }: BudgetNumbers): BudgetNumbers {
  return {
    maxRequests: checkNumber("maxRequests", maxRequests, LARGEST_COUNT),
    windowMs: checkNumber("windowMs", windowMs),
  };
}

/** A cost may come from a request, and one below zero or that is no number would be no limit. */
export function checkCost(cost: unknown): number {
  if (typeof cost === "number" && Number.isInteger(cost) && cost >= 0) return Math.min(cost, LARGEST_COUNT + 1);
  throw new RangeError(`a cost must be a whole number from 0 up, not ${typeof cost === "number" ? cost : typeof cost}`);
}

/** For an option that may be left out. */
export function checkFunction(name: string, value: unknown): void {
  if (value !== undefined && typeof value !== "function") throw new TypeError(`${name} must be a function`);
}

export function checkText(value: unknown, what = "the key"): string {
  if (typeof value === "string") return value;
  throw new TypeError(`${what} must be a string, not ${value === null ? "null" : typeof value}`);
}

/** The name by which other processes know a warden, a check or a limiter. */
export function checkName(name: unknown): string {
  if (typeof name === "string" && name !== "") return name;
  throw new TypeError("name must be given as text, so that other processes can share this limiter");
}

export function checkRedis<Redis extends SharedState>(redis: Redis): Redis {
  if (typeof redis?.storeFor === "function") return redis;
  throw new TypeError(
    `redis must be what connectRedis resolved to${redis instanceof Promise ? "; await it first" : ""}`,
  );
}
