import { type Address, formatAddress, isIPv4, parseAddress } from "./address.ts";

export interface Range {
  readonly base: Address;
  /** The prefix length out of 128, for IPv4 too. */
  readonly bits: number;
}

const RANGE = /^([^/]+)(?:\/(\d{1,3}))?$/;

/** Reads an address or a CIDR range. */
export function parseRange(text: string): Range | undefined {
  const [, host = "", length] = RANGE.exec(text.trim()) ?? [];
  const base = parseAddress(host);
  if (!base) return undefined;
  const bits = length === undefined ? 128 : Number(length) + (host.includes(":") ? 0 : 96);
  // `10.0.0.5:80/32` and `::ffff:10.0.0.0/8` look narrow, but as IPv6 ranges they would hold every IPv4 address.
  const leavesIPv4 = isIPv4(base) && bits < 96;
  return bits <= 128 && !leavesIPv4 ? { base, bits } : undefined;
}

/** Reads a list from code or flags, and names `setting` if an entry is wrong. */
export function parseRanges(texts: readonly string[], setting: string): Range[] {
  if (!Array.isArray(texts)) throw new TypeError(`${setting} must be a list of addresses or CIDR ranges`);
  return texts.map((text) => {
    const range = parseRange(text);
    if (!range) throw new TypeError(`${setting}: ${JSON.stringify(text)} is not an address or a CIDR range`);
    return range;
  });
}

export function contains({ base, bits }: Range, address: Address): boolean {
  return (
    agree(base.w0, address.w0, bits) &&
    agree(base.w1, address.w1, bits - 32) &&
    agree(base.w2, address.w2, bits - 64) &&
    agree(base.w3, address.w3, bits - 96)
  );
}

export function anyContains(ranges: readonly Range[], address: Address): boolean {
  for (const range of ranges) if (contains(range, address)) return true;
  return false;
}

function agree(a: number, b: number, leadingBits: number): boolean {
  return Math.clz32(a ^ b) >= Math.min(leadingBits, 32);
}

/** A proxy that is pointed at `localhost` may arrive from either loopback address, so to trust one is to trust both. */
export function withBothLoopbacks(trusted: readonly Range[]): Range[] {
  const both = parseRanges(["127.0.0.1", "::1"], "loopback");
  const missing = both.filter(({ base }) => !anyContains(trusted, base));
  return missing.length === 1 ? [...trusted, ...missing] : [...trusted];
}

/** The first address of the range of that length around an address. */
export function baseOf({ w0, w1, w2, w3 }: Address, bits: number): Address {
  const keep = (word: number, leading: number) =>
    leading <= 0 ? 0 : leading >= 32 ? word : word & (-1 << (32 - leading));
  return { w0: keep(w0, bits), w1: keep(w1, bits - 32), w2: keep(w2, bits - 64), w3: keep(w3, bits - 96) };
}

/** One spelling for each range: its first address, and its length unless it is a single address. */
export function formatRange({ base, bits }: Range): string {
  const first = baseOf(base, bits);
  return formatAddress(first) + (bits === 128 ? "" : `/${isIPv4(first) ? bits - 96 : bits}`);
}

export function overlap(a: Range, b: Range): boolean {
  return contains(a, b.base) || contains(b, a.base);
}

/** False if the text is no address or range. */
export function overlapsNamed(range: Range, text: string): boolean {
  const other = parseRange(text);
  return other !== undefined && overlap(range, other);
}
