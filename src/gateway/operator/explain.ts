import type { Target } from "../../guard/inspector.ts";
import { DAY_MS, SCOPES, SECRET } from "../../guard/policy.ts";
import { PAGE_PREFIX } from "../../identity/client.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import { bansInside } from "./access/change.ts";
import type { OperatorContext } from "./context.ts";
import type { Explanation, LockEntry } from "./reports.ts";
import { parseTarget, rangeOf, subjectOf } from "./target.ts";

const MEMBERS_LISTED = 40;
const FAILURES_LISTED = 20;

export async function explain(operator: OperatorContext, target: Target): Promise<Explanation> {
  const { context, lists, upstream, history, recent } = operator;
  const { guard } = context;
  const { label } = target;
  if (target.kind === "all") throw new RpcError(invalidRequest("explain takes one client or one range"));
  const range = rangeOf(target);
  const address = range?.base;
  const client = target.kind === "client" ? target.client : undefined;
  const [standing, { causes }] = await Promise.all([
    guard.inspector.explain(SCOPES, target),
    history.report(DAY_MS, subjectOf(target)),
    client && address && upstream?.askAboutLock(address),
  ]);

  const exempt = client !== undefined && guard.isExempt(SECRET, client);
  // On a shield, a tunnel or a proxy that names no client counts under loopback's address, which is otherwise exempt.
  const applies = ({ scope, rule }: Pick<LockEntry, "scope" | "rule">) =>
    !exempt || scope === "webhook" || (client?.loopback && rule !== "global");
  const locks = standing.locks.filter(applies);
  const upstreamLock = (client && address && upstream?.locks.lastOn(address)) || null;
  const freeInMs = Math.max(
    upstreamLock?.retryAfterMs ?? 0,
    ...locks.filter(({ observed }) => !observed).map(({ retryAfterMs }) => retryAfterMs),
    ...standing.buckets.filter(({ used, maxRequests }) => used >= maxRequests).map(({ resetsInMs }) => resetsInMs),
  );
  const ban = range ? lists.banOn(range.base, range.bits) : null;
  return {
    key: label,
    group: standing.keys.find(({ rule, key }) => rule === "group" && key !== label)?.key ?? null,
    exempt,
    limited: freeInMs > 0 || ban !== null,
    ban,
    bansInside: bansInside(operator, range),
    allowance: range ? lists.allowanceOn(range.base, range.bits) : null,
    known: client !== undefined && client.name === undefined && context.logins.hasUsedSecret(client),
    freeInMs,
    locks,
    counts: standing.counts,
    causes,
    members: membersOf(operator, locks.find(({ rule }) => rule === "group")?.key),
    writeBuckets: standing.buckets,
    recentFailures: recent.failures
      .filter(({ event }) => event.client === label)
      .slice(0, FAILURES_LISTED)
      .map(({ at, event: { scope, route } }) => ({ time: new Date(at).toISOString(), scope, route })),
    upstreamLock,
  };
}

function membersOf({ recent }: OperatorContext, group: string | undefined): string[] {
  if (group === undefined) return [];
  const target = parseTarget(group);
  const isMember = target.kind === "range" ? subjectOf(target).matches : (key: string) => key.startsWith(PAGE_PREFIX);
  return [...new Set(recent.failures.map(({ event }) => event.client))].filter(isMember).slice(0, MEMBERS_LISTED);
}
