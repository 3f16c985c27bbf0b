// Turns what a store lists into the entries of a report.
import type { Eventually } from "../../common/eventually.ts";
import { labelOf, type Rule } from "../../guard/rule.ts";
import type { Budget } from "../../limits/budget.ts";
import type { KeyState, Listing, Paging } from "../../limits/listing.ts";
import type { Lockout } from "../../limits/lockout.ts";
import type { BucketEntry, CountEntry, LockEntry } from "./reports.ts";

/** One page out of several lists laid end to end. */
export async function pageAcross<Source, Entry>(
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

export function lockEntry({ rule }: Lockout<Rule>, { key, waitMs }: KeyState): LockEntry {
  const { scope, kind, maxAttempts, windowMs, observed } = rule;
  return { scope, rule: kind, key: labelOf(key, rule), retryAfterMs: waitMs, maxAttempts, windowMs, observed };
}

export function countEntry({ rule }: Lockout<Rule>, { key, used }: KeyState): CountEntry {
  return {
    scope: rule.scope,
    rule: rule.kind,
    key: labelOf(key, rule),
    failures: used,
    maxAttempts: rule.maxAttempts,
  };
}

export function bucketEntry([name, budget]: readonly [string, Budget], { key, used, waitMs }: KeyState): BucketEntry {
  return {
    method: name.replace(/^write:/, ""),
    key: labelOf(key),
    used,
    maxRequests: budget.rule.maxRequests,
    resetsInMs: waitMs,
  };
}
