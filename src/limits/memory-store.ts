import type { Clock } from "../common/clock.ts";
import type { Eventually } from "../common/eventually.ts";
import type { Budget } from "./budget.ts";
import type { Allowed, BudgetDecision } from "./decision.ts";
import type { Departure } from "./departure.ts";
import type { Key } from "./key.ts";
import type { Listing, Page, Standing } from "./listing.ts";
import type { Lockout, Pick } from "./lockout.ts";
import type { Claim, Entry, Locked, Store, Verdict } from "./store.ts";
import { type Counts, Turnstile } from "./turnstile.ts";

const PRUNE_INTERVAL_MS = 10_000;
const NO_CLAIMS: readonly never[] = [];

/** The counts of this process. It reads the clock for the mechanisms, and prunes them while they hold anything. */
export class MemoryStore implements Store, Counts {
  readonly clock: Clock;
  readonly #turnstile = new Turnstile(this);
  readonly #limits: (Lockout | Budget)[] = [];
  #pruneIsDue = false;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Takes a limit into this store's care. */
  keep<Limit extends Lockout | Budget>(limit: Limit): Limit {
    this.#limits.push(limit);
    return limit;
  }

  named(name: string): (Lockout | Budget)[] {
    return this.#limits.filter(({ rule }) => rule.name === name);
  }

  lockOn<C extends Claim>(claims: readonly C[], now = this.clock.now()): Locked<C> | undefined {
    let longest: Locked<C> | undefined;
    for (const claim of claims) {
      const retryAfterMs = claim.binding ? claim.lockout.waitMs(claim.key, now) : 0;
      if (retryAfterMs > (longest?.retryAfterMs ?? 0))
        longest = { allowed: false, reason: "locked", retryAfterMs, claim };
    }
    return longest;
  }

  remaining(claim: Claim, now = this.clock.now()): number {
    return claim.lockout.remaining(claim.key, now);
  }

  check<C extends Claim>(claims: readonly C[]): Allowed | Locked<C> {
    const now = this.clock.now();
    const own = claims[0];
    return this.lockOn(claims, now) ?? { allowed: true, remaining: own ? this.remaining(own, now) : 0 };
  }

  fail<C extends Claim>(claims: readonly C[]): readonly C[] {
    const now = this.clock.now();
    for (let i = 0; i < claims.length; i++) {
      const { lockout, key, binding } = claims[i]!;
      if (binding && lockout.isLocked(key, now)) return NO_CLAIMS;
    }
    return this.#count(claims, now);
  }

  #count<C extends Claim>(claims: readonly C[], now: number): readonly C[] {
    let locked: readonly C[] = NO_CLAIMS;
    for (let i = 0; i < claims.length; i++) {
      const claim = claims[i]!;
      if (!claim.binding && claim.lockout.isLocked(claim.key, now)) continue;
      if (claim.lockout.fail(claim.key, now, claim.subject)) locked = locked.concat(claim);
    }
    this.prunesLater();
    return locked;
  }

  record<C extends Claim>(claims: readonly C[], verdict: Verdict): readonly C[] {
    if (verdict === "wrong") return this.fail(claims);
    if (verdict === "right") for (const claim of claims) claim.lockout.succeed(claim.key, claim.subject);
    return NO_CLAIMS;
  }

  enter<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Entry<C>> {
    this.prunesLater();
    return this.#turnstile.enter(claims, departure);
  }

  spend(budget: Budget, key: Key): BudgetDecision {
    this.prunesLater();
    return budget.spend(key, this.clock.now());
  }

  standing(lockout: Lockout, key: Key): Standing {
    const now = this.clock.now();
    return { key, used: lockout.rule.maxAttempts - lockout.remaining(key, now), waitMs: lockout.waitMs(key, now) };
  }

  listLocks(lockout: Lockout, page: Page): Listing {
    return lockout.listLocks(page, this.clock.now());
  }

  listNearLocks(lockout: Lockout, page: Page): Listing {
    return lockout.listNearLocks(page, this.clock.now());
  }

  listBuckets(budget: Budget, page: Page, test?: (key: Key) => boolean): Listing {
    return budget.list(page, this.clock.now(), test);
  }

  unlock(lockout: Lockout, pick: Pick): Key[] {
    return lockout.unlock(pick, this.clock.now());
  }

  refill(budget: Budget, pick: Pick): Key[] {
    return budget.refill(pick, this.clock.now());
  }

  /** The timer stops once every table is empty, so a limiter that is dropped needs no disposal. */
  prunesLater(): void {
    if (this.#pruneIsDue) return;
    this.#pruneIsDue = true;
    this.clock.after(PRUNE_INTERVAL_MS, this.#prune);
  }

  readonly #prune = (): void => {
    this.#pruneIsDue = false;
    this.#turnstile.shrink();
    for (const limit of this.#limits) if (limit.prune(this.clock.now())) this.prunesLater();
  };
}

/** State that several processes share. It stands in front of a process's own counts, and falls back on them. */
export interface SharedState {
  storeFor(local: MemoryStore): Store;
}

/** Shared state as a gateway uses it: with its health, and a way to tell the other gateways something. */
export interface Fleet extends SharedState {
  readonly isAvailable: boolean;
  announce(message: string): Promise<void>;
  onAnnouncement(listener: (message: string) => void): void;
  close(): Promise<void>;
}
