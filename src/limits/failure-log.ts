import { hashKey, type Key } from "./key.ts";
import { NO_ROW, type Row, Table } from "./table.ts";

/** The tag of a failure that is about nothing in particular. */
export const UNTAGGED = 0;

/**
 * When each key failed, and with which tag. A failure counts while its time is after `since`.
 * The newest failure sits in the row itself, so the one-off failures of a flood allocate nothing.
 * Earlier ones are the row's note: time and tag by turns, oldest first.
 */
export class FailureLog {
  readonly #table: Table<number[]>;

  constructor(maxKeys: number) {
    this.#table = new Table(maxKeys);
  }

  get size(): number {
    return this.#table.size;
  }

  count(key: Key, since: number): number {
    const row = this.#table.find(key);
    return row === NO_ROW ? 0 : this.#countAt(row, since);
  }

  /** Records a failure and returns the key's count. With `replace`, it takes the place of one with the same tag. */
  add(key: Key, now: number, since: number, tag: number, replace: boolean): number {
    const hash = hashKey(key);
    const row = this.#table.find(key, hash);
    if (row !== NO_ROW) return this.#addTo(row, now, since, tag, replace);
    this.#table.add(key, now, tag, hash);
    return 1;
  }

  #addTo(row: Row, now: number, since: number, tag: number, replace: boolean): number {
    const table = this.#table;
    const lastTime = table.timeAt(row);
    const lastTag = table.valueAt(row);
    if (lastTime > since && !(replace && lastTag === tag)) {
      const earlier = table.noteAt(row);
      if (earlier === undefined) {
        table.setNote(row, [lastTime, lastTag]);
      } else {
        if (replace) removeTag(earlier, tag);
        earlier.push(lastTime, lastTag);
      }
    }
    table.set(row, now, tag);
    table.makeNewest(row);
    return this.#countAt(row, since);
  }

  clear(key: Key): void {
    const row = this.#table.find(key);
    if (row !== NO_ROW) this.#table.remove(row);
  }

  /** Forgets those of a key's failures that pass `test`. */
  forget(key: Key, test: (time: number, tag: number) => boolean): void {
    const table = this.#table;
    const row = table.find(key);
    if (row === NO_ROW) return;
    const all = this.#failuresAt(row);
    const kept: number[] = [];
    for (let i = 0; i < all.length; i += 2) if (!test(all[i]!, all[i + 1]!)) kept.push(all[i]!, all[i + 1]!);
    if (kept.length === 0) {
      table.remove(row);
    } else {
      const tag = kept.pop()!;
      table.set(row, kept.pop()!, tag);
      table.setNote(row, kept);
    }
  }

  timesOf(key: Key): number[] {
    const row = this.#table.find(key);
    return row === NO_ROW ? [] : this.#failuresAt(row).filter((_, index) => index % 2 === 0);
  }

  clearWhere(test: (key: Key) => boolean): void {
    this.#table.removeWhere((row) => test(this.#table.keyAt(row)));
  }

  /** The keys with at least `atLeast` failures, latest first, as the means to read each one. */
  select(atLeast: number, since: number): { total: number; at(index: number): { key: Key; used: number } } {
    const rows = this.#table.rowsWhere((row) => this.#countAt(row, since) >= atLeast);
    const at = (index: number) => ({ key: this.#table.keyAt(rows[index]!), used: this.#countAt(rows[index]!, since) });
    return { total: rows.length, at };
  }

  prune(since: number): void {
    this.#table.removeWhere((row) => this.#countAt(row, since) === 0);
  }

  #failuresAt(row: Row): number[] {
    return [...(this.#table.noteAt(row) ?? []), this.#table.timeAt(row), this.#table.valueAt(row)];
  }

  #countAt(row: Row, since: number): number {
    const earlier = this.#table.noteAt(row);
    const newest = this.#table.timeAt(row) > since ? 1 : 0;
    if (earlier === undefined) return newest;
    while (earlier.length > 0 && earlier[0]! <= since) {
      earlier.shift();
      earlier.shift();
    }
    return newest + earlier.length / 2;
  }
}

function removeTag(failures: number[], tag: number): void {
  for (let i = 0; i < failures.length; i += 2) {
    if (failures[i + 1] === tag) {
      failures.splice(i, 2);
      return;
    }
  }
}
