import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Eventually } from "../common/eventually.ts";
import { VERIFY_TIMEOUT_MS } from "../limits/attempt.ts";
import type { Budget } from "../limits/budget.ts";
import { type Allowed, BUSY, type BudgetDecision } from "../limits/decision.ts";
import type { Departure } from "../limits/departure.ts";
import type { Key } from "../limits/key.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Claim, Entry, Locked, Slot, Store, Verdict } from "../limits/store.ts";
import type { Announcements } from "./announcements.ts";
import { type Answer, LEASE_MS } from "./batch.ts";
import type { Link } from "./client.ts";
import { FleetInspection } from "./inspection.ts";
import { Arrears } from "./pending-writes.ts";

const LONGEST_PAUSE_MS = 40;
const leasePrefix = randomBytes(6).toString("base64url");
let leases = 0;

/**
 * Redis decides, and this process's own counts follow along. They refuse a client already known to be locked without
 * asking, and they decide alone during an outage. No failure is replayed afterwards, so nothing counts twice.
 */
export class RedisStore extends FleetInspection implements Store {
  readonly #link: Link;
  readonly #local: MemoryStore;
  readonly #arrears: Arrears;
  /** Failures of ours between these times may be unknown to Redis, so its count cannot pardon them. */
  readonly #unshared = { from: Number.NEGATIVE_INFINITY, until: Number.NEGATIVE_INFINITY };

  constructor(link: Link, announcements: Announcements, local: MemoryStore) {
    super(link, announcements, local);
    this.#link = link;
    this.#local = local;
    this.#arrears = new Arrears(link);
    link.onRecovery((lostData) => {
      if (lostData) Object.assign(this.#unshared, { from: Number.NEGATIVE_INFINITY, until: local.clock.now() });
    });
  }

  check<C extends Claim>(claims: readonly C[]): Eventually<Allowed | Locked<C>> {
    return (
      this.#local.lockOn(claims) ??
      this.#link.decide("look", claims).then((answers) => {
        this.#follow(claims, answers);
        const decision = this.#local.check(claims);
        const shared = (claims[0]?.lockout.rule.maxAttempts ?? 0) - (answers?.[0]?.used ?? 0);
        return decision.allowed
          ? { allowed: true, remaining: Math.max(1, Math.min(decision.remaining, shared)) }
          : decision;
      })
    );
  }

  fail<C extends Claim>(claims: readonly C[]): Eventually<readonly C[]> {
    if (claims.length === 0 || this.#local.lockOn(claims)) return [];
    return this.#link
      .decide("wrong", claims)
      .then((answers) => this.#counted(claims, answers, () => this.#local.fail(claims)));
  }

  enter<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Entry<C>> {
    const entry = this.#local.enter(claims, departure);
    if (claims.length === 0 || !(entry instanceof Promise || entry.allowed)) return entry;
    return Promise.resolve(entry).then((own) => (own.allowed ? this.#enterFleet(claims, own, departure) : own));
  }

  spend(budget: Budget, key: Key): Eventually<BudgetDecision> {
    const local = this.#local;
    if (budget.waitMs(key, local.clock.now()) > 0) return local.spend(budget, key);
    return this.#link.decide("spend", [{ lockout: budget, key }]).then((answers) => {
      const answer = answers?.[0];
      if (!answer) return local.spend(budget, key);
      local.prunesLater();
      budget.adopt(key, local.clock.now(), answer.used, answer.waitMs);
      if (answer.ranOut) return { allowed: false, reason: "exhausted", retryAfterMs: answer.waitMs };
      return { allowed: true, remaining: budget.rule.maxRequests - answer.used };
    });
  }

  async #enterFleet<C extends Claim>(claims: readonly C[], own: Slot<C>, departure?: Departure): Promise<Entry<C>> {
    const lease = leasePrefix + (leases++).toString(36);
    for (let pauseMs = 1, waitedMs = 0; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      const answers = await this.#link.decide("enter", claims, lease);
      this.#follow(claims, answers);
      const lock = this.#local.lockOn(claims);
      if (!lock && !answers?.[0]?.ranOut) return this.#leased(claims, own, lease);
      if (lock || departure?.hasLeft || waitedMs > VERIFY_TIMEOUT_MS + LEASE_MS) {
        own.leave("free");
        return lock ?? BUSY;
      }
      // The slots are out on other gateways, which cannot wake us.
      waitedMs += await sleep(pauseMs * (0.5 + Math.random()), pauseMs);
    }
  }

  #leased<C extends Claim>(claims: readonly C[], own: Slot<C>, lease: string): Slot<C> {
    const renewal = setInterval(() => void this.#link.decide("renew", claims, lease), LEASE_MS / 3).unref();
    const leave = (verdict: Verdict) => {
      clearInterval(renewal);
      if (verdict !== "wrong") {
        this.#arrears.send(verdict, claims, lease);
        return own.leave(verdict);
      }
      return this.#link.decide(verdict, claims, lease).then((answers) => {
        if (!answers) this.#arrears.send("free", claims, lease);
        return this.#counted(claims, answers, () => own.leave(verdict) as readonly C[]);
      });
    };
    return { allowed: true, leave };
  }

  /** Counts here a failure that Redis has counted, and returns the claims that either of them locked. */
  #counted<C extends Claim>(
    claims: readonly C[],
    answers: Answer[] | undefined,
    countHere: () => readonly C[],
  ): readonly C[] {
    const before = this.#local.clock.now();
    this.#follow(claims, answers, 1);
    const lockedHere = countHere();
    if (!answers) {
      const longestWindowMs = Math.max(...claims.map(({ lockout }) => lockout.rule.windowMs));
      if (before - this.#unshared.until > longestWindowMs) this.#unshared.from = before;
      this.#unshared.until = this.#local.clock.now();
    }
    return claims.filter((claim, index) => answers?.[index]?.ranOut || lockedHere.includes(claim));
  }

  readonly #isShared = (time: number): boolean => time < this.#unshared.from || time > this.#unshared.until;

  /** Takes over Redis's locks, and forgets failures that a success on another gateway has cleared. */
  #follow(claims: readonly Claim[], answers: Answer[] | undefined, notYetCountedHere = 0): void {
    if (!answers) return;
    const now = this.#local.clock.now();
    for (const [index, { lockout, key }] of claims.entries()) {
      const { waitMs = 0, used = 0 } = answers[index] ?? {};
      if (waitMs === 0) lockout.trim(key, this.#isShared, Math.max(0, used - notYetCountedHere));
      else if (!lockout.isLocked(key, now)) lockout.lock(key, now, waitMs);
    }
    this.#local.prunesLater();
  }
}
