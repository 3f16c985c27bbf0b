import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Eventually } from "../common/eventually.ts";
import type { Budget } from "../limits/budget.ts";
import { type Allowed, BUSY, type Spending, spending } from "../limits/decision.ts";
import type { Departure } from "../limits/departure.ts";
import type { Key } from "../limits/key.ts";
import type { KnownAs } from "../limits/known-clients.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Claim, Locked, Refusal, Slot, Store, Verdict } from "../limits/store.ts";
import { VERIFY_TIMEOUT_MS } from "../limits/verify.ts";
import type { Announcements } from "./announcements.ts";
import { type Answer, LEASE_MS } from "./batch.ts";
import type { RedisClient } from "./client.ts";
import { RedisInspection } from "./inspection.ts";
import { recall, remember } from "./known.ts";
import { PendingWrites } from "./pending-writes.ts";

const LONGEST_PAUSE_MS = 40;
const leasePrefix = randomBytes(6).toString("base64url");
let leases = 0;

/**
 * The store that asks Redis. It copies each answer into this process's memory, which refuses a client that is known to
 * be locked without a trip, and decides alone during an outage. No failure is replayed afterwards, so none counts
 * twice.
 */
export class RedisStore implements Store {
  readonly inspection: RedisInspection;
  readonly #client: RedisClient;
  readonly #memory: MemoryStore;
  readonly #pendingWrites: PendingWrites;
  /**
   * Failures that this process saw between these times may never have reached Redis, so a lower count there does not
   * clear them.
   */
  readonly #unshared = { from: Number.NEGATIVE_INFINITY, until: Number.NEGATIVE_INFINITY };

  constructor(client: RedisClient, announcements: Announcements, memory: MemoryStore) {
    this.inspection = new RedisInspection(client, announcements, memory);
    this.#client = client;
    this.#memory = memory;
    this.#pendingWrites = new PendingWrites(client);
    client.onRecovery((lostData) => {
      if (lostData) Object.assign(this.#unshared, { from: Number.NEGATIVE_INFINITY, until: memory.clock.now() });
    });
  }

  check<C extends Claim>(claims: readonly C[]): Eventually<Allowed | Locked<C>> {
    return this.#withoutVoid(claims, (standing) => this.#check(standing));
  }

  takeSlot<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Slot<C> | Refusal<C>> {
    return this.#withoutVoid(claims, (standing) => this.#takeSlot(standing, departure));
  }

  remember(knownAs: KnownAs): void {
    this.#memory.remember(knownAs);
    void remember(this.#client, knownAs);
  }

  /** Drops the claim that spares known clients, if another process knows this one. */
  #withoutVoid<C extends Claim, Result>(
    claims: readonly C[],
    decide: (claims: readonly C[]) => Eventually<Result>,
  ): Eventually<Result | Locked<C>> {
    const knownAs = claims.at(-1)?.unless;
    if (!knownAs) return decide(claims);
    const others = claims.slice(0, -1);
    return (
      this.#memory.longestLock(others) ??
      recall(this.#client, knownAs).then((lifeMs) => {
        if (lifeMs > 0) this.#memory.remember(knownAs, lifeMs);
        return decide(lifeMs > 0 ? others : claims);
      })
    );
  }

