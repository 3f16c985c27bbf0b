import { formatAddress, isIPv4 } from "../identity/address.ts";
import type { Key } from "../limits/key.ts";
import type { LockoutNumbers, LockoutRule } from "../limits/lockout.ts";
import type { Claim } from "../limits/store.ts";
import {
  ACCOUNT_CLIENT_ATTEMPTS,
  GROUP_MEMBERS,
  type ScopeName,
  STRICT_DAILY_LIMIT,
  STRICT_GLOBAL_LIMIT,
} from "./policy.ts";
import type { GuardSettings } from "./settings.ts";

/**
 * Which of a scope's rules: the client's own, its group's, a warden's for other sites' pages, strict mode's two, or the
 * same two for an account.
 */
export type RuleKind = "client" | "group" | "cross-origin" | "daily" | "global" | "account" | AccountClientKind;

/** The rules on what one client tries at one account. */
export const ACCOUNT_CLIENT_KINDS = ["account-client", "account-cross-origin"] as const;
type AccountClientKind = (typeof ACCOUNT_CLIENT_KINDS)[number];

/** A lockout's numbers, and its place in a scope. */
export interface Rule extends LockoutRule {
  readonly scope: ScopeName;
  readonly kind: RuleKind;
  /** Whether it only reports what it would refuse, as strict mode's rules do under `--observe`. */
  readonly observed: boolean;
}

export type RuleClaim = Claim<Rule>;

export function ruleOf(scope: ScopeName, kind: RuleKind, settings: GuardSettings): Rule {
  const { prefix, maxKeys, strict, secrets } = settings;
  const { maxAttempts, windowMs, lockoutMs } = numbersOf(scope, kind, settings);
  const isStrict = kind === "daily" || kind === "global";
  return {
    name: `${prefix}${scope}:${kind}`,
    maxAttempts,
    windowMs,
    lockoutMs,
    maxKeys,
    countsSubjectOnce: kind === "group" || isStrict || (scope === "shared-secret" && secrets !== undefined),
    clearsOnSuccess: !isStrict && kind !== "group" && kind !== "account",
    scope,
    kind,
    observed: isStrict && strict === "observe",
  };
}

export function numbersOf(scope: ScopeName, kind: RuleKind, settings: GuardSettings): LockoutNumbers {
  const { rateLimit, webhookLimit, accountLimit } = settings;
  const own = scope === "webhook" ? webhookLimit : rateLimit;
  switch (kind) {
    case "client":
      return own;
    case "group":
      return { ...own, maxAttempts: GROUP_MEMBERS };
    case "cross-origin":
      return partOf(own, own.maxAttempts / 2);
    case "daily":
      return STRICT_DAILY_LIMIT;
    case "global":
      return STRICT_GLOBAL_LIMIT;
    case "account-client": {
      const all = accountLimit.maxAttempts;
      return partOf(accountLimit, Math.max(all / 5, Math.min(ACCOUNT_CLIENT_ATTEMPTS, all / 2)));
    }
    case "account-cross-origin":
      return partOf(accountLimit, numbersOf(scope, "account-client", settings).maxAttempts / 2);
    case "account":
      return accountLimit;
  }
}

/** A part of an allowance. It is locked for at least a window, or it could be spent again and again to fill the whole. */
function partOf({ windowMs, lockoutMs }: LockoutNumbers, attempts: number): LockoutNumbers {
  return { maxAttempts: Math.floor(attempts) || 1, windowMs, lockoutMs: Math.max(lockoutMs, windowMs) };
}

/** Whether a rule counts an IPv6 address under its /64. */
export function countsNetworks(rule: Rule | undefined): boolean {
  return rule?.kind === "group" || rule?.kind === "daily";
}

/** A key as people read it. */
export function labelOf(key: Key, rule?: Rule): string {
  return key.text ?? formatAddress(key) + (countsNetworks(rule) && !isIPv4(key) ? "/64" : "");
}
