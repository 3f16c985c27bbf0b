/** Monotonic time. Tests hand in one that they move by hand. */
export interface Clock {
  /** Milliseconds from an arbitrary start. Never goes back. */
  now(): number;
  /** Runs `task` once, no sooner than `delayMs` from now, and returns the means to cancel it. */
  after(delayMs: number, task: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;
// The global is a getter, which is too slow to call for each decision.
const { process } = globalThis;

let source = process.hrtime;
let startSeconds = source()[0];
let offsetMs = 0;
let latestMs = 0;

/** Whole milliseconds keep waits exact, where sums of fractions would round. */
function now(): number {
  const { hrtime } = process;
  const time = hrtime();
  const ms = (time[0] - startSeconds) * 1000 + ((time[1] / 1e6) | 0) + offsetMs;
  if (hrtime === source && ms >= latestMs) latestMs = ms;
  else changeSource(time);
  return latestMs;
}

/** Carries on from the latest reading when a test installs, resets or removes fake timers. */
function changeSource([seconds, nanoseconds]: [number, number]): void {
  source = process.hrtime;
  const fractionMs = (nanoseconds / 1e6) | 0;
  // Jest's, Vitest's and Sinon's fakes have a `clock`. They start at zero, so their reading is time that has passed.
  if ("clock" in source) latestMs += Math.max(seconds * 1000 + fractionMs, 0);
  startSeconds = seconds;
  offsetMs = latestMs - fractionMs;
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
