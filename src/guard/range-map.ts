import { type Address, isIPv4 } from "../identity/address.ts";
import { baseOf, type Range } from "../identity/range.ts";
import { LARGEST_CAPACITY, Table } from "../limits/table.ts";

/** A bucket is an IPv4 /16 or an IPv6 /32. */
const BUCKET_BITS = { ipv4: 96 + 16, ipv6: 32 };
const NONE: readonly number[] = [];

/**
 * Values by address range. A search looks up only the lengths that are in use near the address, so it takes no longer for
 * many ranges than for one.
 */
export class RangeMap<Value> {
  /** A row's key is a range's first address, and its note has the value for each length. */
  readonly #table = new Table<Map<number, Value>>(LARGEST_CAPACITY);
  readonly #lengthsByBucket = new Map<number, number[]>();
  /** The lengths of the ranges that span several buckets. */
  readonly #wideLengths: number[] = [];
  #size = 0;

  get size(): number {
    return this.#size;
  }

  set({ base, bits }: Range, value: Value): void {
    const first = baseOf(base, bits);
    const row = this.#table.touch(first, 0);
    const values = this.#table.noteAt(row) ?? new Map<number, Value>();
    this.#size += values.has(bits) ? 0 : 1;
    this.#table.setNote(row, values.set(bits, value));
    const lengths = this.#lengthsFor(first, bits);
    if (!lengths.includes(bits)) lengths.push(bits);
  }

  delete({ base, bits }: Range): void {
    const row = this.#table.find(baseOf(base, bits));
    const values = this.#table.noteAt(row);
    if (!values?.delete(bits)) return;
    this.#size--;
    if (values.size === 0) this.#table.remove(row);
  }

  /** The value of some range around the address that passes `test`. */
  find(address: Address, test: (value: Value) => boolean): Value | undefined {
    if (this.#size === 0) return undefined;
    const near = this.#lengthsByBucket.get(bucketOf(address)) ?? NONE;
    return this.#findAmong(near, address, test) ?? this.#findAmong(this.#wideLengths, address, test);
  }

  #findAmong(lengths: readonly number[], address: Address, test: (value: Value) => boolean): Value | undefined {
    for (const bits of lengths) {
      const value = this.#table.noteAt(this.#table.find(baseOf(address, bits)))?.get(bits);
      if (value !== undefined && test(value)) return value;
    }
    return undefined;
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

function bucketOf(address: Address): number {
  return isIPv4(address) ? address.w3 >>> 16 : address.w0;
}
