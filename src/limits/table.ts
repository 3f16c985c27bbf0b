import { HashIndex } from "./hash-index.ts";
import { hashKey, type Key } from "./key.ts";

/** A place in a table. It is good until the next `add` or `shrink`, which may move rows. */
export type Row = number;
export const NO_ROW: Row = 0;

// A row is eight int32 cells, half a cache line: the key's four words, then these.
const HASH = 4;
const OLDER = 5;
const NEWER = 6;
const VALUE = 7;
const CELLS = 8;

const SMALLEST_CAPACITY = 8;

/**
 * A bounded hash table that keeps its rows in order of age. Each row holds a time, an int32 and an optional note.
 * Rows live in typed arrays, so a flood of keys makes no garbage. Row 0 joins the two ends of the age list.
 */
export class Table<Note = never> {
  readonly maxSize: number;
  #size = 0;
  #capacity = 0;
  #lastUsed = NO_ROW;
  #firstFree = NO_ROW;
  #index = new HashIndex(1);
  #cells = new Int32Array(CELLS);
  #times = new Float64Array(1);
  #notes: (Note | undefined)[] = [undefined];
  #texts = new Map<Row, string>();

  constructor(maxSize: number) {
    this.maxSize = maxSize;
  }

  get size(): number {
    return this.#size;
  }

  get isFull(): boolean {
    return this.#size === this.maxSize;
  }

  get oldest(): Row {
    return this.#cells[NEWER]!;
  }

  find(key: Key, hash = hashKey(key)): Row {
    const index = this.#index;
    const cells = this.#cells;
    for (let place = index.seek(hash, index.home(hash)); place >= 0; place = index.seek(hash, place + 1)) {
      const row = index.rowAt(place);
      const at = row * CELLS;
      if (cells[at + 3] === key.w3 && cells[at + 2] === key.w2 && cells[at + 1] === key.w1 && cells[at] === key.w0) {
        if (key.text === undefined || key.text === this.#texts.get(row)) return row;
      }
    }
    return NO_ROW;
  }

  /** Adds a key that is not in the table, as the newest. In a full table it takes the place of the oldest. */
  add(key: Key, time: number, value: number, hash = hashKey(key)): Row {
    if (this.#size === this.#capacity) this.#makeRoom();
    const cells = this.#cells;
    let row = this.#firstFree;
    if (row === NO_ROW) row = ++this.#lastUsed;
    else this.#firstFree = cells[row * CELLS + NEWER]!;

    const at = row * CELLS;
    cells[at] = key.w0;
    cells[at + 1] = key.w1;
    cells[at + 2] = key.w2;
    cells[at + 3] = key.w3;
    cells[at + HASH] = hash;
    this.#index.insert(hash, row);
    this.#linkAsNewest(row);
    this.set(row, time, value);
    // Copied, because a short string can be a view that keeps a long one alive.
    if (key.text !== undefined) this.#texts.set(row, ` ${key.text}`.slice(1));
    this.#size++;
    return row;
  }

  /** The key's row, made the newest. A key that is new starts with `time` and a value of 0. */
  touch(key: Key, time: number): Row {
    const hash = hashKey(key);
    const row = this.find(key, hash);
    if (row === NO_ROW) return this.add(key, time, 0, hash);
    this.makeNewest(row);
    return row;
  }

  makeNewest(row: Row): void {
    this.#unlink(row);
    this.#linkAsNewest(row);
  }

  remove(row: Row): void {
    const cells = this.#cells;
    const at = row * CELLS;
    this.#index.remove(cells[at + HASH]!, row);
    this.#unlink(row);
    cells[at + NEWER] = this.#firstFree;
    this.#firstFree = row;
    this.#notes[row] = undefined;
    if (this.#texts.size > 0) this.#texts.delete(row);
    this.#size--;
  }

  keyAt(row: Row): Key {
    return keyIn(this.#cells, this.#texts, row);
  }

  timeAt(row: Row): number {
    return this.#times[row]!;
  }

  valueAt(row: Row): number {
    return this.#cells[row * CELLS + VALUE]!;
  }

  noteAt(row: Row): Note | undefined {
    return this.#notes[row];
  }

  set(row: Row, time: number, value: number): void {
    this.#times[row] = time;
    this.#cells[row * CELLS + VALUE] = value;
  }

  setNote(row: Row, note: Note | undefined): void {
    this.#notes[row] = note;
  }

  /** The rows that pass `test`, newest first. */
  rowsWhere(test: (row: Row) => boolean): Row[] {
    const rows: Row[] = [];
    for (let row = this.#cells[OLDER]!; row !== NO_ROW; row = this.#cells[row * CELLS + OLDER]!) {
      if (test(row)) rows.push(row);
    }
    return rows;
  }

  /** Removes the rows that pass `test`, and gives memory back if few are left. */
  removeWhere(test: (row: Row) => boolean): void {
    for (const row of this.rowsWhere(test)) this.remove(row);
    this.shrink();
  }

  shrink(): void {
    if (this.#capacity > SMALLEST_CAPACITY && this.#size * 4 < this.#capacity) this.#resize(this.#size * 2);
  }

  #makeRoom(): void {
    if (this.isFull) this.remove(this.oldest);
    else this.#resize(this.#size * 2);
  }

  #resize(wanted: number): void {
    const [cells, times, notes, texts] = [this.#cells, this.#times, this.#notes, this.#texts];
    const capacity = Math.min(Math.max(wanted, SMALLEST_CAPACITY), this.maxSize);
    this.#capacity = capacity;
    this.#index = new HashIndex(capacity);
    this.#cells = new Int32Array((capacity + 1) * CELLS);
    this.#times = new Float64Array(capacity + 1);
    this.#notes = new Array(capacity + 1).fill(undefined);
    this.#texts = new Map();
    this.#size = 0;
    this.#lastUsed = this.#firstFree = NO_ROW;
    for (let row = cells[NEWER]!; row !== NO_ROW; row = cells[row * CELLS + NEWER]!) {
      this.setNote(this.add(keyIn(cells, texts, row), times[row]!, cells[row * CELLS + VALUE]!), notes[row]);
    }
  }

  #linkAsNewest(row: Row): void {
    const cells = this.#cells;
    const newest = cells[OLDER]!;
    cells[row * CELLS + OLDER] = newest;
    cells[row * CELLS + NEWER] = NO_ROW;
    cells[newest * CELLS + NEWER] = row;
    cells[OLDER] = row;
  }

  #unlink(row: Row): void {
    const cells = this.#cells;
    const older = cells[row * CELLS + OLDER]!;
    const newer = cells[row * CELLS + NEWER]!;
    cells[older * CELLS + NEWER] = newer;
    cells[newer * CELLS + OLDER] = older;
  }
}

function keyIn(cells: Int32Array, texts: Map<Row, string>, row: Row): Key {
  const at = row * CELLS;
  const key = { w0: cells[at]!, w1: cells[at + 1]!, w2: cells[at + 2]!, w3: cells[at + 3]! };
  const text = texts.get(row);
  return text === undefined ? key : { w0: key.w0, w1: key.w1, w2: key.w2, w3: key.w3, text };
}
