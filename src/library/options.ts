import type { Clock } from "../common/clock.ts";
import {
  type AuthRateLimit,
  DEFAULT_RATE_LIMIT,
  LARGEST_RATE_LIMIT,
  MAX_KEYS,
  numberProblem,
} from "../guard/policy.ts";
import { LARGEST_CAPACITY } from "../limits/table.ts";

export interface TableOptions {
  /** The cap on each table. Default: 100,000. */
  readonly maxKeys?: number;
  /** For tests. */
  readonly clock?: Clock;
}

/** Throws unless every option is one of `known`. A misspelt limit would otherwise be no limit. */
export function rejectUnknownOptions(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`unknown option "${unknown}"; the options are ${known.join(", ")}`);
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

export const RATE_LIMIT_OPTIONS = Object.keys(DEFAULT_RATE_LIMIT);

export function rateLimitFrom(options: Partial<AuthRateLimit>): AuthRateLimit {
  // Unlike a gateway, a server that we know nothing about may have a proxy on loopback that makes everyone look local.
  const { exemptLoopback = false } = options;
  if (typeof exemptLoopback !== "boolean") throw new TypeError("exemptLoopback must be true or false");
  const number = (name: keyof typeof LARGEST_RATE_LIMIT) =>
    checkNumber(name, options[name] === undefined ? DEFAULT_RATE_LIMIT[name] : options[name], LARGEST_RATE_LIMIT[name]);
  return {
    maxAttempts: number("maxAttempts"),
    windowMs: number("windowMs"),
    lockoutMs: number("lockoutMs"),
    exemptLoopback,
  };
}

export function checkText(value: unknown, what = "the key"): string {
  if (typeof value === "string") return value;
  throw new TypeError(`${what} must be a string, not ${value === null ? "null" : typeof value}`);
}

/** The name under which a warden's or a limiter's counts are kept in Redis. */
export function checkName(name: unknown): string {
  if (typeof name === "string" && name !== "") return name;
  throw new TypeError("name must be given as text, so that other processes can share this limiter");
}
