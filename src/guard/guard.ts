import { type Clock, systemClock } from "../common/clock.ts";
import { andThen, type Eventually } from "../common/eventually.ts";
import { type Address, formatAddress } from "../identity/address.ts";
import type { Client } from "../identity/client.ts";
import { Budget, type BudgetNumbers } from "../limits/budget.ts";
import type { Allowed, BudgetDecision, Refused } from "../limits/decision.ts";
import { type Key, textKey } from "../limits/key.ts";
import type { Lockout, LockoutNumbers } from "../limits/lockout.ts";
import { MemoryStore } from "../limits/memory-store.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { Locked, Refusal, Slot, Store, Verdict } from "../limits/store.ts";
import { type Outcome, type Verifier, verifyInSlot, WRONG } from "../limits/verify.ts";
import type { Attempt } from "./attempt.ts";
import {
  ACCOUNT_LIMIT,
  type AuthRateLimit,
  DEFAULT_RATE_LIMIT,
  MAX_KEYS,
  type ScopeName,
  WEBHOOK_LIMIT,
  WRITE_BUDGET,
} from "./policy.ts";
import { Reporter } from "./reporter.ts";
import { numbersOf, type Rule, type RuleClaim } from "./rule.ts";
import { Scope } from "./scope.ts";
import type { ServedSecrets } from "./served-secrets.ts";
import type { GuardSettings, StrictMode } from "./settings.ts";

export interface GuardOptions {
  readonly rateLimit?: AuthRateLimit | undefined;
  readonly webhookLimit?: LockoutNumbers | undefined;
  readonly accountLimit?: LockoutNumbers | undefined;
  readonly isAllowed?: ((address: Address) => boolean) | undefined;
  readonly secrets?: ServedSecrets | undefined;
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
  /** Set by a gateway, which keeps track of where its secret is used. */
  onSecretAccepted: ((attempt: Attempt) => void) | undefined;
  readonly #settings: GuardSettings;
  readonly #scopes = new Map<ScopeName, Scope>();
  readonly #budgets = new Map<string, Budget>();

