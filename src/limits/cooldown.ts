import type { Clock } from "../common/clock.ts";

export interface CooldownOptions {
  /** The least time from the start of one cycle to the start of the next. */
  readonly cooldownMs: number;
  /** A cycle that runs for longer is reported, and no longer holds up the next. */
  readonly timeoutMs: number;
  readonly clock: Clock;
  /** One cycle. `signal` aborts if it times out. */
  run(signal: AbortSignal): unknown;
  onError(error: unknown): void;
}

export interface Scheduled {
  /** Whether the request merged into one that was already pending. */
  readonly coalesced: boolean;
  /** The time until the cycle starts. */
  readonly delayMs: number;
}

/** Runs a task on request, with a least time between starts. An early request is put off or merged, never refused. */
export class Cooldown {
  readonly #options: CooldownOptions;
  #earliestStart = Number.NEGATIVE_INFINITY;
  #pending = false;
  #running = false;
  #cancelTimer: (() => void) | undefined;

  constructor(options: CooldownOptions) {
    this.#options = options;
  }

  /** The time until the pending cycle starts, if there is one. */
  get pendingInMs(): number | undefined {
    return this.#pending ? this.#delayMs() : undefined;
  }

  request(): Scheduled {
    const coalesced = this.#pending;
    this.#pending = true;
    if (!coalesced && !this.#running) this.#schedule();
    return { coalesced, delayMs: this.#delayMs() };
  }

  /** Drops the pending cycle. */
  cancel(): void {
    this.#pending = false;
    this.#cancelTimer?.();
  }

  #delayMs(): number {
    return Math.max(0, Math.ceil(this.#earliestStart - this.#options.clock.now()));
  }

  #schedule(): void {
    this.#cancelTimer = this.#options.clock.after(this.#delayMs(), () => void this.#cycle());
  }

  async #cycle(): Promise<void> {
    const { clock, cooldownMs, timeoutMs, run, onError } = this.#options;
    this.#pending = false;
    this.#running = true;
    this.#earliestStart = clock.now() + cooldownMs;

    const overdue = new AbortController();
    const cancelTimeout = clock.after(timeoutMs, () => overdue.abort(new Error(`still running after ${timeoutMs} ms`)));
    try {
      const timedOut = new Promise((_, reject) => {
        overdue.signal.onabort = () => reject(overdue.signal.reason);
      });
      await Promise.race([run(overdue.signal), timedOut]);
    } catch (error) {
      onError(error);
    } finally {
      cancelTimeout();
      this.#running = false;
      if (this.#pending) this.#schedule();
    }
  }
}
