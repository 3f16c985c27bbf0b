import type { Guard } from "../../guard/guard.ts";
import { SCOPES } from "../../guard/policy.ts";
import { labelOf, type Rule } from "../../guard/rule.ts";
import { EVERYONE, type Scope } from "../../guard/scope.ts";
import { Selection } from "../../guard/selection.ts";
import { isIPv4 } from "../../identity/address.ts";
import { Budget } from "../../limits/budget.ts";
import type { KeySelector } from "../../limits/key.ts";
import type { Lockout } from "../../limits/lockout.ts";
import { type OperatorContext, upstreamLockOf } from "./inspector.ts";
import type { Unlocked } from "./reports.ts";
import { bucketsOf, claimsOn, type Target } from "./target.ts";

const ENTRIES_LISTED = 50;

/** Lifts everything that limits a target, here and on the gateways that share our limits. */
export async function unlock(operator: OperatorContext, target: Target, by: string): Promise<Unlocked> {
  const { guard } = operator.context;
  const secret = guard.scope("shared-secret");
  const global = secret.lockouts.find(({ rule }) => rule.kind === "global" && !rule.observed);
  const isHeldByGlobal = async () =>
    global !== undefined && (await guard.store.inspection.stateOf(global, EVERYONE)).waitMs > 0;
  const isLetPast =
    claimsOn(secret, target).some(({ lockout, key }) => lockout === global && key === EVERYONE) &&
    (await isHeldByGlobal());
  const cleared = await lift(guard, target);
  const lifted = cleared.flatMap(({ entries }) => entries);
  const knownAs = target.kind === "client" ? secret.knownAs(target.client) : undefined;
  if (knownAs) guard.store.remember(knownAs);
  if (isLetPast) lifted.push({ limit: "shared-secret:global", key: target.label });
  guard.reporter.emit({ type: "unlock", target: target.label, by, released: lifted.length });
  return {
    target: target.label,
    released: lifted.length,
    entries: lifted.slice(0, ENTRIES_LISTED),
    everyoneStillLocked: target.kind === "range" && (await isHeldByGlobal()),
    everywhere: cleared.every(({ everywhere }) => everywhere),
    upstreamLock: upstreamLockOf(operator, target),
  };
}

function lift(guard: Guard, target: Target) {
  const clear = async (limit: Lockout<Rule> | Budget, selector: KeySelector) => {
    const { lifted, everywhere } = await guard.store.inspection.clear(limit, selector);
    const rule = limit instanceof Budget ? undefined : limit.rule;
    return { everywhere, entries: lifted.map((key) => ({ limit: limit.rule.name, key: labelOf(key, rule) })) };
  };
  return Promise.all([
    ...SCOPES.flatMap((name) => locksOn(guard.scope(name), target)).map(({ lockout, key }) => clear(lockout, key)),
    ...[...guard.budgets.values()].map((budget) => clear(budget, bucketsOf(target))),
  ]);
}

/** Which keys to clear in each of a scope's lockouts. */
function locksOn(scope: Scope, target: Target): readonly { lockout: Lockout<Rule>; key: KeySelector }[] {
  if (target.kind === "all") return scope.lockouts.map((lockout) => ({ lockout, key: new Selection() }));
  if (target.kind === "range") {
    const { base, bits } = target.range;
    return scope.lockouts.map((lockout) => {
      // A network's lock goes if any of the network is in the range.
      const range = { base, bits: lockout.rule.kind === "group" && !isIPv4(base) ? Math.min(bits, 64) : bits };
      return { lockout, key: new Selection({ range }) };
    });
  }
  // The lock on everyone stays for the others.
  return claimsOn(scope, target).filter(({ lockout, key }) => lockout.rule.kind !== "global" || key !== EVERYONE);
}
