// The three mechanisms with any numbers and any key. They know nothing of addresses, loopback or groups.

import { neverThrowing } from "../common/callbacks.ts";
import { type Clock, systemClock } from "../common/clock.ts";
import { andThen } from "../common/eventually.ts";
import { Budget, type BudgetNumbers } from "../limits/budget.ts";
import { Cooldown, type CooldownOptions, type Scheduled } from "../limits/cooldown.ts";
import type { BudgetDecision, LockoutDecision } from "../limits/decision.ts";
import { departureOnAbort } from "../limits/departure.ts";
import { textKey } from "../limits/key.ts";
import { Lockout, type LockoutNumbers } from "../limits/lockout.ts";
import { MemoryStore } from "../limits/memory-store.ts";
import type { SharedState } from "../limits/shared-state.ts";
import { type Outcome, type Verifier, verifyInSlot } from "../limits/verify.ts";
import {
  budgetNumbersFrom,
  checkCost,
  checkNumber,
  checkText,
  LARGEST_COUNT,
  maxKeysFrom,
  rejectUnknownOptions,
  type TableOptions,
} from "./options.ts";
import { everywhere } from "./reset.ts";
import { nothing, plain, plainSpending } from "./results.ts";

export interface LockoutOptions extends LockoutNumbers, TableOptions {}
export interface BudgetOptions extends BudgetNumbers, TableOptions {}

export interface KeyedLockout {
  /**
   * Tells whether the key may try now, and counts nothing.
   *
   * @example
   * pins.check("account 7"); // { allowed: true, remaining: 3 }
   */
  check(key: string): LockoutDecision;
  /**
   * Counts a failure, unless the key is locked.
   *
   * @example
   * pins.recordFailure("account 7");
   */
  recordFailure(key: string): void;
  /**
   * Clears the key's failures and its lock.
   *
   * @example
   * pins.reset("account 7");
   */
  reset(key: string): void;
  /**
   * Checks, verifies and records in one step. A success clears the key's failures.
   *
   * @example
   * const outcome = await pins.attempt("account 7", () => pinIsRight(pin));
   */
  attempt(key: string, verify: Verifier, options?: { readonly signal?: AbortSignal }): Promise<Outcome>;
}

export interface KeyedBudget {
  /**
   * Spends `cost`, by default 1, or says how long to wait. A refused request spends nothing.
   *
   * @example
   * mails.spend("account 7"); // { allowed: true, remaining: 4 }
   */
  spend(key: string, cost?: number): BudgetDecision;
  /**
   * Gives the key its whole allowance back.
   *
   * @example
   * mails.reset("account 7");
   */
  reset(key: string): void;
}

export interface CycleGate {
  /**
   * Asks for a cycle. It runs at once, or when the cooldown ends, merged with any other that is pending.
   *
   * @example
   * rebuilds.request(); // { coalesced: false, delayMs: 0 }
   */
  request(): Scheduled;
  /**
   * Drops the pending cycle.
   *
   * @example
   * process.on("SIGTERM", () => rebuilds.cancel());
   */
  cancel(): void;
  /** The time until the pending cycle starts, if there is one. */
  readonly pendingInMs: number | undefined;
}

/** The Redis that a lockout or budget is shared through, and its name there. */
interface Sharing {
  readonly state: SharedState;
  readonly name: string;
}

const keyOf = (key: string) => textKey(checkText(key));

/**
 * `maxAttempts` failures within `windowMs` lock a key for `lockoutMs`.
 *
 * @example
 * const pins = createLockout({ maxAttempts: 3, windowMs: 3_600_000, lockoutMs: 900_000 });
 */
export function createLockout(options: LockoutOptions): KeyedLockout {
  return buildLockout(options) as KeyedLockout;
}

/**
 * `maxRequests` for each key, in a window of `windowMs` that opens with its first.
 *
 * @example
 * const mails = createBudget({ maxRequests: 5, windowMs: 86_400_000 });
 */
export function createBudget(options: BudgetOptions): KeyedBudget {
  return buildBudget(options) as KeyedBudget;
}

/**
 * Runs `run` on request, with at least `cooldownMs` from one start to the next. A cycle that outlasts `timeoutMs`,
 * which is `cooldownMs` by default, is reported and its signal aborts; the next cycle no longer waits for it.
 *
 * @example
 * const rebuilds = createCooldown({ cooldownMs: 30_000, run: rebuild, onError: console.error });
 */
export function createCooldown(
  options: Omit<CooldownOptions, "clock" | "timeoutMs"> & { readonly timeoutMs?: number; readonly clock?: Clock },
): CycleGate {
  rejectUnknownOptions(options, ["cooldownMs", "timeoutMs", "run", "onError", "clock"]);
  const { run, onError, cooldownMs, timeoutMs = cooldownMs, clock = systemClock } = options;
  if (typeof run !== "function" || typeof onError !== "function")
    throw new TypeError("run and onError must be functions");
  checkNumber("cooldownMs", cooldownMs);
  return new Cooldown({
    run,
    onError: neverThrowing("onError", onError),
    clock,
    cooldownMs,
    timeoutMs: checkNumber("timeoutMs", timeoutMs),
  });
}

function storesFor({ clock = systemClock }: TableOptions, sharing: Sharing | undefined) {
  const memory = new MemoryStore(clock);
  return { memory, store: sharing?.state.storeFor(memory) ?? memory };
}

export function buildLockout(options: LockoutOptions, sharing?: Sharing) {
  rejectUnknownOptions(options, ["maxAttempts", "windowMs", "lockoutMs", "maxKeys", "clock"]);
  const { memory, store } = storesFor(options, sharing);
  const lockout = memory.register(
    new Lockout({
      name: `lockout:${sharing?.name}`,
      maxAttempts: checkNumber("maxAttempts", options.maxAttempts, LARGEST_COUNT),
      windowMs: checkNumber("windowMs", options.windowMs),
      lockoutMs: checkNumber("lockoutMs", options.lockoutMs),
      maxKeys: maxKeysFrom(options),
      countsSubjectOnce: false,
      clearsOnSuccess: true,
    }),
  );
  const claimsOf = (key: string) => [{ lockout, key: keyOf(key), subject: undefined, enforced: true }];
  return {
    check: (key: string) => andThen(store.check(claimsOf(key)), plain),
    recordFailure: (key: string) => andThen(store.fail(claimsOf(key)), nothing),
    reset: (key: string) => everywhere(store.inspection.clear(lockout, keyOf(key))),
    async attempt(key: string, verify: Verifier, options: { readonly signal?: AbortSignal } = {}): Promise<Outcome> {
      rejectUnknownOptions(options, ["signal"]);
      const claims = claimsOf(key);
      const departure = departureOnAbort(options.signal);
      const slot = await store.takeSlot(claims, departure);
      return slot.allowed ? verifyInSlot(slot, verify, memory.clock, departure) : plain(slot);
    },
  };
}

export function buildBudget(options: BudgetOptions, sharing?: Sharing) {
  rejectUnknownOptions(options, ["maxRequests", "windowMs", "maxKeys", "clock"]);
  const { memory, store } = storesFor(options, sharing);
  const budget = memory.register(
    new Budget({
      name: `budget:${sharing?.name}`,
      ...budgetNumbersFrom(options),
      maxKeys: maxKeysFrom(options),
    }),
  );
  return {
    spend: (key: string, cost = 1) => andThen(store.spend(budget, keyOf(key), checkCost(cost)), plainSpending),
    reset: (key: string) => everywhere(store.inspection.clear(budget, keyOf(key))),
  };
}
