/** A clock that moves only when told to. Timers that are due run in order after each jump, as after a stall. */
export class ManualClock {
  #start;
  #now;
  #timers = new Set();

  constructor(start = 0) {
    this.#start = start;
    this.#now = start;
  }

  now = () => this.#now;

  after = (delayMs, task) => {
    const timer = { due: this.#now + delayMs, task };
    this.#timers.add(timer);
    if (delayMs <= 0) setImmediate(() => this.advance(0));
    return () => this.#timers.delete(timer);
  };

  get pending() {
    return this.#timers.size;
  }

  /** Moves to so many milliseconds after the start. With no time, it stays. */
  advanceTo(elapsedMs) {
    if (elapsedMs === undefined) return;
    const ms = this.#start + elapsedMs - this.#now;
    if (ms < 0) throw new RangeError(`the clock is already ${-ms} ms past ${elapsedMs}`);
    this.advance(ms);
  }

  advance(ms) {
    this.#now += ms;
    const due = [...this.#timers].filter((timer) => timer.due <= this.#now).sort((a, b) => a.due - b.due);
    for (const timer of due) if (this.#timers.delete(timer)) timer.task();
  }
}

/** Lets pending promises and immediates run. */
export const settle = () => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
