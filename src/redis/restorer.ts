import { Budget } from "../limits/budget.ts";
import type { Key } from "../limits/key.ts";
import { Lockout } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Announcements } from "./announcements.ts";
import type { Counted } from "./batch.ts";
import type { RedisClient } from "./client.ts";
import { STEP } from "./scan.ts";

const CROSSING_MS = 5000;
const EVERYTHING = { offset: 0, limit: Number.POSITIVE_INFINITY };

/**
 * Gives Redis the locks and buckets that this process holds, after an outage or a loss of data. That is safe to repeat, and
 * for every process to do. A failure is not, so it stays with the process that saw it.
 */
export class Restorer {
  readonly #client: RedisClient;
  readonly #announcements: Announcements;
  readonly #memory: MemoryStore;
  #restoredAt = Number.NEGATIVE_INFINITY;
  #running: Promise<void> | undefined;

  constructor(client: RedisClient, announcements: Announcements, memory: MemoryStore) {
    this.#client = client;
    this.#announcements = announcements;
    this.#memory = memory;
    client.onGap(() => {
      const running: Promise<void> = this.#restoreAll(this.#running).then(() => {
        if (this.#running === running) this.#running = undefined;
      });
      this.#running = running;
    });
  }

  get isRunning(): boolean {
    return this.#running !== undefined;
  }

  /** An unlock that is heard of now may have crossed with a restore, which then put the lock back. */
  get hasJustRestored(): boolean {
    return performance.now() - this.#restoredAt < CROSSING_MS;
  }

  async finished(): Promise<void> {
    while (this.#running) await this.#running;
  }

  /** Sends one key as it stands now. */
  restore(limit: Counted, key: Key): Promise<unknown> | undefined {
    const now = this.#memory.clock.now();
    const { used, waitMs } = limit.stateOf(key, now);
    if (waitMs === 0) return undefined;
    this.#restoredAt = performance.now();
    return this.#client.decide(
      "restore",
      [{ lockout: limit, key }],
      limit instanceof Budget ? { used, waitMs } : waitMs,
    );
  }

  async #restoreAll(earlier: Promise<void> | undefined): Promise<void> {
    await earlier;
    const { limits, inspection } = this.#memory;
    for (const limit of limits) {
      if (!(limit instanceof Lockout || limit instanceof Budget)) continue;
      const { entries } =
        limit instanceof Budget ? inspection.listBuckets(limit, EVERYTHING) : inspection.listLocks(limit, EVERYTHING);
      for (let from = 0; from < entries.length; from += STEP) {
        // What was unlocked meanwhile must not be put back.
        if (!(await this.#announcements.catchUp())) return;
        await Promise.all(entries.slice(from, from + STEP).map(({ key }) => this.restore(limit, key)));
      }
    }
  }
}