  #check<C extends Claim>(claims: readonly C[]): Eventually<Allowed | Locked<C>> {
    return (
      this.#memory.longestLock(claims) ??
      this.#client.decide("check", claims).then((answers) => {
        this.#adoptAnswers(claims, answers);
        const decision = this.#memory.check(claims);
        const shared = (claims[0]?.lockout.rule.maxAttempts ?? 0) - (answers?.[0]?.used ?? 0);
        return decision.allowed
          ? { allowed: true, remaining: Math.max(1, Math.min(decision.remaining, shared)) }
          : decision;
      })
    );
  }

  fail<C extends Claim>(claims: readonly C[]): Eventually<readonly C[]> {
    if (claims.length === 0 || this.#memory.longestLock(claims)) return [];
    return this.#client
      .decide("wrong", claims)
      .then((answers) => this.#countHereToo(claims, answers, () => this.#memory.fail(claims)));
  }

  #takeSlot<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Slot<C> | Refusal<C>> {
    const entry = this.#memory.takeSlot(claims, departure);
    if (claims.length === 0 || !(entry instanceof Promise || entry.allowed)) return entry;
    return Promise.resolve(entry).then((localSlot) =>
      localSlot.allowed ? this.#leaseSlot(claims, localSlot, departure) : localSlot,
    );
  }

  spend(budget: Budget, key: Key, cost: number): Eventually<Spending> {
    const memory = this.#memory;
    if (budget.waitMs(key, memory.clock.now()) > 0) return memory.spend(budget, key, cost);
    return this.#client.decide("spend", [{ lockout: budget, key, cost }]).then((answers) => {
      const answer = answers?.[0];
      if (!answer) return memory.spend(budget, key, cost);
      memory.schedulePrune();
      budget.adopt(key, memory.clock.now(), answer.used, answer.waitMs);
      return spending(!answer.hitLimit, Math.max(0, budget.rule.maxRequests - answer.used), answer.waitMs);
    });
  }

  async #leaseSlot<C extends Claim>(
    claims: readonly C[],
    localSlot: Slot<C>,
    departure?: Departure,
  ): Promise<Slot<C> | Refusal<C>> {
    const lease = leasePrefix + (leases++).toString(36);
    for (let pauseMs = 1, waitedMs = 0; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      const answers = await this.#client.decide("takeSlot", claims, lease);
      this.#adoptAnswers(claims, answers);
      const lock = this.#memory.longestLock(claims);
      if (!lock && !answers?.[0]?.hitLimit) return this.#slotWithLease(claims, localSlot, lease);
      if (lock || departure?.hasLeft || waitedMs > VERIFY_TIMEOUT_MS + LEASE_MS) {
        localSlot.end("free");
        return lock ?? BUSY;
      }
      // Other processes hold the slots and cannot tell us when one is free, so ask again after a pause.
      waitedMs += await sleep(pauseMs * (0.5 + Math.random()), pauseMs);
    }
  }

  #slotWithLease<C extends Claim>(claims: readonly C[], localSlot: Slot<C>, lease: string): Slot<C> {
    const renewal = setInterval(() => void this.#client.decide("renew", claims, lease), LEASE_MS / 3).unref();
    let isHeld = true;
    const end = (verdict: Verdict) => {
      if (verdict === "free" && !isHeld) return [];
      isHeld = false;
      clearInterval(renewal);
      if (verdict !== "wrong") {
        this.#pendingWrites.send(verdict, claims, lease);
        return localSlot.end(verdict);
      }
      return this.#client.decide(verdict, claims, lease).then((answers) => {
        if (!answers) this.#pendingWrites.send("free", claims, lease);
        return this.#countHereToo(claims, answers, () => localSlot.end(verdict) as readonly C[]);
      });
    };
    return { allowed: true, end };
  }

  /** Counts here a failure that Redis has counted, and returns the claims that either of them locked. */
  #countHereToo<C extends Claim>(
    claims: readonly C[],
    answers: Answer[] | undefined,
    countHere: () => readonly C[],
  ): readonly C[] {
    const before = this.#memory.clock.now();
    this.#adoptAnswers(claims, answers, 1);
    const lockedHere = countHere();
    if (!answers) {
      const longestWindowMs = Math.max(...claims.map(({ lockout }) => lockout.rule.windowMs));
      if (before - this.#unshared.until > longestWindowMs) this.#unshared.from = before;
      this.#unshared.until = this.#memory.clock.now();
    }
    return claims.filter((claim, index) => answers?.[index]?.hitLimit || lockedHere.includes(claim));
  }

  readonly #isShared = (time: number): boolean => time < this.#unshared.from || time > this.#unshared.until;

  /** Takes over Redis's locks, and forgets failures that a success on another gateway has cleared. */
  #adoptAnswers(claims: readonly Claim[], answers: Answer[] | undefined, notYetCountedHere = 0): void {
    if (!answers) return;
    const now = this.#memory.clock.now();
    for (const [index, { lockout, key }] of claims.entries()) {
      const { waitMs = 0, used = 0 } = answers[index] ?? {};
      if (waitMs === 0) lockout.trim(key, this.#isShared, Math.max(0, used - notYetCountedHere));
      else if (!lockout.isLocked(key, now)) lockout.lock(key, now, waitMs);
    }
    this.#memory.schedulePrune();
  }
}
