import { andThen } from "../common/eventually.ts";
import { Guard } from "../guard/guard.ts";
import type { AuthRateLimit, ScopeName } from "../guard/policy.ts";
import type { RuleClaim } from "../guard/rule.ts";
import { clientFromKey } from "../identity/client.ts";
import type { LockoutDecision } from "../limits/decision.ts";
import { departureOnAbort } from "../limits/departure.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { Outcome, Verifier } from "../limits/verify.ts";
import { checkNames, checkText, maxKeysFrom, RATE_LIMIT_OPTIONS, rateLimitFrom, type TableOptions } from "./options.ts";
import { nothing, plain } from "./results.ts";

export interface AuthLimiterOptions extends Partial<AuthRateLimit>, TableOptions {}

export interface AttemptOptions {
  readonly scope?: ScopeName;
  /** The account being tried. A success clears the client's failures at that account; without one it clears nothing. */
  readonly account?: string;
  /** Aborts when the client leaves. The attempt then ends as `busy`, though a verifier that has started still counts. */
  readonly signal?: AbortSignal;
}

/** Limits failed authentication by client. A client is an address in any spelling; other text is a key as it stands. */
export interface AuthLimiter {
  check(client: string, scope?: ScopeName): LockoutDecision;
  recordFailure(client: string, scope?: ScopeName): void;
  /** Clears the client's failures and its own lock. */
  reset(client: string, scope?: ScopeName): void;
  /** Checks, verifies and records in one step that parallel attempts cannot slip through. */
  attempt(client: string, verify: Verifier, scopeOrOptions?: ScopeName | AttemptOptions): Promise<Outcome>;
}

const DEFAULT_SCOPE = "shared-secret";
const ROUTE = "library";

export function createAuthLimiter(options: AuthLimiterOptions = {}): AuthLimiter {
  // Without shared state every answer is here at once.
  return authLimiterOver(options) as AuthLimiter;
}

export function authLimiterOver(options: AuthLimiterOptions, shared?: SharedState, name?: string) {
  checkNames(options, [...RATE_LIMIT_OPTIONS, "maxKeys", "clock"]);
  const guard = new Guard({
    rateLimit: rateLimitFrom(options),
    maxKeys: maxKeysFrom(options),
    clock: options.clock,
    shared,
    name,
  });
  const clientOf = (key: string) => clientFromKey(checkText(key));
  const { store } = guard;

  // A check is usually followed by a verdict on the same client, so the last one is not parsed again.
  const last = { key: "", scope: DEFAULT_SCOPE, claims: guard.scope(DEFAULT_SCOPE).claimsOf(clientOf("")) };
  function claimsOf(key: string, scope: ScopeName): readonly RuleClaim[] {
    if (key !== last.key || scope !== last.scope) {
      last.claims = guard.scope(checkText(scope, "the scope")).claimsOf(clientOf(key));
      last.key = key;
      last.scope = scope;
    }
    return last.claims;
  }

  return {
    check: (key: string, scope: ScopeName = DEFAULT_SCOPE) => andThen(guard.check(claimsOf(key, scope)), plain),
    recordFailure: (key: string, scope: ScopeName = DEFAULT_SCOPE) =>
      andThen(store.fail(claimsOf(key, scope)), nothing),
    reset: (key: string, scope: ScopeName = DEFAULT_SCOPE) =>
      andThen(guard.reset(checkText(scope, "the scope"), clientOf(key)), nothing),
    async attempt(key: string, verify: Verifier, given: ScopeName | AttemptOptions = {}) {
      const options: AttemptOptions = typeof given === "string" ? { scope: given } : given;
      checkNames(options, ["scope", "account", "signal"]);
      const { scope = DEFAULT_SCOPE, account, signal } = options;
      checkText(scope, "the scope");
      checkText(account ?? "", "the account");
      const attempt = {
        scope,
        client: clientOf(key),
        route: ROUTE,
        account: account ?? undefined,
        keepsFailures: account === undefined || account === null,
        departure: departureOnAbort(signal),
      };
      return andThen(guard.attempt(attempt, verify), plain);
    },
  };
}
