import type { Guard } from "../../guard/guard.ts";
import { SCOPES } from "../../guard/policy.ts";
import { countsNetworks, labelOf, type Rule } from "../../guard/rule.ts";
import { EVERYONE, type Scope } from "../../guard/scope.ts";
import { Selection } from "../../guard/selection.ts";
import { isIPv4, parseAddress } from "../../identity/address.ts";
import { Budget } from "../../limits/budget.ts";
import type { KeySelector } from "../../limits/key.ts";
import type { Lockout } from "../../limits/lockout.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { OperatorContext } from "./context.ts";
import type { Unlocked } from "./reports.ts";
import { bucketsOf, claimsOn, rangeOf, type Target } from "./target.ts";

const ENTRIES_LISTED = 50;

/** Lifts everything that limits a target, here and on the gateways that share our limits, and says what it could not. */
export async function unlock(operator: OperatorContext, target: Target, by: string): Promise<Unlocked> {
  const { context, lists } = operator;
  const { guard } = context;
  const cleared = await lift(guard, target);
  const lifted = cleared.flatMap(({ entries }) => entries);
  const everyoneIsLocked = await isEveryoneLocked(guard);
  if (everyoneIsLocked && letPast(context, target)) lifted.push({ limit: "shared-secret:global", key: target.label });
  guard.reporter.emit({ type: "unlock", target: target.label, by, released: lifted.length });

  const entries = lifted.slice(0, ENTRIES_LISTED);
  const upstreamLocks = await upstreamLocksOn(operator, target, entries);
  const range = rangeOf(target);
  const ban = range ? lists.banOn(range.base, range.bits) : null;
  const everywhere = cleared.every((each) => each.everywhere);
  const everyoneStillLocked = everyoneIsLocked && target.kind === "range";
  return {
    target: target.label,
    released: lifted.length,
    entries,
    everyoneStillLocked,
    everywhere,
    isFree: everywhere && !everyoneStillLocked && ban === null && upstreamLocks.length === 0,
    ban,
    upstreamLock: upstreamLocks[0] ?? null,
    upstreamLocks: upstreamLocks.length,
  };
}

async function isEveryoneLocked(guard: Guard): Promise<boolean> {
  if (guard.settings.strict !== "enforce") return false;
  return (await guard.store.inspection.stateOf(guard.scope("shared-secret").lockout("global"), EVERYONE)).waitMs > 0;
}

/** The lock on everyone stays for the others. Returns whether it held this client. */
function letPast({ guard, logins }: GatewayContext, target: Target): boolean {
  return (
    target.kind === "client" && !guard.scope("shared-secret").isExempt(target.client) && logins.spare(target.client)
  );
}

/** Longest first. The upstream is asked about the target, or about the first addresses in it that were locked here. */
async function upstreamLocksOn({ upstream }: OperatorContext, target: Target, lifted: Unlocked["entries"]) {
  const range = rangeOf(target);
  if (!upstream || !range) return [];
  const addresses = target.kind === "client" ? [range.base] : lifted.flatMap(({ key }) => parseAddress(key) ?? []);
  await Promise.all(addresses.map((address) => upstream.askAboutLock(address)));
  return upstream.locks.standingIn(range).sort((a, b) => b.retryAfterMs - a.retryAfterMs);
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
      const range = { base, bits: countsNetworks(lockout.rule) && !isIPv4(base) ? Math.min(bits, 64) : bits };
      return { lockout, key: new Selection({ range }) };
    });
  }
  return claimsOn(scope, target).filter(({ lockout, key }) => lockout.rule.kind !== "global" || key !== EVERYONE);
}
