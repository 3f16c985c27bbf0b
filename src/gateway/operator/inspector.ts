import type { Eventually } from "../../common/eventually.ts";
import { VERSION } from "../../common/version.ts";
import { SCOPES } from "../../guard/policy.ts";
import { labelOf, type Rule } from "../../guard/rule.ts";
import type { Budget } from "../../limits/budget.ts";
import type { KeyState, Listing, Paging } from "../../limits/listing.ts";
import type { Lockout } from "../../limits/lockout.ts";
import type { Fleet } from "../../limits/shared-state.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import type { UpstreamView } from "../edge/backend.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { Control } from "../edge/lifecycle.ts";
import type { History } from "./history.ts";
import type { BucketEntry, CountEntry, Explanation, LockEntry, Status, TableEntry, UpstreamLock } from "./reports.ts";
import { bucketsOf, claimsOn, type Target } from "./target.ts";

const BUCKETS_EXPLAINED: Paging = { offset: 0, limit: 20 };

/** The parts of a running gateway that the operator's routes read and change. */
export interface OperatorContext {
  readonly context: GatewayContext;
  readonly control: Control;
  readonly history: History;
  readonly fleet: Fleet | undefined;
  readonly upstream: UpstreamView | undefined;
}

export async function status(
  { context, control, history, fleet, upstream }: OperatorContext,
  page: number,
  limit: number,
): Promise<Status> {
  const { guard, unauthenticated } = context;
  const { inspection } = guard.store;
  const lockouts = SCOPES.flatMap((scope) => guard.scope(scope).lockouts);
  const window = { offset: (page - 1) * limit, limit };
  const [locks, near, buckets] = await Promise.all([
    pageAcross(lockouts, window, (lockout, part) => inspection.listLocks(lockout, part), lockEntry),
    pageAcross(lockouts, window, (lockout, part) => inspection.listNearLocks(lockout, part), countEntry),
    pageAcross([...guard.budgets], window, ([, budget], part) => inspection.listBuckets(budget, part), bucketEntry),
  ]);
  const table = ({ rule }: Lockout | Budget, part: string, size: number): TableEntry => ({
    name: rule.name + part,
    size,
    capacity: rule.maxKeys,
  });
  return {
    version: VERSION,
    uptimeMs: context.uptimeMs,
    strict: guard.settings.strict,
    store: !fleet ? "memory" : fleet.isAvailable ? "redis" : "redis (unavailable)",
    upstream: upstream
      ? { url: upstream.url, reachable: await upstream.checkReachable(), version: upstream.version ?? null }
      : null,
    restartInMs: control.restartInMs ?? null,
    page,
    pages: Math.max(1, Math.ceil(Math.max(locks.total, near.total, buckets.total) / limit)),
    locks: { total: locks.total, entries: locks.entries },
    nearLocks: { total: near.total, entries: near.entries },
    writeBuckets: { total: buckets.total, entries: buckets.entries },
    tables: [
      ...near.sizes.map(([lockout, size]) => table(lockout, ":counting", size)),
      ...locks.sizes.map(([lockout, size]) => table(lockout, ":locks", size)),
      ...buckets.sizes.filter(([, size]) => size > 0).map(([[, budget], size]) => table(budget, "", size)),
      { name: "unauthenticated-sockets", size: unauthenticated.size, capacity: unauthenticated.capacity },
    ],
    offenders: history.offenders(),
    activity: history.activity(),
  };
}

export async function explain(operator: OperatorContext, target: Target): Promise<Explanation> {
  const { guard } = operator.context;
  const { label } = target;
  const claims = SCOPES.flatMap((name) => claimsOn(guard.scope(name), target));
  if (claims.length === 0)
    throw new RpcError(invalidRequest("explain takes one client or one IPv6 /64, not any other range"));
  const states = await Promise.all(
    claims.map(async ({ lockout, key }) => [lockout, await guard.store.inspection.stateOf(lockout, key)] as const),
  );
  const buckets = await pageAcross(
    [...guard.budgets],
    BUCKETS_EXPLAINED,
    ([, budget], part) => guard.store.inspection.listBuckets(budget, part, bucketsOf(target)),
    bucketEntry,
  );
  const locks = states.filter(([, { waitMs }]) => waitMs > 0).map(([lockout, state]) => lockEntry(lockout, state));
  const upstreamLock = upstreamLockOf(operator, target);
  const freeInMs = Math.max(
    upstreamLock?.retryAfterMs ?? 0,
    ...locks.filter(({ observed }) => !observed).map(({ retryAfterMs }) => retryAfterMs),
    ...buckets.entries.filter(({ used, maxRequests }) => used >= maxRequests).map(({ resetsInMs }) => resetsInMs),
  );
  const groups = claims
    .filter(({ lockout }) => lockout.rule.kind === "group")
    .map(({ lockout, key }) => labelOf(key, lockout.rule));
  return {
    key: label,
    group: groups.find((group) => group !== label) ?? null,
    exempt: !claims.some(({ lockout }) => lockout.rule.scope === "shared-secret"),
    limited: freeInMs > 0,
    freeInMs,
    locks,
    counts: states.filter(([, { used }]) => used > 0).map(([lockout, state]) => countEntry(lockout, state)),
    writeBuckets: buckets.entries,
    recentFailures: operator.history.failuresOf(label),
    upstreamLock,
  };
}

export function upstreamLockOf({ upstream }: OperatorContext, target: Target): UpstreamLock | null {
  return (
    (target.kind === "client" && target.client.name === undefined && upstream?.lastLock(target.client.address)) || null
  );
}

/** One page out of several lists laid end to end. */
async function pageAcross<Source, Entry>(
  sources: readonly Source[],
  { offset, limit }: Paging,
  list: (source: Source, page: Paging) => Eventually<Listing>,
  entryOf: (source: Source, state: KeyState) => Entry,
) {
  const firstPages = await Promise.all(
    sources.map(async (source) => [source, await list(source, { offset: 0, limit })] as const),
  );
  const entries: Entry[] = [];
  let total = 0;
  for (const [source, first] of firstPages) {
    const part = { offset: Math.max(0, offset - total), limit: limit - entries.length };
    total += first.total;
    if (part.limit === 0 || part.offset >= first.total) continue;
    const found = part.offset === 0 ? first.entries.slice(0, part.limit) : (await list(source, part)).entries;
    entries.push(...found.map((state) => entryOf(source, state)));
  }
  return { total, entries, sizes: firstPages.map(([source, { size }]) => [source, size] as const) };
}

function lockEntry({ rule }: Lockout<Rule>, { key, waitMs }: KeyState): LockEntry {
  return { scope: rule.scope, rule: rule.kind, key: labelOf(key, rule), retryAfterMs: waitMs, observed: rule.observed };
}

function countEntry({ rule }: Lockout<Rule>, { key, used }: KeyState): CountEntry {
  return {
    scope: rule.scope,
    rule: rule.kind,
    key: labelOf(key, rule),
    failures: used,
    maxAttempts: rule.maxAttempts,
  };
}

function bucketEntry([name, budget]: readonly [string, Budget], { key, used, waitMs }: KeyState): BucketEntry {
  return {
    method: name.replace(/^write:/, ""),
    key: labelOf(key),
    used,
    maxRequests: budget.rule.maxRequests,
    resetsInMs: waitMs,
  };
}
