// The numbers of the six limits and of strict mode. Only `DEFAULT_RATE_LIMIT` can be changed by an operator.
import type { BudgetNumbers } from "../limits/budget.ts";
import type { LockoutNumbers } from "../limits/lockout.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
export const DAY_MS = 24 * HOUR;

export interface AuthRateLimit extends LockoutNumbers {
  readonly exemptLoopback: boolean;
}

export const DEFAULT_RATE_LIMIT: AuthRateLimit = {
  maxAttempts: 10,
  windowMs: MINUTE,
  lockoutMs: 5 * MINUTE,
  exemptLoopback: true,
};
export const LARGEST_RATE_LIMIT: LockoutNumbers = {
  maxAttempts: 10_000,
  windowMs: 366 * DAY_MS,
  lockoutMs: 366 * DAY_MS,
};

export const WEBHOOK_LIMIT: LockoutNumbers = { maxAttempts: 20, windowMs: MINUTE, lockoutMs: MINUTE };
export const WRITE_BUDGET: BudgetNumbers = { maxRequests: 30, windowMs: MINUTE };
export const ACP_SESSION_BUDGET: BudgetNumbers = { maxRequests: 120, windowMs: 10 * SECOND };
export const RESTART_COOLDOWN = { cooldownMs: 30 * SECOND, timeoutMs: 30 * SECOND };

/** So many distinct members failing within one window lock their group. */
export const GROUP_MEMBERS = 20;
export const STRICT_DAILY_LIMIT: LockoutNumbers = { maxAttempts: 100, windowMs: DAY_MS, lockoutMs: DAY_MS };
export const STRICT_GLOBAL_LIMIT: LockoutNumbers = { maxAttempts: 1000, windowMs: HOUR, lockoutMs: HOUR };
/** For one account, from the clients that it does not know. */
export const ACCOUNT_LIMIT: LockoutNumbers = { maxAttempts: 100, windowMs: HOUR, lockoutMs: HOUR };
/** What one client may try at one account. */
export const ACCOUNT_CLIENT_ATTEMPTS = 20;
/** The clients that an account knows: at each check and spelling, and in all. */
export const KNOWN_CLIENTS = { maxPerGroup: 32, maxPerList: 256 };
/** How long a client stays known after its last login. */
export const KNOWN_MS = 30 * DAY_MS;

/** The cap of each table. */
export const MAX_KEYS = 100_000;

export const SCOPES = [
  "shared-secret",
  "device-token",
  "bootstrap-token",
  "node-pairing",
  "node-reapproval",
  "watch-challenge",
  "refused-origin",
  "webhook",
] as const;

/** One of `SCOPES`, or a library user's own name, which is treated as `shared-secret` is. */
export type ScopeName = (typeof SCOPES)[number] | (string & {});

/** Whether a scope guards a secret that people choose, and that is therefore worth guessing from many names. */
export function guardsChosenSecret(scope: ScopeName): boolean {
  return scope === "shared-secret" || scope === "webhook" || !(SCOPES as readonly string[]).includes(scope);
}

/** What is wrong with a number that must be a positive integer up to `largest`, if anything. */
export function numberProblem(value: unknown, largest: number): string | undefined {
  const valid = typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= largest;
  return valid ? undefined : `must be an integer from 1 to ${largest}`;
}
