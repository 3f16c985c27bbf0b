// Each report in plain words, for the commands and the page. Runs in a browser too.
import type { AccessChange, AccessEntry, Cause, Explanation, LockEntry, NotableEvent, Unlocked } from "./reports.ts";
import { count, duration, limitName, moment, placeOf, plural, senderName } from "./wording.ts";

const CREDENTIALS: Readonly<Record<string, string>> = {
  "shared-secret": "wrong secret",
  "device-token": "wrong or revoked device token",
  "bootstrap-token": "wrong or spent setup code",
  "node-pairing": "connect as a node that is not approved",
  "node-reapproval": "request for more capabilities",
  "watch-challenge": "watch challenge",
  "refused-origin": "credential from a page that is not allowed",
  webhook: "wrong or missing webhook token",
};

export function explanationLines(report: Explanation): string[] {
  const { key, group, exempt, ban, allowance, locks, counts, causes, members, writeBuckets, upstreamLock } = report;
  const under = (entryKey: string) => (entryKey === key ? "" : ` as ${entryKey}`);
  const recent = causes.length > 0 ? [] : report.recentFailures;
  return [
    ban
      ? `${key} is banned${under(ban.target)} ${termsOf(ban)}.`
      : report.limited
        ? `${key} is limited, and is free in ${duration(report.freeInMs)}.`
        : `${key} is not limited${key.endsWith("/64") ? " as a group" : ""}.`,
    ...locks.map((lock) => `${lock.observed ? "Would be locked" : "Locked"}${under(lock.key)} ${lockReason(lock)}`),
    ...(members.length > 0 ? [`The group's members that failed: ${members.join(", ")}.`] : []),
    ...(group && members.length === 0 ? [`It belongs to the group ${group}.`] : []),
    ...(upstreamLock?.retryAfterMs ? [upstreamLine(upstreamLock.retryAfterMs)] : []),
    ...(allowance ? [`It is allowed${under(allowance.target)} ${termsOf(allowance)}.`] : []),
    ...(exempt
      ? [
          `It is exempt from the lockout for failed authentication, except as a page, a webhook sender, a tunnel or a proxy.`,
        ]
      : []),
    ...(report.known ? ["The secret has been used from there."] : []),
    ...counts.map(
      (entry) => `${entry.failures} of ${entry.maxAttempts} counted for ${limitName(entry)}${under(entry.key)}.`,
    ),
    ...writeBuckets.map(
      (bucket) =>
        `${bucket.used} of ${bucket.maxRequests} ${bucket.method} writes spent${under(bucket.key)}; resets in ${duration(bucket.resetsInMs)}.`,
    ),
    ...(causes.length + recent.length > 0 ? ["In the last day:"] : []),
    ...causes.map((cause) => `  ${causeLine(cause)}`),
    ...recent
      .slice(0, 1)
      .map(({ time, scope, route }) => `  ${causeLine({ scope, route, count: recent.length, lastAt: time })}`),
  ];
}

function lockReason(lock: LockEntry): string {
  const { rule, scope, maxAttempts, windowMs, retryAfterMs } = lock;
  const within = `within ${duration(windowMs)}`;
  const why =
    rule === "group"
      ? `${maxAttempts} members of its group failed ${within}`
      : rule === "global"
        ? `unknown addresses failed ${count(maxAttempts)} times ${within}, and the secret has not been used from this one`
        : `it sent a ${CREDENTIALS[scope] ?? scope} ${plural(maxAttempts, "time")} ${within}`;
  return `for ${duration(retryAfterMs)} more, by the rule ${limitName(lock)}: ${why}.`;
}

/** Such as `Your former secret, sent 14 times by the Control UI on device 3f2a9c01…, last at 02:10`. */
export function causeLine(cause: Pick<Cause, "scope" | "route" | "count" | "lastAt"> & Partial<Cause>): string {
  const what = cause.former ? "Your former secret" : `A ${CREDENTIALS[cause.scope] ?? cause.scope}`;
  return `${what}, sent ${plural(cause.count, "time")} by ${senderName(cause)}, last at ${moment(cause.lastAt)}`;
}

