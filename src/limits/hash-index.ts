/** Leaves a place at least eight bits of hash beside its row number. */
export const LARGEST_CAPACITY = 2 ** 24 - 1;

const EMPTY = 0;

/**
 * Finds rows by hash, with linear probing, never more than half full. A place holds a row number with the low bits
 * of its hash above it, so that neither a miss nor a removal has to look at other rows, which are rarely in cache.
 */
export class HashIndex {
  readonly #places: Int32Array;
  readonly #mask: number;
  readonly #rowBits: number;
  readonly #rowMask: number;

  constructor(capacity: number) {
    this.#rowBits = 32 - Math.clz32(capacity);
    this.#rowMask = (1 << this.#rowBits) - 1;
    this.#places = new Int32Array(2 << (32 - Math.clz32(capacity - 1)));
    this.#mask = this.#places.length - 1;
  }

  /** Where the search for a hash starts. Bits 8 to 14 are left out, to tell apart hashes that start together. */
  home(hash: number): number {
    return ((hash & 255) | ((hash >>> 15) << 8)) & this.#mask;
  }

  /** The next place, from `from` on, that may hold a row with this hash, or -1. */
  seek(hash: number, from: number): number {
    const places = this.#places;
    const tag = hash << this.#rowBits;
    for (let place = from & this.#mask; places[place] !== EMPTY; place = (place + 1) & this.#mask) {
      if ((places[place]! & ~this.#rowMask) === tag) return place;
    }
    return -1;
  }

  rowAt(place: number): number {
    return this.#places[place]! & this.#rowMask;
  }

  insert(hash: number, row: number): void {
    const places = this.#places;
    let place = this.home(hash);
    while (places[place] !== EMPTY) place = (place + 1) & this.#mask;
    places[place] = (hash << this.#rowBits) | row;
  }

  /** Removes a row, and moves later ones back into the hole so that no search stops short of them. */
  remove(hash: number, row: number): void {
    const places = this.#places;
    const mask = this.#mask;
    let hole = this.home(hash);
    while ((places[hole]! & this.#rowMask) !== row) hole = (hole + 1) & mask;
    for (let place = (hole + 1) & mask; places[place] !== EMPTY; place = (place + 1) & mask) {
      // Eight bits of its home tell how far a row has strayed: at half load, a run of 256 has odds below 1 in 10^20.
      const strayed = (place - (places[place]! >>> this.#rowBits)) & 255 & mask;
      if (strayed < ((place - hole) & mask)) continue;
      places[hole] = places[place]!;
      hole = place;
    }
    places[hole] = EMPTY;
  }
}
