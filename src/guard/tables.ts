import type { Clock } from "../common/clock.ts";
import { parseRange } from "../identity/range.ts";
import { Budget, type BudgetNumbers } from "../limits/budget.ts";
import { type Key, textKey } from "../limits/key.ts";
import { type KnownRule, KnownSet } from "../limits/known-set.ts";
import { Lockout, type ReleaseCause } from "../limits/lockout.ts";
import { MemoryStore } from "../limits/memory-store.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { Store } from "../limits/store.ts";
import { MAX_KEYS, type ScopeName } from "./policy.ts";
import type { Reporter } from "./reporter.ts";
import { labelOf, type PolicyTable, type Rule, type ScopedRule } from "./rule.ts";
import { Scope } from "./scope.ts";

/** Keeps what must outlive the process: for each table's name, keys that each have some time left. */
export interface Disk {
  read(name: string): Iterable<readonly [key: string, lifeMs: number]>;
  /** A life of 0 deletes the key. */
  write(name: string, key: string, lifeMs: number): void;
}

export interface TablesOptions {
  readonly policyOf: PolicyTable;
  readonly maxKeys?: number | undefined;
  readonly shared?: SharedState | undefined;
  readonly disk?: Disk | undefined;
  /** Starts the name of each lockout and known set, and so keeps guards apart in Redis. */
  readonly prefix?: string | undefined;
  /** Starts the name of each budget. */
  readonly budgetPrefix?: string | undefined;
}

/** A guard's lockouts, budgets and known sets. Each is made when it is first asked for, with what the disk has of it. */
export class Tables {
  /** The counts that decide: this process's memory, or Redis in front of it. */
  readonly store: Store;
  readonly budgets = new Map<string, Budget>();
  readonly #scopes = new Map<ScopeName, Scope>();
  readonly #options: TablesOptions;
  readonly #memory: MemoryStore;
  readonly #reporter: Reporter;
  readonly #knownSets = new Map<string, KnownSet>();
  #policyOf: PolicyTable;

  constructor(options: TablesOptions, clock: Clock, reporter: Reporter) {
    this.#options = options;
    this.#reporter = reporter;
    this.#memory = new MemoryStore(clock);
    this.#policyOf = options.policyOf;
    this.store = options.shared?.storeFor(this.#memory) ?? this.#memory;
  }

  scope(name: ScopeName): Scope {
    return this.#scopes.get(name) ?? this.#addScope(name);
  }

  /** Returns the scopes that are in use. They keep their lockouts, whose numbers are not changed here. */
  replacePolicy(policyOf: PolicyTable): Scope[] {
    this.#policyOf = policyOf;
    for (const [name, { lockouts, known }] of this.#scopes)
      this.#scopes.set(name, new Scope(policyOf(name), lockouts, known));
    return [...this.#scopes.values()];
  }

  budget(name: string, { maxRequests, windowMs }: BudgetNumbers): Budget {
    const { budgetPrefix = "", maxKeys = MAX_KEYS } = this.#options;
    const budget =
      this.budgets.get(name) ??
      this.#memory.register(new Budget({ name: budgetPrefix + name, maxRequests, windowMs, maxKeys }));
    this.budgets.set(name, budget);
    return budget;
  }

  knownSet(rule: KnownRule): KnownSet {
    return this.#knownSets.get(rule.name) ?? this.#addKnownSet(rule);
  }

  /** Writes down a lock that has started, or with 0 one that has ended, if its rule is kept on disk. */
  saveLock(rule: ScopedRule, key: Key, lifeMs: number): void {
    this.#diskFor(rule)?.write(rule.name, labelOf(key, rule), lifeMs);
  }

  #addScope(name: ScopeName): Scope {
    const policy = this.#policyOf(name);
    const lockouts = policy.rules.map((rule) => this.#addLockout(name, rule));
    const scope = new Scope(policy, lockouts, policy.known && this.knownSet(policy.known.rule));
    this.#scopes.set(name, scope);
    return scope;
  }

  #addLockout(
    scope: ScopeName,
    { numbers, keyOf: _keyOf, subjectOf: _subjectOf, ...flags }: Rule,
  ): Lockout<ScopedRule> {
    const { prefix = "", maxKeys = MAX_KEYS } = this.#options;
    const { maxAttempts, windowMs, lockoutMs } = numbers;
    const rule = {
      name: `${prefix}${scope}:${flags.kind}`,
      maxAttempts,
      windowMs,
      lockoutMs,
      maxKeys,
      scope,
      ...flags,
    };
    const onRelease = (key: Key, cause: ReleaseCause) => {
      this.saveLock(rule, key, 0);
      this.#reporter.release(rule, key, cause);
    };
    const lockout = this.#memory.register(new Lockout(rule, onRelease));
    for (const [label, lifeMs] of this.#diskFor(rule)?.read(rule.name) ?? []) {
      lockout.lock(parseRange(label)?.base ?? textKey(label), this.#memory.clock.now(), Math.min(lifeMs, lockoutMs));
      this.#memory.schedulePrune();
    }
    return lockout;
  }

  /** With Redis the locks are there, and may have been lifted while this process was away. */
  #diskFor({ isKeptOnDisk }: ScopedRule): Disk | undefined {
    return isKeptOnDisk && !this.#options.shared ? this.#options.disk : undefined;
  }

  #addKnownSet(rule: KnownRule): KnownSet {
    const disk = rule.keptIn.includes("disk") ? this.#options.disk : undefined;
    const name = (this.#options.prefix ?? "") + rule.name;
    const save = (list: Key, member: string, lifeMs: number) => disk?.write(name, `${list.text} ${member}`, lifeMs);
    const known = this.#memory.register(new KnownSet({ ...rule, name }, this.#memory.clock, save));
    for (const [key, lifeMs] of disk?.read(name) ?? []) {
      const [list = "", ...member] = key.split(" ");
      known.restore(known.as(member.join(" "), textKey(list)), lifeMs);
    }
    this.#knownSets.set(rule.name, known);
    return known;
  }
}