export function termsOf({ until, reason }: Pick<AccessEntry, "until" | "reason">): string {
  return `${until === null ? "for good" : `until ${moment(until)}`}${reason ? ` (${reason})` : ""}`;
}

function upstreamLine(retryAfterMs: number): string {
  return `OpenClaw has a lock of its own, which a shield cannot lift. It ends in ${duration(retryAfterMs)}, or when OpenClaw restarts.`;
}

export function unlockLines(report: Unlocked): string[] {
  const { target, released, entries, ban, upstreamLock, upstreamLocks } = report;
  const stillLocked = upstreamLocks > 1 ? `${count(upstreamLocks)} addresses are` : `${upstreamLock?.address} is`;
  return [
    ...(ban ? [`${target} is still banned ${termsOf(ban)}. To lift that: gatewarden unban ${ban.target}`] : []),
    ...(upstreamLock ? [`${stillLocked} still locked out. ${upstreamLine(upstreamLock.retryAfterMs)}`] : []),
    ...(report.everyoneStillLocked
      ? ['The lock on everyone still stands. Unlock one address to let it past, or "everyone" to lift it.']
      : []),
    ...(report.everywhere
      ? []
      : ["Redis is unavailable, so only this gateway was unlocked. Run this again when it is back."]),
    released === 0
      ? `Nothing was locked ${upstreamLock ? "here " : ""}for ${target === "*" ? "anyone" : target}. Any counts are cleared.`
      : `Lifted ${plural(released, "limit")}${upstreamLock ? " here" : ""}:`,
    ...entries.map(({ limit, key }) => `  ${limit}  ${key}`),
    ...(released > entries.length ? [`  and ${count(released - entries.length)} more`] : []),
  ];
}

const DONE = { ban: "Banned", unban: "Unbanned", allow: "Allowed", disallow: "No longer allowed:" };

function whom(target: string, all: number): string {
  return all > 1 ? `${target} and ${count(all - 1)} more` : target;
}

export function accessLines(change: AccessChange): string[] {
  const { action, changed, target, until, closed, stillCoveredBy: other } = change;
  const adds = action === "ban" || action === "allow";
  const terms = adds ? ` ${termsOf({ until, reason: null })}` : "";
  const state = action === "disallow" || (action === "allow" && changed === 0) ? "allowed" : "banned";
  const unchanged = adds
    ? `${target} already has a longer one. To shorten it, lift it first.`
    : `There is no ${action === "unban" ? "ban" : "allowance"} on exactly ${target}.`;
  return [
    changed === 0 ? unchanged : `${DONE[action]} ${whom(target, changed)}${terms}.`,
    ...(closed > 0 ? [`Closed ${plural(closed, "connection")}.`] : []),
    ...(other ? [`It is still ${state} as ${other.target} ${termsOf(other)}.`] : []),
    ...(change.saved ? [] : ["This could not be saved, so a restart would undo it. Is the disk full?"]),
    ...(change.everywhere ? [] : ["Redis is unavailable. The other gateways will follow when it is back."]),
  ];
}

export function eventLine(event: NotableEvent): string {
  switch (event.type) {
    case "login":
      return event.by === "secret"
        ? `The secret was used from ${event.isNew ? "a NEW address, " : ""}${placeOf(event)}, by ${senderName(event)}`
        : `${event.isNew ? "A NEW device got in" : "A device connected"} from ${event.address}: ${senderName(event)}`;
    case "lock":
      return `Locked ${event.key} for ${duration(event.lockoutMs)}, by the rule ${limitName(event)}`;
    case "unlock":
      return `Unlocked ${event.target === "*" ? "everyone" : event.target}, from ${event.by}`;
    case "outage":
      return `${event.of === "upstream" ? "OpenClaw" : event.of} ${event.isOver ? "came back" : "stopped answering"}`;
    case "restart":
      return `A restart ${event.phase}: ${event.reason}`;
    default:
      return `${DONE[event.type]} ${whom(event.target, event.count)}, from ${event.by}${event.reason ? ` (${event.reason})` : ""}`;
  }
}
