import { type Clock, systemClock } from "../common/clock.ts";
import { andThen, type Eventually } from "../common/eventually.ts";
import { formatAddress } from "../identity/address.ts";
import type { Client } from "../identity/client.ts";
import type { Range } from "../identity/range.ts";
import { type Outcome, type Turn, type Verifier, verifyInTurn, WRONG } from "../limits/attempt.ts";
import { Budget } from "../limits/budget.ts";
import type { Allowed, BudgetDecision, Refused } from "../limits/decision.ts";
import type { Departure } from "../limits/departure.ts";
import { type Key, textKey } from "../limits/key.ts";
import { MemoryStore, type SharedState } from "../limits/memory-store.ts";
import type { Locked, Slot, Store, Verdict } from "../limits/store.ts";
import type { GuardEvent, GuardListener } from "./events.ts";
import { type AuthRateLimit, DEFAULT_RATE_LIMIT, MAX_KEYS, type ScopeName, WRITE_BUDGET } from "./policy.ts";
import { type RuleClaim, Scope, type ScopeSettings, type StrictMode, type Topic } from "./scope.ts";

export interface GuardOptions {
  readonly rateLimit?: AuthRateLimit | undefined;
  readonly exempt?: readonly Range[] | undefined;
  readonly strict?: StrictMode | undefined;
  readonly maxKeys?: number | undefined;
  readonly clock?: Clock | undefined;
  readonly shared?: SharedState | undefined;
  /** In a shared store, guards of one name count together. */
  readonly name?: string | undefined;
}

/** One try at a credential. */
export interface Attempt extends Topic {
  readonly scope: ScopeName;
  readonly client: Client;
  readonly route: string;
  readonly departure?: Departure | undefined;
  /** Whether a success clears nothing: on a route that is polled, or where nobody says which account is tried. */
  readonly keepsFailures?: boolean | undefined;
}

export type Lock = Locked<RuleClaim>;
export type Refusal = Lock | Refused<"busy">;

/** Decides who may try a credential or make a write, and tells its listeners what happened. */
export class Guard {
  readonly clock: Clock;
  readonly local: MemoryStore;
  readonly store: Store;
  readonly #settings: ScopeSettings;
  readonly #scopes = new Map<ScopeName, Scope>();
  readonly #budgets = new Map<string, Budget>();
  readonly #listeners: GuardListener[] = [];
  #lastScope: Scope | undefined;

  constructor(options: GuardOptions = {}) {
    this.clock = options.clock ?? systemClock;
    this.local = new MemoryStore(this.clock);
    this.store = options.shared?.storeFor(this.local) ?? this.local;
    this.#settings = {
      rateLimit: options.rateLimit ?? DEFAULT_RATE_LIMIT,
      namedOrigins: new Set(),
      exempt: options.exempt ?? [],
      strict: options.strict ?? "off",
      maxKeys: options.maxKeys ?? MAX_KEYS,
      prefix: options.name === undefined ? "" : `named:${encodeURIComponent(options.name)}:`,
      local: this.local,
      onRelease: (rule, key, cause) => {
        if (this.#isHeard)
          this.emit({ type: "release", scope: rule.scope, rule: rule.kind, key: rule.label(key), cause });
      },
    };
  }

  get settings(): Readonly<ScopeSettings> {
    return this.#settings;
  }

  /** The write budgets in use, by method. */
  get budgets(): ReadonlyMap<string, Budget> {
    return this.#budgets;
  }

  scope(name: ScopeName): Scope {
    return this.#lastScope?.name === name ? this.#lastScope : this.#findScope(name);
  }

