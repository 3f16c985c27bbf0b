import { VERSION } from "../../common/version.ts";
import { SCOPES } from "../../guard/policy.ts";
import { parseRange } from "../../identity/range.ts";
import type { Budget } from "../../limits/budget.ts";
import type { Lockout } from "../../limits/lockout.ts";
import type { OperatorContext } from "./context.ts";
import { bucketEntry, countEntry, lockEntry, pageAcross } from "./entries.ts";
import type { LockEntry, Status, TableEntry } from "./reports.ts";
import { Search } from "./search.ts";

/** The upstream does the pairing, and counts for it. */
const NOT_IN_A_SHIELD = ["node-pairing", "node-reapproval"];

export async function status(operator: OperatorContext, page: number, limit: number, text?: string): Promise<Status> {
  const { context, control, lists, recent, fleet, upstream } = operator;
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
  const bans = lists.page("ban", window, only?.matches);
  const allowances = lists.page("allow", window, only?.matches);
  const former = recent.formerSecrets.filter(({ client }) => only?.matches(client) ?? true);
  const formerSecrets = { total: former.length, entries: former.slice(window.offset, window.offset + limit) };
  const longest = Math.max(...[locks, near, buckets, bans, allowances, formerSecrets].map(({ total }) => total));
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
    formerSecrets,
    writeBuckets: upstream ? undefined : { total: buckets.total, entries: buckets.entries },
    tables: [
      ...near.sizes.map(([lockout, size]) => table(lockout, ":counting", size)),
      ...locks.sizes.map(([lockout, size]) => table(lockout, ":locks", size)),
      ...buckets.sizes.filter(([, size]) => size > 0).map(([[, budget], size]) => table(budget, "", size)),
      { name: "unauthenticated-sockets", size: unauthenticated.size, capacity: unauthenticated.capacity },
    ],
  };
}

function withAllowance({ lists }: OperatorContext, lock: LockEntry): LockEntry {
  const range = lock.scope === "webhook" ? undefined : parseRange(lock.key);
  return range && lists.allowanceOn(range.base, range.bits) ? { ...lock, allowed: true } : lock;
}

function table({ rule }: Lockout | Budget, part: string, size: number): TableEntry {
  return { name: rule.name + part, size, capacity: rule.maxKeys };
}
