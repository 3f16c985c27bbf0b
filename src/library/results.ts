import type { BudgetDecision, LockoutDecision, Spending } from "../limits/decision.ts";
import type { Outcome } from "../limits/verify.ts";

/** A limiter's methods, each answering with a promise. */
export type Asynchronous<Limiter> = {
  [Method in keyof Limiter]: Limiter[Method] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** A decision as the public API gives it: without the claim that a lock carries internally. */
export function plain<D extends LockoutDecision | Outcome>(decision: D): D {
  if (decision.allowed || decision.reason !== "locked") return decision;
  return { allowed: false, reason: "locked", retryAfterMs: decision.retryAfterMs } as D;
}

export function plainSpending({ allowed, remaining, closesInMs }: Spending): BudgetDecision {
  return allowed ? { allowed, remaining } : { allowed, reason: "exhausted", retryAfterMs: closesInMs };
}
