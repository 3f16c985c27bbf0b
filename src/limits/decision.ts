export interface Allowed {
  readonly allowed: true;
  /** What is left of the allowance. */
  readonly remaining: number;
}

/**
 * `locked`: too many failures. `exhausted`: a budget is spent. `busy`: no verdict yet, though one that comes late
 * still counts.
 */
export interface Refused<Reason extends string = "locked" | "exhausted" | "busy"> {
  readonly allowed: false;
  readonly reason: Reason;
  readonly retryAfterMs: number;
}

export type LockoutDecision = Allowed | Refused<"locked">;
export type BudgetDecision = Allowed | Refused<"exhausted">;
/** A budget's decision, with what is left of it and the time until its window closes. */
export type Spending = BudgetDecision & { readonly remaining: number; readonly closesInMs: number };

export function spending(allowed: boolean, remaining: number, closesInMs: number): Spending {
  return allowed
    ? { allowed, remaining, closesInMs }
    : { allowed, remaining, closesInMs, reason: "exhausted", retryAfterMs: closesInMs };
}

export const BUSY: Refused<"busy"> = Object.freeze({ allowed: false, reason: "busy", retryAfterMs: 1000 });
