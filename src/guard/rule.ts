import { formatAddress } from "../identity/address.ts";
import type { Key } from "../limits/key.ts";
import type { LockoutRule } from "../limits/lockout.ts";
import type { Claim } from "../limits/store.ts";
import type { ScopeName } from "./policy.ts";

/** Which of a scope's rules: the client's own, its group's, a warden's for other sites' pages, or strict mode's two. */
export type RuleKind = "client" | "group" | "cross-origin" | "daily" | "global";

/** A lockout's numbers, and its place in a scope. */
export interface Rule extends LockoutRule {
  readonly scope: ScopeName;
  readonly kind: RuleKind;
  /** Whether it only reports what it would refuse, as strict mode's rules do under `--observe`. */
  readonly observed: boolean;
}

export type RuleClaim = Claim<Rule>;

/** A key as people read it. Under a group's rule, an address stands for its /64. */
export function labelOf(key: Key, rule?: Rule): string {
  return key.text ?? formatAddress(key) + (rule?.kind === "group" ? "/64" : "");
}