  #findScope(name: ScopeName): Scope {
    this.#lastScope = this.#scopes.get(name) ?? new Scope(name, this.#settings);
    this.#scopes.set(name, this.#lastScope);
    return this.#lastScope;
  }

  budget(method: string): Budget {
    let budget = this.#budgets.get(method);
    if (!budget) {
      budget = this.local.keep(
        new Budget({
          ...WRITE_BUDGET,
          name: `${this.#settings.prefix}write:${method}`,
          maxKeys: this.#settings.maxKeys,
        }),
      );
      this.#budgets.set(method, budget);
    }
    return budget;
  }

  /** Takes new settings, keeping recorded failures and standing locks. */
  configure(rateLimit: AuthRateLimit, namedOrigins: Iterable<string>): void {
    this.#settings.rateLimit = rateLimit;
    this.#settings.namedOrigins = new Set(namedOrigins);
    for (const scope of this.#scopes.values()) {
      for (const claim of scope.reconfigure(this.clock.now())) {
        const key = claim.lockout.label(claim.key);
        this.#emitLock(claim, {
          scope: scope.name,
          client: key,
          address: claim.key.text === undefined ? formatAddress(claim.key) : "unknown",
          route: "config",
        });
      }
    }
  }

  listen(listener: GuardListener): void {
    this.#listeners.push(listener);
  }

  emit(event: GuardEvent): void {
    for (const listener of this.#listeners) listener(event);
  }

  /** The lock that this process knows a client to be under. It asks no shared store, so a flood stays here. */
  lockOn(scope: ScopeName, client: Client): Lock | undefined {
    return this.local.lockOn(this.scope(scope).claimsOf(client));
  }

  check(scope: ScopeName, client: Client): Eventually<Allowed | Lock> {
    return this.checkClaims(this.scope(scope).claimsOf(client));
  }

  checkClaims(claims: readonly RuleClaim[]): Eventually<Allowed | Lock> {
    return claims.length > 0
      ? this.store.check(claims)
      : { allowed: true, remaining: this.#settings.rateLimit.maxAttempts };
  }

  /** Reports that a lock was the answer to a request. */
  refuse<R extends Refusal>(refusal: R, client: Client, route: string): R {
    if (refusal.reason === "locked") this.#emitRefusal(refusal.claim, refusal.retryAfterMs, client, route);
    return refusal;
  }

  /** Checks, verifies and records in one step. */
  attempt(attempt: Attempt, verify: Verifier): Eventually<Outcome> {
    return andThen(this.begin(attempt), (turn) =>
      turn.allowed
        ? verifyInTurn(turn, verify, this.clock, attempt.departure)
        : this.refuse(turn, attempt.client, attempt.route),
    );
  }

  /** Answers a request that carries no credential: free, but a locked client is told of its lock. */
  attemptWithNothing({ scope, client, route }: Attempt): Eventually<Exclude<Outcome, { allowed: true }>> {
    return andThen(this.check(scope, client), (decision) =>
      decision.allowed ? WRONG : this.refuse(decision, client, route),
    );
  }

  /** Takes a slot for a caller that gives the verdict itself. A lock is not yet reported: see `refuse`. */
  begin(attempt: Attempt): Eventually<Turn | Refusal> {
    const scope = this.scope(attempt.scope);
    const claims = scope.claimsOf(attempt.client, attempt);
    return andThen(this.store.enter(claims, attempt.departure), (entry) =>
      entry.allowed ? this.#turn(entry, scope, claims, attempt) : entry,
    );
  }

  /** Counts a request in a scope that limits requests, not failures. Returns the refusal if it is over. */
  countRequest(attempt: Attempt): Eventually<Refused | undefined> {
    return andThen(
      this.attempt(attempt, () => false),
      (outcome) => (outcome.allowed || outcome.reason === "wrong" ? undefined : outcome),
    );
  }

  /** Counts a failure that was judged without a slot. */
  recordFailure(attempt: Attempt): Eventually<unknown> {
    const claims = this.scope(attempt.scope).claimsOf(attempt.client, attempt);
    const locked = this.store.fail(claims);
    return this.#isHeard ? this.#reportFailure(locked, claims, attempt) : locked;
  }

  /** Clears a client's own count and lock in one scope. */
  reset(name: ScopeName, client: Client): Eventually<unknown> {
    const scope = this.scope(name);
    return this.store.unlock(scope.own, scope.keyOf(client));
  }

  spendWrite(method: string, client: Client, deviceId?: string): Eventually<BudgetDecision> {
    const key: Key = deviceId === undefined ? client.address : textKey(`${deviceId}@${formatAddress(client.address)}`);
    return andThen(this.store.spend(this.budget(method), key), (decision) => {
      if (decision.allowed || !this.#isHeard) return decision;
      const address = formatAddress(client.address);
      this.emit({
        type: "write-refusal",
        method,
        key: key.text ?? address,
        address,
        retryAfterMs: decision.retryAfterMs,
      });
      return decision;
    });
  }

  get #isHeard(): boolean {
    return this.#listeners.length > 0;
  }

  #turn(slot: Slot<RuleClaim>, scope: Scope, claims: readonly RuleClaim[], attempt: Attempt): Turn {
    if (this.#settings.strict === "observe") this.#reportObserved(scope, claims, attempt);
    const end = (verdict: Verdict) => {
      const { mayBeProxy } = attempt.client;
      if (verdict === "right" && claims[0] && !mayBeProxy) scope.welcome(claims[0].key);
      const locked = slot.leave(verdict === "right" && (attempt.keepsFailures || mayBeProxy) ? "free" : verdict);
      return verdict === "wrong" && this.#isHeard ? this.#reportFailure(locked, claims, attempt) : locked;
    };
    return { allowed: true, end, failLate: () => this.recordFailure(attempt) };
  }

  #reportObserved(scope: Scope, claims: readonly RuleClaim[], { client, route }: Attempt): void {
    for (const claim of claims) {
      const spared = claim.lockout.kind === "global" && scope.isRegular(scope.keyOf(client));
      const waitMs = claim.binding || spared ? 0 : claim.lockout.waitMs(claim.key, this.clock.now());
      if (waitMs > 0) this.#emitRefusal(claim, waitMs, client, route);
    }
  }

  #reportFailure(locked: Eventually<readonly RuleClaim[]>, claims: readonly RuleClaim[], attempt: Attempt) {
    const own = claims[0];
    if (!own) return locked;
    return andThen(locked, (started) => {
      const { scope, client, route } = attempt;
      const about = { scope, client: own.lockout.label(own.key), address: formatAddress(client.address), route };
      this.emit({ type: "failure", ...about });
      for (const claim of started) this.#emitLock(claim, about);
    });
  }

  #emitLock({ lockout, key }: RuleClaim, about: { scope: ScopeName; client: string; address: string; route: string }) {
    const { kind: rule, observed } = lockout;
    this.emit({ type: "lock", ...about, rule, key: lockout.label(key), lockoutMs: lockout.rule.lockoutMs, observed });
  }

  #emitRefusal({ lockout, key }: RuleClaim, retryAfterMs: number, from: Client, route: string): void {
    if (!this.#isHeard) return;
    const { scope, kind: rule, observed } = lockout;
    const address = formatAddress(from.address);
    const client = this.scope(scope).keyOf(from).text ?? address;
    const label = rule === "client" ? client : lockout.label(key);
    this.emit({ type: "refusal", scope, client, address, route, rule, key: label, retryAfterMs, observed });
  }
}

/** A webhook without a token is a failure, unless it has an `Origin`: any web page can send one of those. */
export function attemptWebhook(
  guard: Guard,
  attempt: Attempt,
  token: string | undefined,
  fromPage: boolean,
  verify: (token: string) => ReturnType<Verifier>,
): Eventually<Outcome> {
  if (token === undefined && fromPage) return guard.attemptWithNothing(attempt);
  return guard.attempt(attempt, () => token !== undefined && verify(token));
}
