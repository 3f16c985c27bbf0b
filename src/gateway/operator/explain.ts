import { DAY_MS, SCOPES } from "../../guard/policy.ts";
import { labelOf } from "../../guard/rule.ts";
import { PAGE_PREFIX } from "../../identity/client.ts";
import type { Paging } from "../../limits/listing.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import { bansInside } from "./access/change.ts";
import type { OperatorContext } from "./context.ts";
import { bucketEntry, countEntry, lockEntry, pageAcross } from "./entries.ts";
import type { Explanation, LockEntry } from "./reports.ts";
import { bucketsOf, claimsOn, parseTarget, rangeOf, subjectOf, type Target } from "./target.ts";

const BUCKETS_EXPLAINED: Paging = { offset: 0, limit: 20 };
const MEMBERS_LISTED = 40;

export async function explain(operator: OperatorContext, target: Target): Promise<Explanation> {
  const { context, lists, upstream, history, recent } = operator;
  const { guard } = context;
  const { label } = target;
  if (target.kind === "all") throw new RpcError(invalidRequest("explain takes one client or one range"));
  const claims = SCOPES.flatMap((name) => claimsOn(guard.scope(name), target));
  const range = rangeOf(target);
  const address = range?.base;
  const client = target.kind === "client" ? target.client : undefined;
  const [states, buckets, { causes }] = await Promise.all([
    Promise.all(
      claims.map(async ({ lockout, key }) => [lockout, await guard.store.inspection.stateOf(lockout, key)] as const),
    ),
    pageAcross(
      [...guard.budgets],
      BUCKETS_EXPLAINED,
      ([, budget], part) => guard.store.inspection.listBuckets(budget, part, bucketsOf(target)),
      bucketEntry,
    ),
    history.report(DAY_MS, subjectOf(target)),
    client && address && upstream?.askAboutLock(address),
  ]);

  const secret = guard.scope("shared-secret");
  const exempt = client !== undefined && secret.isExempt(client);
  // On a shield, a tunnel or a proxy that names no client counts under loopback's address, which is otherwise exempt.
  const applies = ({ scope, rule }: Pick<LockEntry, "scope" | "rule">) =>
    !exempt || scope === "webhook" || (client?.loopback && rule !== "global");
  const locks = states
    .filter(([, { waitMs }]) => waitMs > 0)
    .map(([lockout, state]) => lockEntry(lockout, state))
    .filter(applies);
  const upstreamLock = (client && address && upstream?.locks.lastOn(address)) || null;
  const freeInMs = Math.max(
    upstreamLock?.retryAfterMs ?? 0,
    ...locks.filter(({ observed }) => !observed).map(({ retryAfterMs }) => retryAfterMs),
    ...buckets.entries.filter(({ used, maxRequests }) => used >= maxRequests).map(({ resetsInMs }) => resetsInMs),
  );
  const groups = claims
    .filter(({ lockout }) => lockout.rule.kind === "group")
    .map(({ lockout, key }) => labelOf(key, lockout.rule));
  const ban = range ? lists.banOn(range.base, range.bits) : null;
  return {
    key: label,
    group: groups.find((group) => group !== label) ?? null,
    exempt,
    limited: freeInMs > 0 || ban !== null,
    ban,
    bansInside: bansInside(operator, range),
    allowance: range ? lists.allowanceOn(range.base, range.bits) : null,
    known: client !== undefined && client.name === undefined && context.logins.hasUsedSecret(client),
    freeInMs,
    locks,
    counts: states.filter(([, { used }]) => used > 0).map(([lockout, state]) => countEntry(lockout, state)),
    causes,
    members: membersOf(operator, locks.find(({ rule }) => rule === "group")?.key),
    writeBuckets: buckets.entries,
    recentFailures: recent.of(label),
    upstreamLock,
  };
}

function membersOf({ recent }: OperatorContext, group: string | undefined): string[] {
  if (group === undefined) return [];
  const target = parseTarget(group);
  const isMember = target.kind === "range" ? subjectOf(target).matches : (key: string) => key.startsWith(PAGE_PREFIX);
  return recent.clients.filter(isMember).slice(0, MEMBERS_LISTED);
}
