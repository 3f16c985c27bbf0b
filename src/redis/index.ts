import { neverThrowing } from "../common/callbacks.ts";
import { messageOf } from "../common/text.ts";
import { type AuthLimiter, type AuthLimiterOptions, authLimiterOver } from "../library/auth-limiter.ts";
import {
  type BudgetOptions,
  budgetOver,
  type KeyedBudget,
  type KeyedLockout,
  type LockoutOptions,
  lockoutOver,
} from "../library/mechanisms.ts";
import { checkName } from "../library/options.ts";
import { nameInUse, reserveName } from "../library/redis-names.ts";
import type { Asynchronous } from "../library/results.ts";
import type { SharedState } from "../limits/shared-state.ts";
import { RedisFleet } from "./fleet.ts";

export interface RedisOptions {
  /** Told the cause when an outage starts, and `undefined` when it ends. Default: a process warning for each. */
  readonly onHealth?: (error: unknown) => void;
}

export interface Redis extends SharedState {
  /** False during an outage, when each process counts alone. */
  readonly isAvailable: boolean;
  close(): Promise<void>;
}

interface Shared {
  readonly redis: Redis;
}

interface Named extends Shared {
  /** Limiters of one kind and name count together. */
  readonly name: string;
}

/** Resolves even if Redis is down, and keeps trying. Rejects only for a bad URL or a refused login. */
export function connectRedis(url: string, { onHealth = warn }: RedisOptions = {}): Promise<Redis> {
  return RedisFleet.connect(url, neverThrowing("onHealth", onHealth));
}

export function createAuthLimiter({
  redis,
  name,
  ...options
}: AuthLimiterOptions & Shared & Partial<Named>): Asynchronous<AuthLimiter> {
  const limiter = authLimiterOver(options, connected(redis), name === undefined ? name : checkName(name));
  // Not an error, as it is for wardens: two limiters that count together on purpose are a documented use.
  if (!reserveName(redis, "auth limiter", name) && name === undefined)
    process.emitWarning(nameInUse("auth limiter", name), "gatewarden");
  return asynchronous(limiter);
}

export function createLockout({ redis, name, ...options }: LockoutOptions & Named): Asynchronous<KeyedLockout> {
  return asynchronous(lockoutOver(options, { state: connected(redis), name: checkName(name) }));
}

export function createBudget({ redis, name, ...options }: BudgetOptions & Named): Asynchronous<KeyedBudget> {
  return asynchronous(budgetOver(options, { state: connected(redis), name: checkName(name) }));
}

/** An answer that needed no trip to Redis is a promise like any other. */
function asynchronous<Limiter extends Record<string, (...args: never[]) => unknown>>(
  limiter: Limiter,
): Asynchronous<Limiter> {
  const promising =
    (method: (...args: never[]) => unknown) =>
    (...args: never[]) => {
      try {
        return Promise.resolve(method(...args));
      } catch (error) {
        return Promise.reject(error);
      }
    };
  return Object.fromEntries(
    Object.entries(limiter).map(([name, method]) => [name, promising(method)]),
  ) as Asynchronous<Limiter>;
}

function connected(redis: Redis): Redis {
  if (typeof redis?.storeFor !== "function") throw new TypeError("redis must be what connectRedis resolved to");
  return redis;
}

function warn(error: unknown): void {
  process.emitWarning(
    error ? `Redis is unavailable, so this process counts alone: ${messageOf(error)}` : "Redis is back",
    "gatewarden",
  );
}
