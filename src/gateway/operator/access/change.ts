// `ban`, `unban`, `allow` and `disallow`.
import { wallTime } from "../../../common/wall-clock.ts";
import { DAY_MS } from "../../../guard/policy.ts";
import { formatAddress } from "../../../identity/address.ts";
import type { Client } from "../../../identity/client.ts";
import { contains, formatRange, parseRange, type Range } from "../../../identity/range.ts";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";
import type { OperatorContext } from "../context.ts";
import type { AccessChange, AccessEntry, Paged } from "../reports.ts";
import { askIfOwners, askIfWide, checkRoom, neverBanned, readRange, whatIsCovered } from "./checks.ts";
import { type Entry, endOf, FOR_GOOD, idOf, type ListName, sourceOf, targetsOf } from "./entry.ts";

const BANS_NAMED = { offset: 0, limit: 20 };
/** A term that doubles at each offence, as fail2ban's can, soon passes the last date there is. */
const LONGEST_TERM_MS = 36_500 * DAY_MS;

export interface AccessRequest {
  readonly clients: readonly string[];
  /** Who set a ban, if not a person: a blocklist, or a program such as fail2ban. */
  readonly source?: string | undefined;
  readonly forMs?: number | undefined;
  readonly reason?: string | undefined;
  readonly confirm?: boolean | undefined;
}

/** The entries to set, and the ranges that they add or lift. */
export interface Edit {
  readonly entries: readonly Omit<Entry, "at" | "keepUntil">[];
  readonly targets: readonly string[];
}

export function addEntries(operator: OperatorContext, list: ListName, request: AccessRequest, caller: Client) {
  const { source, confirm } = request;
  const ranges = rangesOf(request);
  if (list === "ban") refuseLockingOut(operator, ranges, caller);
  if (!confirm && source === undefined) {
    for (const range of ranges) askIfWide(list, range);
    if (list === "ban") askIfOwners(operator, ranges);
  }
  const terms = termsOf(operator, request, caller);
  const standing = (target: string) => operator.lists.get(idOf(list, target, source));
  // A shorter entry never replaces a longer one.
  const targets = [...new Set(ranges.map(formatRange))].filter((each) => (standing(each)?.until ?? 0) <= terms.until);
  checkRoom(operator, list, targets.filter((each) => !standing(each)).length);
  const entries = targets.map((each) => ({
    id: idOf(list, each, source),
    ...terms,
    reason: terms.reason ?? standing(each)?.reason,
  }));
  return applyEdit(operator, list, { entries, targets }, request, caller);
}

/** With a source and no client, it lifts all of that source's bans. */
export function liftEntries(operator: OperatorContext, list: ListName, request: AccessRequest, caller: Client) {
  const { lists } = operator;
  const { source, clients } = request;
  const asked = new Set(rangesOf(request).map(formatRange));
  const isLifted = (target: string) => clients.length === 0 || asked.has(target);
  const candidates =
    source === undefined
      ? [...asked].flatMap((target) => lists.get(idOf(list, target, source)) ?? [])
      : lists.standing(list).filter((entry) => sourceOf(entry) === source);
  const found = candidates.filter((entry) => targetsOf(entry).some(isLifted));
  const entries = found.map(({ id, until, by, reason, ranges }) => {
    const left = ranges?.filter((target) => !isLifted(target));
    return left?.length ? { id, until, by, reason, ranges: left } : { id, until: 0, by };
  });
  const targets = found.flatMap(targetsOf).filter(isLifted);
  return applyEdit(operator, list === "ban" ? "unban" : "disallow", { entries, targets }, request, caller);
}

export function termsOf({ context }: OperatorContext, { forMs, reason }: AccessRequest, caller: Client) {
  const until = forMs === undefined || forMs > LONGEST_TERM_MS ? FOR_GOOD : wallTime(context.clock) + forMs;
  return { until, by: formatAddress(caller.address), reason };
}

/** Sets the entries, closes the connections that are now banned, and tells what came of it. */
export async function applyEdit(
  operator: OperatorContext,
  action: AccessChange["action"],
  { entries, targets }: Edit,
  { clients, source, reason }: AccessRequest,
  caller: Client,
): Promise<AccessChange> {
  const { context, lists, bans } = operator;
  const setting = lists.set(entries);
  const closed = action === "ban" || action === "disallow" ? bans.closeBanned() : 0;
  const first = readRange(targets[0] ?? clients[0] ?? "");
  const target = first ? formatRange(first) : "*";
  const [by, remote] = [formatAddress(caller.address), !caller.loopback || undefined];
  const count = targets.length;
  if (count > 0) context.guard.reporter.emit({ type: action, target, count, source, by, remote, reason });
  const until = action === "ban" || action === "allow" ? (entries[0]?.until ?? FOR_GOOD) : FOR_GOOD;
  return {
    action,
    changed: count,
    target,
    source: source ?? null,
    until: endOf(until),
    closed,
    ...whatRemains(operator, action, first),
    ...(await setting),
  };
}

/** The other entries that keep an action from having its whole effect on a range. */
function whatRemains(operator: OperatorContext, action: AccessChange["action"], range: Range | undefined) {
  const { lists } = operator;
  const ban = range ? lists.banOn(range.base, range.bits) : null;
  const allowance = range ? lists.allowanceOn(range.base, range.bits) : null;
  const stillAllowed = action === "disallow" || (action === "ban" && !ban);
  return {
    stillCoveredBy: stillAllowed ? allowance : action === "ban" ? null : ban,
    bansInside: bansInside(operator, action === "unban" ? range : undefined),
  };
}

/** The bans on parts of a range. */
export function bansInside({ lists }: OperatorContext, range: Range | undefined): Paged<AccessEntry> {
  if (!range || range.bits === 128) return { total: 0, entries: [] };
  return lists.page("ban", BANS_NAMED, (target) => {
    const other = parseRange(target);
    return other !== undefined && other.bits > range.bits && contains(range, other.base);
  });
}

function rangesOf({ clients }: AccessRequest): Range[] {
  return clients.map((text) => {
    const range = readRange(text);
    if (range) return range;
    throw new RpcError(
      invalidRequest(`${JSON.stringify(text.slice(0, 80))} is not an address or a CIDR range, so nothing was changed`),
    );
  });
}

function refuseLockingOut(operator: OperatorContext, ranges: readonly Range[], caller: Client): void {
  const needed = neverBanned(operator, caller.address);
  for (const range of ranges) {
    const what = whatIsCovered(range, needed);
    if (what) throw new RpcError(invalidRequest(`${formatRange(range)} was not banned: it covers ${what}`));
  }
}
