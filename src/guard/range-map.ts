import { type Address, isIPv4 } from "../identity/address.ts";
import { baseOf, type Range } from "../identity/range.ts";
import { LARGEST_CAPACITY, Table } from "../limits/table.ts";

/** A bucket is an IPv4 /16 or an IPv6 /32. */
const BUCKET_BITS = { ipv4: 96 + 16, ipv6: 32 };
const NONE: readonly number[] = [];

export interface Found<Value> {
  readonly value: Value;
  /** The length of the range that has the value. */
  readonly bits: number;
  /** What was added before it with the same first address. */
  readonly next: Found<Value> | undefined;
}

type Test<Value> = (value: Value, bits: number) => boolean;

/**
 * Values by address range. A search looks up only the lengths that are in use near the address, so it takes no longer for
 * many ranges than for one. Nothing can be removed: make a new map instead.
 */
export class RangeMap<Value> {
  /** A row's key is a range's first address. */
  readonly #table = new Table<Found<Value>>(LARGEST_CAPACITY);
  readonly #lengthsByBucket = new Map<number, number[]>();
  /** The lengths of the ranges that span several buckets. */
  readonly #wideLengths: number[] = [];

  add({ base, bits }: Range, value: Value): void {
    const first = baseOf(base, bits);
    const row = this.#table.touch(first, 0);
    this.#table.setNote(row, { value, bits, next: this.#table.noteAt(row) });
    const lengths = this.#lengthsFor(first, bits);
    if (!lengths.includes(bits)) lengths.push(bits);
  }

  /** The narrowest range around the address that passes `test`. */
  narrowest(address: Address, test: Test<Value>): Found<Value> | undefined {
    if (this.#table.size === 0) return undefined;
    const near = this.#narrowestAmong(this.#lengthsByBucket.get(bucketOf(address)) ?? NONE, address, test, undefined);
    return this.#narrowestAmong(this.#wideLengths, address, test, near);
  }

  #narrowestAmong(lengths: readonly number[], address: Address, test: Test<Value>, best: Found<Value> | undefined) {
    for (const bits of lengths) {
      if (best && best.bits >= bits) continue;
      let found = this.#table.noteAt(this.#table.find(baseOf(address, bits)));
      while (found && !(found.bits === bits && test(found.value, bits))) found = found.next;
      best = found ?? best;
    }
    return best;
  }

  #lengthsFor(first: Address, bits: number): number[] {
    // An IPv6 range that starts with zeros may hold all of IPv4.
    const isWide = isIPv4(first) ? bits < BUCKET_BITS.ipv4 : bits < BUCKET_BITS.ipv6 || first.w0 === 0;
    if (isWide) return this.#wideLengths;
    const lengths = this.#lengthsByBucket.get(bucketOf(first)) ?? [];
    this.#lengthsByBucket.set(bucketOf(first), lengths);
    return lengths;
  }
}

/** Some range of `those` that shares an address with one of `these`. Its cost grows with the two lists' sum. */
export function firstOverlap(these: readonly Range[], those: readonly Range[]): Range | undefined {
  const [theseMap, thoseMap] = [new RangeMap<Range>(), new RangeMap<Range>()];
  for (const range of these) theseMap.add(range, range);
  for (const range of those) thoseMap.add(range, range);
  for (const { base } of these) {
    const around = thoseMap.narrowest(base, () => true);
    if (around) return around.value;
  }
  return those.find(({ base }) => theseMap.narrowest(base, () => true));
}

function bucketOf(address: Address): number {
  return isIPv4(address) ? address.w3 >>> 16 : address.w0;
}
