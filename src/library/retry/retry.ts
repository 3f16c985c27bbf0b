// Runs in a browser, so it uses nothing of Node's.
import { retryAfterMs } from "../../wire/retry-after.ts";

export interface RetryOptions {
  /** Stops the waiting; `retry` then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** How long to keep trying, from the call. A wait that would end later is not begun. Default: ten minutes. */
  readonly deadlineMs?: number | undefined;
  /** Called before each wait. */
  readonly onWait?: ((waitMs: number, refusal: unknown) => void) | undefined;
  /** For tests: monotonic time, and a timer that returns the means to cancel it. */
  readonly clock?: RetryClock | undefined;
}

interface RetryClock {
  now(): number;
  after(delayMs: number, task: () => void): () => void;
}

const DEFAULT_DEADLINE_MS = 600_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Keeps a server that says "retry after 0" from being hammered. */
const SHORTEST_WAIT_MS = 50;

/** Unlike the gateway's timers these hold the process open, because the caller is waiting for them. */
const waitingClock: RetryClock = {
  now: () => performance.now(),
  after(delayMs, task) {
    const timer = setTimeout(task, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/**
 * Runs `operation` again for as long as it is refused with a wait, whether it throws the refusal or returns it, as
 * `fetch` does. Anything else, a wrong credential included, is passed on at once; so is the last refusal.
 *
 * @example
 * const response = await retry(() => fetch(url), { deadlineMs: 60_000 });
 */
export async function retry<T>(operation: () => T | PromiseLike<T>, options: RetryOptions = {}): Promise<T> {
  const { signal, onWait, clock = waitingClock, deadlineMs = DEFAULT_DEADLINE_MS, ...unknown } = options;
  const [stray] = Object.keys(unknown);
  if (stray) throw new TypeError(`unknown option "${stray}"; the options are signal, deadlineMs, onWait`);
  if (!(deadlineMs >= 0)) throw new RangeError("deadlineMs must be a number of milliseconds");
  const deadline = clock.now() + deadlineMs;
  for (;;) {
    signal?.throwIfAborted();
    const result = await (async () => operation())().then(
      (value) => ({ threw: false, value }) as const,
      (value: unknown) => ({ threw: true, value }) as const,
    );
    const asked =
      (result.threw || isRefusal(result.value)) && mayRetry(result.value) ? retryAfterMs(result.value) : undefined;
    const left = deadline - clock.now();
    if (asked === undefined || Math.max(asked, SHORTEST_WAIT_MS) > left) {
      if (result.threw) throw result.value;
      return result.value;
    }
    const waitMs = Math.min(withJitter(asked), left);
    onWait?.(waitMs, result.value);
    // An unread body would hold its connection for the whole wait.
    if (result.value instanceof Response) result.value.body?.cancel().catch(() => {});
    const due = clock.now() + waitMs;
    while (clock.now() < due) await sleep(due - clock.now(), clock, signal);
  }
}

/** A successful result may mention a wait, in a list of locks, say, without asking for one. */
function isRefusal(value: unknown): boolean {
  const { ok, allowed, status, statusCode, jsonrpc, error } = Object(value);
  return ok === false || allowed === false || (status ?? statusCode) >= 400 || Boolean(jsonrpc && error);
}

/** Repeating a wrong credential only spends the allowance, whatever else its error says. */
function mayRetry(refusal: unknown): boolean {
  const { details, retryable, retryAfterMs: stated } = Object(Object(refusal).error ?? refusal);
  const code = String(Object(details).code);
  return code === "AUTH_RATE_LIMITED" || !(code.startsWith("AUTH_") || (retryable === false && stated !== undefined));
}

/** Up to a tenth more, so that clients refused together do not return together. Never less. */
function withJitter(ms: number): number {
  return Math.ceil(
    Math.max(ms, SHORTEST_WAIT_MS) + Math.random() * Math.min(Math.max(ms / 10, SHORTEST_WAIT_MS), 5000),
  );
}

function sleep(ms: number, clock: RetryClock, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      cancel();
      reject(signal?.reason);
    };
    const cancel = clock.after(Math.ceil(ms), () => {
      signal?.removeEventListener("abort", abort);
      resolve();
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}
