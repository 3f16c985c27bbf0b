import { type Clock, systemClock } from "../common/clock.ts";
import { andThen, type Eventually } from "../common/eventually.ts";
import { formatAddress } from "../identity/address.ts";
import type { Client } from "../identity/client.ts";
import type { Range } from "../identity/range.ts";
import { Budget } from "../limits/budget.ts";
import type { Allowed, BudgetDecision, Refused } from "../limits/decision.ts";
import { type Key, textKey } from "../limits/key.ts";
import { Lockout } from "../limits/lockout.ts";
import { MemoryStore } from "../limits/memory-store.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { Locked, Refusal, Slot, Store, Verdict } from "../limits/store.ts";
import { type Outcome, type Verifier, verifyInSlot, WRONG } from "../limits/verify.ts";
import type { Attempt } from "./attempt.ts";
import { type AuthRateLimit, DEFAULT_RATE_LIMIT, MAX_KEYS, type ScopeName, WRITE_BUDGET } from "./policy.ts";
import { Reporter } from "./reporter.ts";
import type { Rule, RuleClaim } from "./rule.ts";
import { Scope, type ScopeSettings, type StrictMode } from "./scope.ts";

export interface GuardOptions {
  readonly rateLimit?: AuthRateLimit | undefined;
  readonly exempt?: readonly Range[] | undefined;
  readonly strict?: StrictMode | undefined;
  readonly maxKeys?: number | undefined;
  readonly clock?: Clock | undefined;
  readonly shared?: SharedState | undefined;
  /** In Redis, guards of one name count together. */
  readonly name?: string | undefined;
}

/** Decides who may try a credential or make a write. The gateway, the shield and the library each ask one. */
export class Guard {
  readonly clock: Clock;
  readonly reporter = new Reporter();
  /** This process's own counts. */
  readonly memory: MemoryStore;
  /** The counts that decide: `memory`, or Redis in front of it. */
  readonly store: Store;
  readonly #settings: ScopeSettings;
  readonly #scopes = new Map<ScopeName, Scope>();
  readonly #budgets = new Map<string, Budget>();

