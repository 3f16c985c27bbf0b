/** Monotonic time. Tests hand in one that they move by hand. */
export interface Clock {
  /** Milliseconds from an arbitrary start. Never goes back. */
  now(): number;
  /** Runs `task` once, no sooner than `delayMs` from now, and returns the means to cancel it. */
  after(delayMs: number, task: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** The last reading of each `performance` object that has been in use. Fake timers bring their own. */
const lastReadings = new WeakMap<object, number>();
let source = performance;
let lastReading = Math.floor(source.now());
let elapsedMs = 0;

/** Adds up how far `performance.now()` has moved. Whole milliseconds keep waits exact, where fractions would round. */
function now(): number {
  const current = performance;
  const reading = Math.floor(current.now());
  if (current !== source) {
    lastReadings.set(source, lastReading);
    lastReading = lastReadings.get(current) ?? 0;
    source = current;
  }
  elapsedMs += Math.max(0, reading - lastReading);
  lastReading = reading;
  return elapsedMs;
}

function after(delayMs: number, task: () => void): () => void {
  const due = now() + delayMs;
  const arm = (ms: number) => {
    const armed = setTimeout(fire, Math.min(ms, LONGEST_TIMER_MS));
    return delayMs > 0 ? armed.unref() : armed;
  };
  const fire = () => {
    // Node's timers can fire a millisecond early.
    const left = due - now();
    if (left > 0) timer = arm(left);
    else task();
  };
  let timer = arm(delayMs);
  return () => clearTimeout(timer);
}

/** The process's monotonic clock, or a test's fake timers. Only a task that is due at once keeps the process alive. */
export const systemClock: Clock = { now, after };

/** Runs `task` every `intervalMs` until the returned function is called. */
export function every(clock: Clock, intervalMs: number, task: () => void): () => void {
  const run = () => {
    cancel = clock.after(intervalMs, run);
    task();
  };
  let cancel = clock.after(intervalMs, run);
  return () => cancel();
}
