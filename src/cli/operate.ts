import type { Explanation, Status, Unlocked } from "../gateway/operator/reports.ts";
import { count, duration, explanationLines, limitName, unlockLines } from "../gateway/operator/wording.ts";
import type { RemoteOptions } from "../gateway-client/endpoint.ts";
import { callOperatorApi } from "../gateway-client/operator-api.ts";
import { type OutputFlags, print, section } from "./output.ts";

type Flags = RemoteOptions & OutputFlags;

export async function status(flags: Flags & { page: number; limit: number }): Promise<void> {
  print(flags, await callOperatorApi<Status>(flags, "status", { page: flags.page, limit: flags.limit }), statusLines);
}

export async function explain(client: string, flags: Flags): Promise<void> {
  print(flags, await callOperatorApi<Explanation>(flags, "explain", { client }), explanationLines);
}

export async function unlock(client: string | undefined, flags: Flags & { all?: boolean }): Promise<void> {
  if ((client === undefined) !== Boolean(flags.all)) throw new Error("unlock takes either a client or --all");
  print(flags, await callOperatorApi<Unlocked>(flags, "unlock", { client, all: flags.all }), unlockLines);
}

function statusLines(report: Status): string[] {
  const { locks, nearLocks, writeBuckets, upstream, restartInMs, page, pages } = report;
  if (page > pages) throw new Error(`there is no page ${page}; the last is ${pages}`);
  const titled = (title: string, total: number) => (total > 0 ? `${title} (${count(total)})` : title);
  const inUse = report.tables.filter(({ size }) => size > 0);
  return [
    `gatewarden ${report.version}, up ${duration(report.uptimeMs)}, limits in ${report.store}, strict ${report.strict}`,
    ...(upstream ? [`Upstream: ${upstream.url}, ${upstream.reachable ? "reachable" : "not answering"}`] : []),
    `Restart: ${restartInMs === null ? "none pending" : `pending, in ${duration(restartInMs)}`}`,
    ...section(
      titled("Locks", locks.total),
      ["CLIENT", "LIMIT", "FREE IN"],
      locks.entries.map((lock) => [lock.key, limitName(lock), duration(lock.retryAfterMs)]),
    ),
    ...section(
      titled("Near a lock", nearLocks.total),
      ["CLIENT", "LIMIT", "FAILURES"],
      nearLocks.entries.map((near) => [near.key, limitName(near), `${near.failures}/${near.maxAttempts}`]),
    ),
    ...section(
      titled("Write buckets", writeBuckets.total),
      ["CALLER", "METHOD", "SPENT", "RESETS IN"],
      writeBuckets.entries.map(({ key, method, used, maxRequests, resetsInMs }) => [
        key,
        method,
        `${used}/${maxRequests}`,
        duration(resetsInMs),
      ]),
    ),
    ...section(
      "Tables in use",
      ["TABLE", "ENTRIES", "FULL"],
      inUse.map(({ name, size, capacity }) => [
        name,
        `${count(size)} of ${count(capacity)}`,
        `${Math.floor((100 * size) / capacity)}%`,
      ]),
    ),
    ...(pages > 1 ? [`Page ${page} of ${pages}; choose another with --page.`] : []),
  ];
}