  constructor(options: GuardOptions = {}) {
    this.clock = options.clock ?? systemClock;
    this.memory = new MemoryStore(this.clock);
    this.store = options.shared?.storeFor(this.memory) ?? this.memory;
    this.#settings = {
      rateLimit: options.rateLimit ?? DEFAULT_RATE_LIMIT,
      namedOrigins: new Set(),
      exempt: options.exempt ?? [],
      strict: options.strict ?? "off",
      maxKeys: options.maxKeys ?? MAX_KEYS,
      prefix: options.name === undefined ? "" : `named:${encodeURIComponent(options.name)}:`,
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
    let scope = this.#scopes.get(name);
    if (!scope) {
      scope = new Scope(name, this.#settings, this.#createLockout);
      this.#scopes.set(name, scope);
    }
    return scope;
  }

  budget(method: string): Budget {
    let budget = this.#budgets.get(method);
    if (!budget) {
      const { prefix, maxKeys } = this.#settings;
      budget = this.memory.register(new Budget({ ...WRITE_BUDGET, name: `${prefix}write:${method}`, maxKeys }));
      this.#budgets.set(method, budget);
    }
    return budget;
  }

  /** Takes new settings, keeping recorded failures and standing locks. */
  configure(rateLimit: AuthRateLimit, namedOrigins: Iterable<string>): void {
    this.#settings.rateLimit = rateLimit;
    this.#settings.namedOrigins = new Set(namedOrigins);
    for (const claim of [...this.#scopes.values()].flatMap((scope) => scope.reconfigure(this.clock.now()))) {
      const { key } = claim;
      this.reporter.lock(claim, { key, address: key.text === undefined ? key : undefined, route: "config" });
    }
  }

  /** Takes a slot, runs the verifier, and records its verdict. */
  attempt(attempt: Attempt, verify: Verifier): Eventually<Outcome> {
    return andThen(this.takeSlot(attempt), (slot) =>
      slot.allowed ? verifyInSlot(slot, verify, this.clock, attempt.departure) : this.reportRefusal(slot, attempt),
    );
  }

  /** A request without a credential is free, but a locked client is told of its lock. */
  attemptWithoutCredential(attempt: Attempt): Eventually<Exclude<Outcome, { allowed: true }>> {
    return andThen(this.check(this.scope(attempt.scope).claimsOf(attempt.client)), (decision) =>
      decision.allowed ? WRONG : this.reportRefusal(decision, attempt),
    );
  }

  /** For a scope that limits requests, not failures: counts one, and returns the refusal if it is over the limit. */
  countRequest(attempt: Attempt): Eventually<Refused | undefined> {
    return andThen(
      this.attempt(attempt, () => false),
      (outcome) => (outcome.allowed || outcome.reason === "wrong" ? undefined : outcome),
    );
  }

  /** For a caller that gives the verdict itself. If it answers with the refusal, it calls `reportRefusal`. */
  takeSlot(attempt: Attempt): Eventually<Slot<RuleClaim> | Refusal<RuleClaim>> {
    const scope = this.scope(attempt.scope);
    const claims = scope.claimsOf(attempt.client, attempt);
    return andThen(this.store.takeSlot(claims, attempt.departure), (slot) => {
      if (!slot.allowed) return slot;
      if (this.#settings.strict === "observe") this.#reportObservedLocks(claims, attempt);
      return { allowed: true, end: (verdict) => this.#end(slot, verdict, scope, claims[0], attempt) };
    });
  }

  check(claims: readonly RuleClaim[]): Eventually<Allowed | Locked<RuleClaim>> {
    const isExempt = claims.length === 0;
    return isExempt ? { allowed: true, remaining: this.#settings.rateLimit.maxAttempts } : this.store.check(claims);
  }

  /** The longest lock on a client, if each of these scopes has one. It never asks Redis, so a flood stays here. */
  lockIfAllLocked(client: Client, ...scopes: ScopeName[]): Locked<RuleClaim> | undefined {
    let longest: Locked<RuleClaim> | undefined;
    for (const scope of scopes) {
      const lock = this.memory.longestLock(this.scope(scope).claimsOf(client));
      if (!lock) return undefined;
      if (lock.retryAfterMs >= (longest?.retryAfterMs ?? 0)) longest = lock;
    }
    return longest;
  }

  /** Tells the listeners that a lock was the answer to a request, and returns the refusal. */
  reportRefusal<R extends Refusal<RuleClaim>>(refusal: R, { client, route }: Pick<Attempt, "client" | "route">): R {
    if (refusal.reason === "locked" && this.reporter.hasListeners) {
      const key = this.scope(refusal.claim.lockout.rule.scope).keyOf(client);
      this.reporter.refusal(refusal.claim, refusal.retryAfterMs, { key, address: client.address, route });
    }
    return refusal;
  }

  /** Clears a client's own counts and locks in one scope. Its group's stay. */
  reset(name: ScopeName, client: Client): Eventually<unknown> {
    const scope = this.scope(name);
    const cleared = scope.lockouts
      .filter(({ rule }) => rule.clearsOnSuccess)
      .map((lockout) => this.store.inspection.clear(lockout, scope.keyOf(client)));
    return cleared.some((each) => each instanceof Promise) ? Promise.all(cleared) : cleared;
  }

  spendWrite(method: string, client: Client, deviceId?: string): Eventually<BudgetDecision> {
    const key: Key = deviceId === undefined ? client.address : textKey(`${deviceId}@${formatAddress(client.address)}`);
    return andThen(this.store.spend(this.budget(method), key), (decision) => {
      if (decision.allowed || !this.reporter.hasListeners) return decision;
      const address = formatAddress(client.address);
      const { retryAfterMs } = decision;
      this.reporter.emit({ type: "write-refusal", method, key: key.text ?? address, address, retryAfterMs });
      return decision;
    });
  }

  #end(slot: Slot<RuleClaim>, verdict: Verdict, scope: Scope, own: RuleClaim | undefined, attempt: Attempt) {
    const { client, route, keepsFailures } = attempt;
    if (verdict === "right" && !client.mayBeProxy) scope.rememberLogin(client);
    const locked = slot.end(verdict === "right" && (keepsFailures || client.mayBeProxy) ? "free" : verdict);
    if (verdict !== "wrong" || !own || !this.reporter.hasListeners) return locked;
    return andThen(locked, (started) => {
      const sender = { key: own.key, address: client.address, route };
      this.reporter.failure(own.lockout.rule, sender);
      for (const claim of started) this.reporter.lock(claim, sender);
      return started;
    });
  }

  /** Under `--observe`, reports the locks that would have refused an attempt. */
  #reportObservedLocks(claims: readonly RuleClaim[], attempt: Attempt): void {
    for (const claim of claims) {
      const { rule } = claim.lockout;
      if (!rule.observed || (rule.kind === "global" && this.scope(rule.scope).hasLoggedIn(attempt.client))) continue;
      const lock = this.memory.longestLock([{ ...claim, enforced: true }]);
      if (lock) this.reportRefusal(lock, attempt);
    }
  }

  readonly #createLockout = (rule: Rule): Lockout<Rule> =>
    this.memory.register(new Lockout(rule, (key, cause) => this.reporter.release(rule, key, cause)));
}
