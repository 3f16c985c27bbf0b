import type { Target } from "../../guard/inspector.ts";
import { SCOPES, SECRET } from "../../guard/policy.ts";
import { parseAddress } from "../../identity/address.ts";
import { isKnown } from "../../limits/known-set.ts";
import type { GatewayContext } from "../edge/context.ts";
import { EVERYONE } from "../edge/rules.ts";
import type { OperatorContext } from "./context.ts";
import type { Unlocked } from "./reports.ts";
import { rangeOf } from "./target.ts";

const ENTRIES_LISTED = 50;

/** Lifts everything that limits a target, here and on the gateways that share our limits, and says what it could not. */
export async function unlock(operator: OperatorContext, target: Target, by: string): Promise<Unlocked> {
  const { context, lists } = operator;
  const { guard } = context;
  const { lifted, everywhere } = await guard.inspector.unlock(SCOPES, target);
  const everyoneIsLocked =
    context.strict === "enforce" && (await guard.inspector.stateIn(SECRET, "global", EVERYONE)).waitMs > 0;
  if (everyoneIsLocked && letPast(context, target)) lifted.push({ limit: `${SECRET}:global`, key: target.label });
  guard.reporter.emit({ type: "unlock", target: target.label, by, released: lifted.length });

  const entries = lifted.slice(0, ENTRIES_LISTED);
  const upstreamLocks = await upstreamLocksOn(operator, target, entries);
  const range = rangeOf(target);
  const ban = range ? lists.banOn(range.base, range.bits) : null;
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

/** Makes one client known, so that the lock on everyone spares it. Returns whether that lock held it. */
function letPast({ guard, logins }: GatewayContext, target: Target): boolean {
  if (target.kind !== "client" || guard.isExempt(SECRET, target.client) || logins.hasDevice(target.label)) return false;
  const knownAs = guard.earnedBy({ scope: SECRET, client: target.client, route: "operator" });
  const wasHeld = knownAs !== undefined && !isKnown(knownAs);
  void guard.remember(knownAs);
  return wasHeld;
}

/** Longest first. The upstream is asked about the target, or about the first addresses in it that were locked here. */
async function upstreamLocksOn({ upstream }: OperatorContext, target: Target, lifted: Unlocked["entries"]) {
  const range = rangeOf(target);
  if (!upstream || !range) return [];
  const addresses = target.kind === "client" ? [range.base] : lifted.flatMap(({ key }) => parseAddress(key) ?? []);
  await Promise.all(addresses.map((address) => upstream.askAboutLock(address)));
  return upstream.locks.standingIn(range).sort((a, b) => b.retryAfterMs - a.retryAfterMs);
}
