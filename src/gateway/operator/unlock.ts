import type { Guard } from "../../guard/guard.ts";
import { SCOPES } from "../../guard/policy.ts";
import { EVERYONE, labelOf, type Rule, type Scope } from "../../guard/scope.ts";
import { isIPv4 } from "../../identity/address.ts";
import { contains } from "../../identity/range.ts";
import type { Pick } from "../../limits/lockout.ts";
import type { Store } from "../../limits/store.ts";
import { type Inspected, upstreamLockOf } from "./inspector.ts";
import type { Unlocked } from "./reports.ts";
import { bucketsOf, parseTarget, placesOf, type Target } from "./target.ts";

const ENTRIES_LISTED = 50;

/** Lifts everything that limits a target, here and on the gateways that share our limits. */
export async function unlock(inspected: Inspected, target: Target, by: string): Promise<Unlocked> {
  const { site, fleet } = inspected;
  const secret = site.guard.scope("shared-secret");
  const global = secret.rules.find(({ kind, observed }) => kind === "global" && !observed);
  const isHeldByGlobal = async () =>
    global !== undefined && (await site.guard.store.standing(global, EVERYONE)).waitMs > 0;
  const isLetPast =
    placesOf(secret, target).some(([rule, key]) => rule === global && key === EVERYONE) && (await isHeldByGlobal());
  const lifted = await lift(site.guard, site.guard.store, target);
  if (isLetPast) lifted.push({ limit: "shared-secret:global", key: target.label });
  await fleet?.announce(target.label);
  site.guard.emit({ type: "unlock", target: target.label, by, released: lifted.length });
  return {
    target: target.label,
    released: lifted.length,
    entries: lifted.slice(0, ENTRIES_LISTED),
    everyoneStillLocked: target.kind === "range" && (await isHeldByGlobal()),
    everywhere: fleet?.isAvailable ?? true,
    upstreamLock: upstreamLockOf(inspected, target),
  };
}

/** Follows an unlock made on another gateway, which has already changed the shared store. */
export async function followUnlock(guard: Guard, label: string): Promise<void> {
  await lift(guard, guard.local, parseTarget(label));
}

async function lift(guard: Guard, store: Store, target: Target) {
  const locks = SCOPES.flatMap((name) => picksIn(guard.scope(name), target)).map(async ([rule, pick]) =>
    (await store.unlock(rule, pick)).map((key) => ({ limit: rule.rule.name, key: rule.label(key) })),
  );
  const buckets = [...guard.budgets.values()].map(async (budget) =>
    (await store.refill(budget, bucketsOf(target))).map((key) => ({
      limit: budget.rule.name,
      key: labelOf(key),
    })),
  );
  return (await Promise.all([...locks, ...buckets])).flat();
}

function picksIn(scope: Scope, target: Target): (readonly [Rule, Pick])[] {
  if (target.kind === "all") return scope.rules.map((rule) => [rule, () => true]);
  if (target.kind === "range") {
    const { base, bits } = target.range;
    // A network's lock goes if any of the network is in the range.
    const rangeFor = (rule: Rule) => ({
      base,
      bits: rule.kind === "group" && !isIPv4(base) ? Math.min(bits, 64) : bits,
    });
    return scope.rules.map((rule) => [rule, (key) => key.text === undefined && contains(rangeFor(rule), key)]);
  }
  // The lock on everyone stays for the others; this client is let past it.
  scope.welcome(scope.keyOf(target.client));
  return placesOf(scope, target);
}
