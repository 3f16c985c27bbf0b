import { andThen } from "../common/eventually.ts";
import { accountNamed } from "../guard/account.ts";
import { Guard } from "../guard/guard.ts";
import type { ScopeName } from "../guard/policy.ts";
import type { Scope } from "../guard/scope.ts";
import { type Address, isIPv4, isLoopback, parseAddress } from "../identity/address.ts";
import { clientFromKey } from "../identity/client.ts";
import type { LockoutDecision } from "../limits/decision.ts";
import { departureOnAbort } from "../limits/departure.ts";
import { textKey } from "../limits/key.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { Outcome, Verifier } from "../limits/verify.ts";
import {
  AUTH_LIMITER_OPTIONS,
  type AuthLimiterOptions,
  checkText,
  guardOptionsFrom,
  rejectUnknownOptions,
} from "./options.ts";
import { resetAccount, resetClient } from "./reset.ts";
import { nothing, plain } from "./results.ts";

export interface AttemptOptions {
  readonly scope?: ScopeName;
  /** The account being tried, which gets a lock of its own. Without one, a success clears no failures. */
  readonly account?: string;
  /** Aborts when the client leaves. The attempt then ends as `busy`, though a verifier that has started still counts. */
  readonly signal?: AbortSignal;
}

/** Limits failed authentication by client. A client is an address in any spelling; other text is a key as it stands. */
export interface AuthLimiter {
  /**
   * Tells whether the client may try now, and counts nothing.
   *
   * @example
   * limiter.check("203.0.113.5"); // { allowed: true, remaining: 10 }
   */
  check(client: string, scope?: ScopeName): LockoutDecision;
  /**
   * Counts a failure, unless the client is locked. Prefer `attempt`: parallel guesses all pass a `check`.
   *
   * @example
   * if (!passwordIsRight) limiter.recordFailure("203.0.113.5");
   */
  recordFailure(client: string, scope?: ScopeName): void;
  /**
   * Clears the client's failures, and lifts its locks and its group's.
   *
   * @example
   * limiter.reset("203.0.113.5");
   */
  reset(client: string, scope?: ScopeName): void;
  /**
   * Lifts an account's locks, and forgets who has logged in to it.
   *
   * @example
   * limiter.resetAccount("alice");
   */
  resetAccount(account: string, scope?: ScopeName): void;
  /**
   * Checks, verifies and records in one step that parallel attempts cannot slip through.
   *
   * @example
   * const outcome = await limiter.attempt(address, () => passwordIsRight(user, password), { account: user });
   * if (!outcome.allowed) console.log(outcome.reason); // "wrong", "locked" or "busy"
   */
  attempt(client: string, verify: Verifier, scopeOrOptions?: ScopeName | AttemptOptions): Promise<Outcome>;
}

const DEFAULT_SCOPE = "shared-secret";
const ROUTE = "library";

/**
 * Limits failed authentication. By default, 10 failures in a minute lock a client for five minutes.
 *
 * @example
 * const limiter = createAuthLimiter({ maxAttempts: 5 });
 * const outcome = await limiter.attempt("203.0.113.5", () => passwordIsRight(user, password), { account: user });
 */
export function createAuthLimiter(options: AuthLimiterOptions = {}): AuthLimiter {
  // Without shared state every answer is here at once.
  return buildAuthLimiter(options) as AuthLimiter;
}

/** The limiter, on memory or on `shared` state. With that, some answers are promises. */
export function buildAuthLimiter(options: AuthLimiterOptions, shared?: SharedState, name?: string) {
  rejectUnknownOptions(options, AUTH_LIMITER_OPTIONS);
  const guard = new Guard({ ...guardOptionsFrom(options), shared, name });
  const usualScope = guard.scope(DEFAULT_SCOPE);
  const scopeOf = (scope: ScopeName | undefined) =>
    scope === undefined ? usualScope : guard.scope(checkText(scope, "the scope"));
  const clientOf = (key: string) => clientFromKey(checkText(key));
  const recordByClaims = (scope: Scope, key: string, address: Address | undefined) =>
    andThen(guard.store.fail(scope.claimsOf(clientFromKey(key, address))), nothing);
  // The client that was locked last is likely to be still hammering, so its address is not parsed again.
  let lastLocked: { key: string; address: Address | undefined } = { key: "", address: undefined };

  return {
    check: (key: string, scope?: ScopeName) => andThen(guard.check(scopeOf(scope).claimsOf(clientOf(key))), plain),
    recordFailure(key: string, scopeName?: ScopeName) {
      const scope = scopeOf(scopeName);
      const address = key === lastLocked.key ? lastLocked.address : parseAddress(checkText(key));
      // A remote IPv4 address has one claim, on its own count. Not building that claim saves a quarter of the time.
      if (shared || !address || !isIPv4(address) || isLoopback(address)) return recordByClaims(scope, key, address);
      guard.memory.schedulePrune();
      if (scope.own.fail(address, guard.clock.now())) lastLocked = { key, address };
    },
    reset: (key: string, scope?: ScopeName) => resetClient(guard, scopeOf(scope), clientOf(key)),
    resetAccount: (account: string, scope?: ScopeName) =>
      resetAccount(guard, scopeOf(scope), checkText(account, "the account")),
    async attempt(key: string, verify: Verifier, given: ScopeName | AttemptOptions = {}) {
      const options: AttemptOptions = typeof given === "string" ? { scope: given } : given;
      rejectUnknownOptions(options, ["scope", "account", "signal"]);
      const account = options.account ?? undefined;
      checkText(account ?? "", "the account");
      const attempt = {
        scope: scopeOf(options.scope).name,
        client: clientOf(key),
        route: ROUTE,
        subject: account === undefined ? undefined : textKey(account),
        account: account === undefined ? undefined : accountNamed(account),
        keepsFailures: account === undefined,
        departure: departureOnAbort(options.signal),
      };
      return andThen(guard.attempt(attempt, verify), plain);
    },
  };
}
