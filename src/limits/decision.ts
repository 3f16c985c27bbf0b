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

export const BUSY: Refused<"busy"> = Object.freeze({ allowed: false, reason: "busy", retryAfterMs: 1000 });
