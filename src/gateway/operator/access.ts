// `ban`, `unban`, `allow` and `disallow`.
import { wallTime } from "../../common/wall-clock.ts";
import { type Address, formatAddress, isIPv4, withoutNat64 } from "../../identity/address.ts";
import { baseOf, contains, formatRange, overlap, parseRange, parseRanges, type Range } from "../../identity/range.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import { FOR_GOOD, type ListName } from "./access-lists.ts";
import type { OperatorContext } from "./context.ts";
import type { AccessChange } from "./reports.ts";

const MAX_ENTRIES = 250_000;
const LOOPBACK = parseRanges(["127.0.0.0/8", "::1"], "loopback");
/** An allowance may be one office's network unasked. A ban may be a provider's, or any that is written by its first address. */
const WIDEST_UNASKED = { allow: { ipv4: 96 + 24, ipv6: 56 }, ban: { ipv4: 96 + 16, ipv6: 32 } };

export const NEEDS_CONFIRMATION = "confirmation_required";

export interface AccessRequest {
  readonly clients: readonly string[];
  readonly forMs?: number | undefined;
  readonly reason?: string | undefined;
  readonly confirm?: boolean | undefined;
}

export async function changeAccess(
  operator: OperatorContext,
  action: AccessChange["action"],
  { clients, forMs, reason, confirm }: AccessRequest,
  caller: Address,
): Promise<AccessChange> {
  const { context, lists, bans } = operator;
  const list: ListName = action === "ban" || action === "unban" ? "ban" : "allow";
  const adds = action === list;
  const asked = clients.map(readRange);
  if (action === "ban") for (const range of asked) refuseLockingOut(operator, range, caller);
  if (adds && !confirm) for (const range of asked) askIfWide(list, range);
  if (adds && lists.sizeOf(list) + asked.length > MAX_ENTRIES)
    throw new RpcError(invalidRequest(`a list holds at most ${MAX_ENTRIES} entries; use ranges`));

  const until = !adds ? 0 : forMs === undefined ? FOR_GOOD : wallTime(context.clock) + forMs;
  // A daily feed of short bans must not cut short those that a person has set for good.
  const ranges = asked.filter((range) => (adds ? lists.endOf(list, range) <= until : lists.endOf(list, range) > 0));
  const by = formatAddress(caller);
  const setting = lists.set(list, ranges, { until, by, reason });
  const closed = action === "ban" ? bans.closeBanned() : 0;
  const first = (ranges[0] ?? asked[0]) as Range;
  const target = formatRange(first);
  if (ranges.length > 0) context.guard.reporter.emit({ type: action, target, count: ranges.length, by, reason });
  const isAboutAllowance = action === "disallow" || (action === "allow" && ranges.length === 0);
  return {
    action,
    changed: ranges.length,
    target,
    until: adds && until !== FOR_GOOD ? new Date(until).toISOString() : null,
    closed,
    stillCoveredBy:
      action === "ban" && ranges.length > 0 ? null : lists.covering(isAboutAllowance ? "allow" : "ban", first),
    ...(await setting),
  };
}

function readRange(text: string): Range {
  const range = parseRange(text);
  if (range) return range.bits === 128 ? { base: withoutNat64(range.base), bits: 128 } : range;
  throw new RpcError(
    invalidRequest(`${JSON.stringify(text.slice(0, 80))} is not an address or a CIDR range, so nothing was changed`),
  );
}

function refuseLockingOut({ context }: OperatorContext, range: Range, caller: Address): void {
  const proxy = context.settings.trust.trustedProxies.find((trusted) => overlap(range, trusted));
  const why = LOOPBACK.some((loopback) => overlap(range, loopback))
    ? "this machine, where the commands run"
    : contains(range, caller)
      ? `your own address, ${formatAddress(caller)}`
      : proxy && `the trusted proxy ${formatRange(proxy)}; ban the clients behind it instead`;
  if (why) throw new RpcError(invalidRequest(`${formatRange(range)} was not banned: it covers ${why}`));
}

function askIfWide(list: ListName, range: Range): void {
  const isV4 = isIPv4(range.base);
  const holdsIPv4 = !isV4 && overlap(range, LOOPBACK[0] as Range);
  if (range.bits >= WIDEST_UNASKED[list][isV4 ? "ipv4" : "ipv6"] && !holdsIPv4) return;
  if (list === "ban" && formatAddress(baseOf(range.base, range.bits)) === formatAddress(range.base)) return;
  const size = isV4 ? `${(2 ** (128 - range.bits)).toLocaleString("en-US")} addresses` : "many networks";
  const effect = list === "ban" ? "would be refused" : "could then guess the secret without limit";
  const message = `${formatRange(range)} is ${size}, each of which ${effect}`;
  throw new RpcError({ ...invalidRequest(message), details: { code: NEEDS_CONFIRMATION } });
}
