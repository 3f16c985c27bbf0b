import type { Key } from "../limits/key.ts";
import type { Lockout } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Claim } from "../limits/store.ts";
import type { Answer, Answers } from "./batch.ts";

/** Keeps this process's lockouts in step with Redis's answers: every lock that it has met, and its own failures. */
export class OwnCopy {
  readonly #memory: MemoryStore;
  /** Redis may lack the failures that this process saw between these times, so a lower count there does not clear them. */
  #unsharedFrom = Number.NEGATIVE_INFINITY;
  #unsharedUntil = Number.NEGATIVE_INFINITY;

  constructor(memory: MemoryStore) {
    this.#memory = memory;
  }

  /** Takes over Redis's locks, and forgets failures that a success on another gateway has cleared. */
  adopt(claims: readonly Claim[], answers: Answers, notYetCountedHere = 0): void {
    if (!answers) return;
    let index = 0;
    for (const { lockout, key } of claims) this.adoptOne(lockout, key, answers[index++] as Answer, notYetCountedHere);
  }

  adoptOne(lockout: Lockout, key: Key, { waitMs, used }: Answer, notYetCountedHere = 0): void {
    if (waitMs <= 0) return lockout.trim(key, this.#isShared, Math.max(0, used - notYetCountedHere));
    const now = this.#memory.clock.now();
    if (!lockout.isLocked(key, now)) lockout.lock(key, now, waitMs);
    this.#memory.schedulePrune();
  }

  /** A failure has been counted here, from `startedAt` until now, that Redis may have missed. */
  noteUnshared(startedAt: number): void {
    const windows = this.#memory.limits.map(({ rule }) => ("windowMs" in rule ? rule.windowMs : 0));
    if (startedAt - this.#unsharedUntil > Math.max(...windows)) this.#unsharedFrom = startedAt;
    this.#unsharedUntil = this.#memory.clock.now();
  }

  noteLostData(): void {
    this.#unsharedFrom = Number.NEGATIVE_INFINITY;
    this.#unsharedUntil = this.#memory.clock.now();
  }

  readonly #isShared = (time: number): boolean => time < this.#unsharedFrom || time > this.#unsharedUntil;
}
