import { andThen } from "../common/eventually.ts";
import { accountNamed } from "../guard/account.ts";
import type { Attempt } from "../guard/attempt.ts";
import { Guard } from "../guard/guard.ts";
import { type ScopeName, SECRET } from "../guard/policy.ts";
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
  rejectUnknownOptions,
  settingsFrom,
} from "./options.ts";
import { prefixOf } from "./redis-names.ts";
import { resetAccount, resetClient } from "./reset.ts";
import { plain } from "./results.ts";
import { libraryRules } from "./rules.ts";

export interface AttemptOptions {
  readonly scope?: ScopeName | undefined;
  /** The account being tried, which gets a lock of its own. Without one, a success clears no failures. */
  readonly account?: string | undefined;
  /** Aborts when the client leaves. The attempt then ends as `busy`, though a verifier that has started still counts. */
  readonly signal?: AbortSignal | undefined;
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

const ATTEMPT_OPTIONS = ["scope", "account", "signal"];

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
  const settings = settingsFrom(options);
  const { maxKeys } = settings;
  const guard = new Guard({
    policyOf: libraryRules(settings),
    clock: options.clock,
    maxKeys,
    shared,
    prefix: prefixOf(name),
  });
  const scopeOf = (scope: ScopeName = SECRET) => checkText(scope, "the scope");
  const clientOf = (key: string) => clientFromKey(checkText(key));
  const attemptOf = (key: string, { scope, account, signal }: AttemptOptions): Attempt => ({
    scope: scopeOf(scope),
    client: clientOf(key),
    route: "library",
    subject: account === undefined ? undefined : textKey(account),
    account: account === undefined ? undefined : accountNamed(account),
    keepsFailures: account === undefined,
    departure: departureOnAbort(signal),
  });

  return {
    check: (key: string, scope?: ScopeName) => andThen(guard.check(attemptOf(key, { scope })), plain),
    recordFailure: (key: string, scope?: ScopeName) => guard.recordFailure(attemptOf(key, { scope })),
    reset: (key: string, scope?: ScopeName) => resetClient(guard, scopeOf(scope), clientOf(key)),
    resetAccount: (account: string, scope?: ScopeName) =>
      resetAccount(guard, settings, scopeOf(scope), checkText(account, "the account")),
    attempt: async (key: string, verify: Verifier, given?: ScopeName | AttemptOptions) =>
      andThen(guard.attempt(attemptOf(key, optionsOf(given)), verify), plain),
  };
}

function optionsOf(given: ScopeName | AttemptOptions | undefined): AttemptOptions {
  if (given === undefined || typeof given === "string") return { scope: given };
  rejectUnknownOptions(given, ATTEMPT_OPTIONS);
  const { scope, account = null, signal } = given;
  return { scope, account: account === null ? undefined : checkText(account, "the account"), signal };
}