  constructor(options: GuardOptions = {}) {
    this.clock = options.clock ?? systemClock;
    this.memory = new MemoryStore(this.clock);
    this.store = options.shared?.storeFor(this.memory) ?? this.memory;
    this.#settings = {
      rateLimit: options.rateLimit ?? DEFAULT_RATE_LIMIT,
      namedOrigins: new Set(),
      webhookLimit: options.webhookLimit ?? WEBHOOK_LIMIT,
      accountLimit: options.accountLimit ?? ACCOUNT_LIMIT,
      isAllowed: options.isAllowed ?? (() => false),
      secrets: options.secrets,
      strict: options.strict ?? "off",
      maxKeys: options.maxKeys ?? MAX_KEYS,
      prefix: options.name === undefined ? "" : `named:${encodeURIComponent(options.name)}:`,
    };
  }

  get settings(): Readonly<GuardSettings> {
    return this.#settings;
  }

  /** The budgets in use, by name. */
  get budgets(): ReadonlyMap<string, Budget> {
    return this.#budgets;
  }

  scope(name: ScopeName): Scope {
    let scope = this.#scopes.get(name);
    if (!scope) {
      scope = new Scope(name, this.#settings, this.memory, this.reporter);
      this.#scopes.set(name, scope);
    }
    return scope;
  }

  /** The budget of that name. It is made when it is first asked for, with the numbers given then. */
  budget(name: string, { maxRequests, windowMs }: BudgetNumbers): Budget {
    let budget = this.#budgets.get(name);
    if (!budget) {
      const { prefix, maxKeys } = this.#settings;
      budget = this.memory.register(new Budget({ name: prefix + name, maxRequests, windowMs, maxKeys }));
      this.#budgets.set(name, budget);
    }
    return budget;
  }

  writeBudget(method: string): Budget {
    return this.budget(`write:${method}`, WRITE_BUDGET);
  }

  /** Takes new settings, keeping recorded failures and standing locks. They apply at once; Redis catches up later. */
  configure(rateLimit: AuthRateLimit, namedOrigins: Iterable<string>): Promise<unknown> {
    this.#settings.rateLimit = rateLimit;
    this.#settings.namedOrigins = new Set(namedOrigins);
    const lockouts = [...this.#scopes.values()].flatMap((scope) => scope.lockouts);
    return Promise.all(lockouts.map((lockout) => this.#configureLockout(lockout)));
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
      // Another gateway may know the client.
      if (!lock || (lock.claim.unless && this.store !== this.memory)) return undefined;
      if (lock.retryAfterMs >= (longest?.retryAfterMs ?? 0)) longest = lock;
    }
    return longest;
  }

  /** Tells the listeners that a lock was the answer to a request, and returns the refusal. */
  reportRefusal<R extends Refusal<RuleClaim>>(refusal: R, attempt: Pick<Attempt, "client" | "route">): R {
    if (refusal.reason === "locked" && this.reporter.hasListeners) {
      const { client } = attempt;
      const key = this.scope(refusal.claim.lockout.rule.scope).keyOf(client);
      this.reporter.refusal(refusal.claim, refusal.retryAfterMs, { key, address: client.address, attempt });
    }
    return refusal;
  }

  /** Clears a client's own count and lock in one scope, as far as Redis allows. */
  reset(name: ScopeName, client: Client): Eventually<unknown> {
    const scope = this.scope(name);
    return this.store.inspection.clear(scope.own, scope.keyOf(client));
  }

  spendWrite(method: string, client: Client, deviceId?: string): Eventually<BudgetDecision> {
    const key: Key = deviceId === undefined ? client.address : textKey(`${deviceId}@${formatAddress(client.address)}`);
    return andThen(this.store.spend(this.writeBudget(method), key, 1), (decision) => {
      if (decision.allowed || !this.reporter.hasListeners) return decision;
      const address = formatAddress(client.address);
      const { retryAfterMs } = decision;
      this.reporter.emit({ type: "write-refusal", method, key: key.text ?? address, address, retryAfterMs });
      return decision;
    });
  }

  #configureLockout(lockout: Lockout<Rule>): Eventually<void> {
    const numbers = numbersOf(lockout.rule.scope, lockout.rule.kind, this.#settings);
    return andThen(this.store.configure(lockout, numbers), (locked) => {
      for (const key of locked) {
        const sender = { key, address: key.text === undefined ? key : undefined, attempt: { route: "config" } };
        this.reporter.lock({ lockout, key, subject: undefined, enforced: true }, sender);
      }
    });
  }

  #end(slot: Slot<RuleClaim>, verdict: Verdict, scope: Scope, own: RuleClaim | undefined, attempt: Attempt) {
    const { client, account, keepsFailures } = attempt;
    const isCredited = !keepsFailures && !client.mayBeProxy;
    if (verdict === "right") {
      const knownAs = account && isCredited ? scope.knownAs(client, account) : undefined;
      if (knownAs) this.store.remember(knownAs);
      if (scope.name === "shared-secret") this.onSecretAccepted?.(attempt);
    }
    const locked = slot.end(verdict === "right" && !isCredited ? "free" : verdict);
    if (verdict !== "wrong" || !this.reporter.hasListeners) return locked;
    return andThen(locked, (started) => {
      const sender = { key: scope.keyOf(client), address: client.address, attempt };
      const isFormer = scope.name === "shared-secret" && this.#settings.secrets?.formerSubjectOf(attempt.guess);
      this.reporter.failure(scope.name, sender, Boolean(isFormer), own === undefined);
      for (const claim of started) this.reporter.lock(claim, sender);
      return started;
    });
  }

  /** Under `--observe`, reports the locks that would have refused an attempt. */
  #reportObservedLocks(claims: readonly RuleClaim[], attempt: Attempt): void {
    for (const claim of claims) {
      if (!claim.lockout.rule.observed) continue;
      const lock = this.memory.longestLock([{ ...claim, enforced: true }]);
      if (lock) this.reportRefusal(lock, attempt);
    }
  }
}
