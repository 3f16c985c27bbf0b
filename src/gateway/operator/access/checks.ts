// What must not be banned, and which bans and allowances must be confirmed first.
import { networkInterfaces } from "node:os";
import { firstOverlap } from "../../../guard/range-map.ts";
import { type Address, formatAddress, isIPv4, withoutNat64 } from "../../../identity/address.ts";
import { baseOf, formatRange, overlap, parseRange, parseRanges, type Range } from "../../../identity/range.ts";
import { invalidRequest, RpcError } from "../../../wire/errors.ts";
import type { OperatorContext } from "../context.ts";
import { type ListName, targetsOf } from "./entry.ts";

export const NEEDS_CONFIRMATION = "confirmation_required";

const MAX_ENTRIES = 250_000;
const LOOPBACK = parseRanges(["127.0.0.0/8", "::1"], "loopback");
/** The prefix lengths from which a range needs no confirmation: an office's network, or for a ban a provider's. */
const WIDEST_UNCONFIRMED = { allow: { ipv4: 96 + 24, ipv6: 56 }, ban: { ipv4: 96 + 16, ipv6: 32 } };

/** A range, and the words for it in "it covers …". */
export type Protected = readonly [range: Range, what: string];

export function readRange(text: string): Range | undefined {
  const range = parseRange(text);
  return range?.bits === 128 ? { base: withoutNat64(range.base), bits: 128 } : range;
}

/** The ranges whose ban would lock out the operator, or everyone. */
export function neverBanned({ context }: OperatorContext, caller: Address): Protected[] {
  const own = Object.values(networkInterfaces()).flatMap((each = []) =>
    each.flatMap(({ address }) => parseRange(address) ?? []),
  );
  return [
    ...[...LOOPBACK, ...own].map((range) => [range, "this machine"] as const),
    [{ base: caller, bits: 128 }, `your own address, ${formatAddress(caller)}`],
    ...context.settings.trust.trustedProxies.map(
      (range) => [range, `the trusted proxy ${formatRange(range)}`] as const,
    ),
  ];
}

export function whatIsCovered(range: Range, ranges: readonly Protected[]): string | undefined {
  return ranges.find(([each]) => overlap(range, each))?.[1];
}

export function checkRoom({ lists }: OperatorContext, list: ListName, more: number): void {
  if (!lists.hasRoom(list, more, MAX_ENTRIES))
    throw new RpcError(invalidRequest(`a list holds at most ${MAX_ENTRIES} entries; use ranges`));
}

function isWide(list: ListName, range: Range): boolean {
  const isV4 = isIPv4(range.base);
  const holdsIPv4 = !isV4 && overlap(range, LOOPBACK[0] as Range);
  return holdsIPv4 || range.bits < WIDEST_UNCONFIRMED[list][isV4 ? "ipv4" : "ipv6"];
}

/** A wide range that is not written by its first address, such as 198.51.100.7/2, was mistyped or cut short. */
export function isSlip(range: Range): boolean {
  return isWide("ban", range) && formatAddress(baseOf(range.base, range.bits)) !== formatAddress(range.base);
}

export function askIfWide(list: ListName, range: Range): void {
  if (!(list === "ban" ? isSlip(range) : isWide(list, range))) return;
  const isV4 = isIPv4(range.base);
  const size = isV4 ? `${(2 ** (128 - range.bits)).toLocaleString("en-US")} addresses` : "many networks";
  const effect = list === "ban" ? "would be refused" : "could then guess the secret without limit";
  ask(`${formatRange(range)} is ${size}, each of which ${effect}`);
}

/** An address that is allowed or known is likely to be the owner's. */
export function askIfOwners({ context, lists }: OperatorContext, bans: readonly Range[]): void {
  const allowances = lists.standing("allow").flatMap((entry) => parseRanges(targetsOf(entry), "an allowance"));
  const allowed = firstOverlap(bans, [...allowances, ...lists.exempt]);
  if (allowed) ask(`the ban touches ${formatRange(allowed)}, which is allowed`);
  const known = firstOverlap(bans, context.logins.knownNetworks);
  if (known) ask(`the ban touches ${formatRange(known)}, from where the secret or a paired device has been used`);
}

function ask(message: string): never {
  throw new RpcError({ ...invalidRequest(message), details: { code: NEEDS_CONFIRMATION } });
}
