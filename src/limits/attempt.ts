import type { Clock } from "./clock.ts";
import { BUSY, type Refused } from "./decision.ts";
import { andThen, type Eventually } from "./eventually.ts";
import type { Verdict } from "./store.ts";

export const VERIFY_TIMEOUT_MS = 10_000;

/** Says whether a credential is right. */
export type Verifier = () => boolean | PromiseLike<boolean>;

/** `allowed` only when the verifier ran and said yes. */
export type Outcome =
  | { readonly allowed: true }
  | { readonly allowed: false; readonly reason: "wrong" }
  | Refused<"locked">
  | Refused<"busy">;

/** Tells when whoever made an attempt has left. Cheaper than an `AbortSignal`, which most attempts never need. */
export interface Departure {
  readonly hasLeft: boolean;
  /** Returns the means to stop listening. */
  onLeave(listener: () => void): () => void;
}

/** A slot that has been taken, and the means to count a failure after giving it back. */
export interface Turn {
  readonly allowed: true;
  end(verdict: Verdict): Eventually<unknown>;
  failLate(): Eventually<unknown>;
}

const RIGHT: Outcome = Object.freeze({ allowed: true });
export const WRONG = Object.freeze({ allowed: false, reason: "wrong" } as const);

/** Runs a verifier in its turn. Whether it answers, throws, hangs or loses its client, the slot goes back. */
export function verifyInTurn(turn: Turn, verify: Verifier, clock: Clock, departure?: Departure): Eventually<Outcome> {
  if (departure?.hasLeft) return andThen(turn.end("free"), () => BUSY);
  let answer: unknown;
  try {
    answer = verify();
  } catch (error) {
    return giveBackAndThrow(turn, error);
  }
  return isThenable(answer) ? awaitAnswer(turn, answer, clock, departure) : judge(turn, answer);
}

/** For a verdict that comes from elsewhere: the slot goes back if it is slow, and a late `wrong` still counts. */
export function awaitVerdict(turn: Turn, clock: Clock): (verdict: Verdict) => Eventually<unknown> {
  let state: "held" | "given back" | "judged" = "held";
  const cancelTimeout = clock.after(VERIFY_TIMEOUT_MS, () => {
    state = "given back";
    void turn.end("free");
  });
  return (verdict) => {
    const before = state;
    state = "judged";
    cancelTimeout();
    if (before === "held") return turn.end(verdict);
    return before === "given back" && verdict === "wrong" ? turn.failLate() : undefined;
  };
}

function judge(turn: Turn, answer: unknown): Eventually<Outcome> {
  if (answer === true) return andThen(turn.end("right"), () => RIGHT);
  if (!answer) return andThen(turn.end("wrong"), () => WRONG);
  // An object such as { ok: false } is truthy, and must not let anyone in.
  return giveBackAndThrow(turn, new TypeError(`a verifier must return true or false, not a ${typeof answer}`));
}

function giveBackAndThrow(turn: Turn, error: unknown): Eventually<never> {
  return andThen(turn.end("free"), () => {
    throw error;
  });
}

function awaitAnswer(turn: Turn, pending: PromiseLike<unknown>, clock: Clock, departure?: Departure): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    let ended = false;
    const end = (outcome: () => Eventually<Outcome>) => {
      if (ended) return;
      ended = true;
      cancelTimeout();
      stopListening?.();
      try {
        resolve(outcome());
      } catch (error) {
        reject(error);
      }
    };
    const giveUp = () => end(() => andThen(turn.end("free"), () => BUSY));
    const cancelTimeout = clock.after(VERIFY_TIMEOUT_MS, giveUp);
    const stopListening = departure?.onLeave(giveUp);
    pending.then(
      (answer) => {
        // A guess was compared even if nobody waited for the result.
        if (ended && !answer) void turn.failLate();
        end(() => judge(turn, answer));
      },
      (error) => end(() => giveBackAndThrow(turn, error)),
    );
  });
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === "object" && typeof (value as PromiseLike<unknown> | null)?.then === "function";
}
