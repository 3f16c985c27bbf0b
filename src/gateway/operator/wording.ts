// The sentences that the commands and the page share. Runs in a browser too.
import type { Explanation, LockEntry, Unlocked, UpstreamLock } from "./reports.ts";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** The two largest units, rounded up: `4m 59s`. */
export function duration(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  const [[unit, size] = UNITS[3], next] = first < 0 ? [] : UNITS.slice(first);
  const rest = next ? Math.floor((seconds % size) / next[1]) : 0;
  return `${Math.floor(seconds / size)}${unit}${next && rest > 0 ? ` ${rest}${next[0]}` : ""}`;
}

export function count(number: number): string {
  return number.toLocaleString("en-US");
}

/** A limit's name: its scope, and its rule unless that is the ordinary one. */
export function limitName({
  scope,
  rule,
  observed,
}: Pick<LockEntry, "scope" | "rule"> & { observed?: boolean }): string {
  return `${scope}${rule === "client" ? "" : ` (${rule}${observed ? ", observed" : ""})`}`;
}

export function explanationLines(report: Explanation): string[] {
  const { key, group, exempt, limited, freeInMs, locks, counts, writeBuckets, recentFailures } = report;
  const under = (entryKey: string) => (entryKey === key ? "" : ` as ${entryKey}`);
  return [
    limited ? `${key} is limited, and is free in ${duration(freeInMs)}.` : `${key} is not limited.`,
    ...(group ? [`It belongs to the group ${group}.`] : []),
    ...(exempt
      ? ["It is exempt from the lockout for failed authentication, except as a page or a webhook sender."]
      : []),
    ...locks.map((lock) => `Locked for ${limitName(lock)}${under(lock.key)}, for ${duration(lock.retryAfterMs)} more.`),
    ...counts.map(
      (entry) => `${entry.failures} of ${entry.maxAttempts} counted for ${limitName(entry)}${under(entry.key)}.`,
    ),
    ...writeBuckets.map(
      (bucket) =>
        `${bucket.used} of ${bucket.maxRequests} ${bucket.method} writes spent${under(bucket.key)}; resets in ${duration(bucket.resetsInMs)}.`,
    ),
    ...upstreamLines(report.upstreamLock),
    ...(recentFailures.length > 0 ? ["Recent failures:"] : []),
    ...folded(recentFailures.map(({ time, scope, route }) => `  ${time.replace(/\.\d+/, "")}  ${scope}  ${route}`)),
  ];
}

export function unlockLines({
  target,
  released,
  entries,
  everyoneStillLocked,
  everywhere,
  upstreamLock,
}: Unlocked): string[] {
  const whom = target === "*" ? "anyone" : target;
  return [
    released === 0
      ? `Nothing was locked for ${whom}. Any counts are cleared.`
      : `Lifted ${count(released)} ${released === 1 ? "limit" : "limits"}:`,
    ...entries.map(({ limit, key }) => `  ${limit}  ${key}`),
    ...(released > entries.length ? [`  and ${count(released - entries.length)} more`] : []),
    ...(everyoneStillLocked
      ? ['The lock on everyone still stands. Unlock one address to let it past, or "everyone" to lift it.']
      : []),
    ...(everywhere ? [] : ["Redis is unavailable, so only this gateway was unlocked. Run this again when it is back."]),
    ...upstreamLines(upstreamLock),
  ];
}

/** Each line once, with its count if it repeats. */
function folded(lines: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const line of lines) counts.set(line, (counts.get(line) ?? 0) + 1);
  return [...counts].map(([line, times]) => (times > 1 ? `${line}  ×${times}` : line));
}

function upstreamLines(lock: UpstreamLock | null): string[] {
  if (!lock) return [];
  const seen = `The upstream refused it with a lock of its own at ${lock.seenAt}`;
  return [
    lock.retryAfterMs > 0
      ? `${seen}. That lock ends in ${duration(lock.retryAfterMs)}, or when OpenClaw restarts.`
      : `${seen}, which has ended.`,
  ];
}
