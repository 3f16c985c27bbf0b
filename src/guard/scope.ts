import type { Key } from "../limits/key.ts";
import { isKnown, type KnownAs, type KnownSet } from "../limits/known-set.ts";
import type { Lockout } from "../limits/lockout.ts";
import type { Attempt } from "./attempt.ts";
import type { Policy, Rule, RuleClaim, ScopedRule } from "./rule.ts";

const NO_CLAIMS: readonly RuleClaim[] = [];

/** A policy at work: it has a lockout for each of the policy's rules, and turns an attempt into claims on them. */
export class Scope {
  /** In the order of the rules. New settings change a policy's numbers, but never its rows. */
  readonly lockouts: readonly Lockout<ScopedRule>[];
  readonly known: KnownSet | undefined;
  policy: Policy;

  constructor(policy: Policy, lockouts: readonly Lockout<ScopedRule>[], known: KnownSet | undefined) {
    this.policy = policy;
    this.lockouts = lockouts;
    this.known = known;
  }

  /** The key of the client's own count. */
  keyOf(attempt: Attempt): Key {
    return this.policy.rules[0]?.keyOf(attempt) as Key;
  }

  /** The lockouts that count an attempt, each with its key there: none if the client is exempt. */
  claimsOf(attempt: Attempt): readonly RuleClaim[] {
    return this.policy.isExempt?.(attempt.client) ? NO_CLAIMS : this.claimsIfNotExempt(attempt);
  }

  /** The claims that the attempt would have if its client were not exempt. */
  claimsIfNotExempt(attempt: Attempt): readonly RuleClaim[] {
    const { rules } = this.policy;
    let claims = NO_CLAIMS;
    for (let index = 0; index < rules.length; index++) {
      const rule = rules[index] as Rule;
      const key = rule.keyOf(attempt);
      if (key === undefined) continue;
      const unless = rule.sparesKnown ? this.#placeOf(attempt) : undefined;
      if (unless && isKnown(unless)) continue;
      const lockout = this.lockouts[index] as Lockout<ScopedRule>;
      const claim = { lockout, key, subject: rule.subjectOf?.(attempt), enforced: !rule.isObserved, unless };
      claims = claims === NO_CLAIMS ? [claim] : [...claims, claim];
    }
    return claims;
  }

  /** What the right credential in this attempt makes its client known as, if anything. */
  earnedBy(attempt: Attempt): KnownAs | undefined {
    return this.policy.known?.isEarnedBy(attempt) ? this.#placeOf(attempt) : undefined;
  }

  #placeOf(attempt: Attempt): KnownAs | undefined {
    return this.known && this.policy.known?.placeOf(this.known, attempt);
  }
}
