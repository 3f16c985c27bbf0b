import type { Clock } from "../common/clock.ts";
import { andThen, type Eventually } from "../common/eventually.ts";
import { BUSY, type Refused } from "./decision.ts";
import type { Departure } from "./departure.ts";
import type { Verdict } from "./store.ts";

/** How long a client waits for a verdict before it is told to try again. */
export const VERIFY_TIMEOUT_MS = 10_000;
/** How much longer the slot is held for that verdict. Only a verifier or an upstream that hangs takes so long. */
export const LATE_VERDICT_MS = 60_000;

/** Says whether a credential is right. */
export type Verifier = () => boolean | PromiseLike<boolean>;

/** `allowed` only when the verifier ran and said yes. */
export type Outcome =
  | { readonly allowed: true }
  | { readonly allowed: false; readonly reason: "wrong" }
  | Refused<"locked">
  | Refused<"busy">;

/** A slot that has been taken, and the means to count a failure after giving it back. */
export interface Turn {
  readonly allowed: true;
  end(verdict: Verdict): Eventually<unknown>;
  failLate(): Eventually<unknown>;
}

const RIGHT: Outcome = Object.freeze({ allowed: true });
export const WRONG = Object.freeze({ allowed: false, reason: "wrong" } as const);

/** Runs a verifier in its turn. The slot is held until the verifier ends, even if its client has left. */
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

/** For a verdict that comes from elsewhere: the first call ends the turn, and later ones do nothing. */
export function endOnce(turn: Turn): (verdict: Verdict) => Eventually<unknown> {
  let hasEnded = false;
  return (verdict) => {
    if (hasEnded) return undefined;
    hasEnded = true;
    return turn.end(verdict);
  };
}

function judge(turn: Pick<Turn, "end">, answer: unknown): Eventually<Outcome> {
  if (answer === true) return andThen(turn.end("right"), () => RIGHT);
  if (!answer) return andThen(turn.end("wrong"), () => WRONG);
  // An object such as { ok: false } is truthy, and must not let anyone in.
  return giveBackAndThrow(turn, new TypeError(`a verifier must return true or false, not a ${typeof answer}`));
}

function giveBackAndThrow(turn: Pick<Turn, "end">, error: unknown): Eventually<never> {
  return andThen(turn.end("free"), () => {
    throw error;
  });
}

function awaitAnswer(turn: Turn, pending: PromiseLike<unknown>, clock: Clock, departure?: Departure): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    let holdsSlot = true;
    const stopListening = departure?.onLeave(() => resolve(BUSY));
    let cancelTimer = clock.after(VERIFY_TIMEOUT_MS, () => {
      resolve(BUSY);
      cancelTimer = clock.after(LATE_VERDICT_MS, () => {
        end("free");
        holdsSlot = false;
      });
    });
    function end(verdict: Verdict): Eventually<unknown> {
      cancelTimer();
      stopListening?.();
      if (holdsSlot) return turn.end(verdict);
      // A guess was compared, however late the answer comes.
      return verdict === "wrong" ? turn.failLate() : undefined;
    }
    Promise.resolve(pending)
      .then(
        (answer) => judge({ end }, answer),
        (error) => giveBackAndThrow({ end }, error),
      )
      .then(resolve, reject);
  });
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === "object" && typeof (value as PromiseLike<unknown> | null)?.then === "function";
}
