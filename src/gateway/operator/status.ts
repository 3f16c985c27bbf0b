import { VERSION } from "../../common/version.ts";
import { SCOPES } from "../../guard/policy.ts";
import { parseRange } from "../../identity/range.ts";
import type { Budget } from "../../limits/budget.ts";
import { type Paging, pageOf } from "../../limits/listing.ts";
import type { Lockout } from "../../limits/lockout.ts";
import type { ListName } from "./access-lists.ts";
import type { OperatorContext } from "./context.ts";
import { bucketEntry, countEntry, lockEntry, pageAcross } from "./entries.ts";
import type { AccessEntry, LockEntry, Paged, Status, TableEntry } from "./reports.ts";
import { Search } from "./search.ts";

/** The upstream does the pairing, and counts for it. */
const NOT_IN_A_SHIELD = ["node-pairing", "node-reapproval"];

export async function status(operator: OperatorContext, page: number, limit: number, text?: string): Promise<Status> {
  const { context, control, fleet, upstream } = operator;
  const { guard, unauthenticated } = context;
  const { inspection } = guard.store;
  const scopes = SCOPES.filter((scope) => !upstream || !NOT_IN_A_SHIELD.includes(scope));
  const lockouts = scopes.flatMap((scope) => guard.scope(scope).lockouts);
  const window = { offset: (page - 1) * limit, limit };
  const only = text?.trim() ? new Search(text) : undefined;
  const [locks, near, buckets] = await Promise.all([
    pageAcross(lockouts, window, (lockout, part) => inspection.listLocks(lockout, part, only), lockEntry),
    pageAcross(lockouts, window, (lockout, part) => inspection.listNearLocks(lockout, part, only), countEntry),
    pageAcross(
      [...guard.budgets],
      window,
      ([, budget], part) => inspection.listBuckets(budget, part, only),
      bucketEntry,
    ),
  ]);
  const bans = accessPage(operator, "ban", window, only);
  const allowances = accessPage(operator, "allow", window, only);
  const longest = Math.max(...[locks, near, buckets, bans, allowances].map(({ total }) => total));
  return {
    version: VERSION,
    uptimeMs: context.uptimeMs,
    strict: guard.settings.strict,
    store: !fleet ? "memory" : fleet.isAvailable ? "redis" : "redis (unavailable)",
    upstream: upstream
      ? { url: upstream.url, reachable: await upstream.checkReachable(), version: upstream.version ?? null }
      : null,
    restartInMs: control.restartInMs ?? (upstream ? undefined : null),
    page,
    pages: Math.max(1, Math.ceil(longest / limit)),
    locks: { total: locks.total, entries: locks.entries.map((lock) => withAllowance(operator, lock)) },
    nearLocks: { total: near.total, entries: near.entries },
    bans,
    allowances,
    writeBuckets: upstream ? undefined : { total: buckets.total, entries: buckets.entries },
    tables: [
      ...near.sizes.map(([lockout, size]) => table(lockout, ":counting", size)),
      ...locks.sizes.map(([lockout, size]) => table(lockout, ":locks", size)),
      ...buckets.sizes.filter(([, size]) => size > 0).map(([[, budget], size]) => table(budget, "", size)),
      { name: "unauthenticated-sockets", size: unauthenticated.size, capacity: unauthenticated.capacity },
    ],
  };
}

function accessPage(
  { lists }: OperatorContext,
  name: ListName,
  page: Paging,
  only: Search | undefined,
): Paged<AccessEntry> {
  const { total, at } = lists.list(name, only?.matches ?? (() => true));
  return { total, entries: pageOf(page, total, total, at).entries };
}

function withAllowance({ lists }: OperatorContext, lock: LockEntry): LockEntry {
  return lock.scope !== "webhook" && lists.covering("allow", parseRange(lock.key)) ? { ...lock, allowed: true } : lock;
}

function table({ rule }: Lockout | Budget, part: string, size: number): TableEntry {
  return { name: rule.name + part, size, capacity: rule.maxKeys };
}
