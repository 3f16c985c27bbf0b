import type { Eventually } from "../../common/eventually.ts";
import { VERSION } from "../../common/version.ts";
import { SCOPES } from "../../guard/policy.ts";
import { labelOf, type Rule } from "../../guard/scope.ts";
import type { Budget } from "../../limits/budget.ts";
import type { Listing, Page, Standing } from "../../limits/listing.ts";
import type { Fleet } from "../../limits/memory-store.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import type { UpstreamView } from "../edge/backend.ts";
import type { Site } from "../edge/context.ts";
import type { Control } from "../edge/lifecycle.ts";
import type { History } from "./history.ts";
import type { BucketEntry, CountEntry, Explanation, LockEntry, Status, TableEntry, UpstreamLock } from "./reports.ts";
import { bucketsOf, placesOf, type Target } from "./target.ts";

const BUCKETS_EXPLAINED: Page = { offset: 0, limit: 20 };

/** The parts of a running gateway that an operator can look at. */
export interface Inspected {
  readonly site: Site;
  readonly control: Control;
  readonly history: History;
  readonly fleet: Fleet | undefined;
  readonly upstream: UpstreamView | undefined;
}

export async function status(
  { site, control, history, fleet, upstream }: Inspected,
  page: number,
  limit: number,
): Promise<Status> {
  const { guard, lobby } = site;
  const { store } = guard;
  const rules = SCOPES.flatMap((scope) => guard.scope(scope).rules);
  const window = { offset: (page - 1) * limit, limit };
  const [locks, near, buckets] = await Promise.all([
    pageAcross(rules, window, (rule, part) => store.listLocks(rule, part), lockEntry),
    pageAcross(rules, window, (rule, part) => store.listNearLocks(rule, part), countEntry),
    pageAcross([...guard.budgets], window, ([, budget], part) => store.listBuckets(budget, part), bucketEntry),
  ]);
  const table = ({ rule }: Rule | Budget, part: string, size: number): TableEntry => ({
    name: rule.name + part,
    size,
    capacity: rule.maxKeys,
  });
  return {
    version: VERSION,
    uptimeMs: site.uptimeMs,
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
      ...near.sizes.map(([rule, size]) => table(rule, ":counting", size)),
      ...locks.sizes.map(([rule, size]) => table(rule, ":locks", size)),
      ...buckets.sizes.filter(([, size]) => size > 0).map(([[, budget], size]) => table(budget, "", size)),
      { name: "unauthenticated-sockets", size: lobby.size, capacity: lobby.capacity },
    ],
    offenders: history.offenders(),
    activity: history.activity(),
  };
}

export async function explain(inspected: Inspected, target: Target): Promise<Explanation> {
  const { guard } = inspected.site;
  const { label } = target;
  const places = SCOPES.flatMap((name) => placesOf(guard.scope(name), target));
  if (places.length === 0)
    throw new RpcError(invalidRequest("explain takes one client or one IPv6 /64, not any other range"));
  const standings = await Promise.all(
    places.map(async ([rule, key]) => [rule, await guard.store.standing(rule, key)] as const),
  );
  const buckets = await pageAcross(
    [...guard.budgets],
    BUCKETS_EXPLAINED,
    ([, budget], part) => guard.store.listBuckets(budget, part, bucketsOf(target)),
    bucketEntry,
  );
  const locks = standings.filter(([, { waitMs }]) => waitMs > 0).map(([rule, standing]) => lockEntry(rule, standing));
  const upstreamLock = upstreamLockOf(inspected, target);
  const freeInMs = Math.max(
    upstreamLock?.retryAfterMs ?? 0,
    ...locks.filter(({ observed }) => !observed).map(({ retryAfterMs }) => retryAfterMs),
    ...buckets.entries.filter(({ used, maxRequests }) => used >= maxRequests).map(({ resetsInMs }) => resetsInMs),
  );
  const groups = places.filter(([{ kind }]) => kind === "group").map(([rule, key]) => rule.label(key));
  return {
    key: label,
    group: groups.find((group) => group !== label) ?? null,
    exempt: !places.some(([{ scope }]) => scope === "shared-secret"),
    limited: freeInMs > 0,
    freeInMs,
    locks,
    counts: standings.filter(([, { used }]) => used > 0).map(([rule, standing]) => countEntry(rule, standing)),
    writeBuckets: buckets.entries,
    recentFailures: inspected.history.failuresOf(label),
    upstreamLock,
  };
}

export function upstreamLockOf({ upstream }: Inspected, target: Target): UpstreamLock | null {
  return (
    (target.kind === "client" && target.client.name === undefined && upstream?.lastLock(target.client.address)) || null
  );
}

/** One page out of several lists laid end to end. */
async function pageAcross<Source, Entry>(
  sources: readonly Source[],
  { offset, limit }: Page,
  list: (source: Source, page: Page) => Eventually<Listing>,
  entryOf: (source: Source, standing: Standing) => Entry,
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
    entries.push(...found.map((standing) => entryOf(source, standing)));
  }
  return { total, entries, sizes: firstPages.map(([source, { size }]) => [source, size] as const) };
}

function lockEntry(rule: Rule, { key, waitMs }: Standing): LockEntry {
  return { scope: rule.scope, rule: rule.kind, key: rule.label(key), retryAfterMs: waitMs, observed: rule.observed };
}

function countEntry(rule: Rule, { key, used }: Standing): CountEntry {
  return {
    scope: rule.scope,
    rule: rule.kind,
    key: rule.label(key),
    failures: used,
    maxAttempts: rule.rule.maxAttempts,
  };
}

function bucketEntry([method, budget]: readonly [string, Budget], { key, used, waitMs }: Standing): BucketEntry {
  return {
    method,
    key: labelOf(key),
    used,
    maxRequests: budget.rule.maxRequests,
    resetsInMs: waitMs,
  };
}
