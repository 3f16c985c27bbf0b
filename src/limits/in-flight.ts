import type { Eventually } from "../common/eventually.ts";
import type { Departure } from "./departure.ts";
import type { Key } from "./key.ts";
import { LARGEST_CAPACITY, NO_ROW, Table } from "./table.ts";

export interface Waiter<Result = void> {
  /** Asked of the first in line whenever its key's count goes down. It must be true at a count of 0. */
  isReady(): boolean;
  proceed(): Eventually<Result>;
}

/** How many of something each key has at once (slots, sockets), and who waits for that count to go down. */
export class InFlight {
  /** A row's value is the count, and its note is the waiters. It needs no cap, because servers limit connections. */
  readonly #table = new Table<Waiter[]>(LARGEST_CAPACITY);

  count(key: Key): number {
    return this.#table.size === 0 ? 0 : this.#table.valueAt(this.#table.find(key));
  }

  waiting(key: Key): number {
    return this.#table.noteAt(this.#table.find(key))?.length ?? 0;
  }

  add(key: Key): void {
    const row = this.#table.touch(key, 0);
    this.#table.setValue(row, this.#table.valueAt(row) + 1);
  }

  /** Takes back one `add`, and lets those who are now ready proceed, in order. */
  remove(key: Key): void {
    const table = this.#table;
    let row = table.find(key);
    table.setValue(row, table.valueAt(row) - 1);
    const line = table.noteAt(row);
    if (line) {
      while (line[0]?.isReady()) line.shift()?.proceed();
      row = table.find(key);
    }
    if (row === NO_ROW || table.valueAt(row) > 0) return;
    table.remove(row);
    table.shrink();
  }

  /**
   * Joins the line of a key that has something in flight, and resolves to what `proceed` gives. A client that leaves
   * meanwhile gives up its place, and gets `ifLeft`.
   */
  wait<Result>(key: Key, waiter: Waiter<Result>, departure: Departure | undefined, ifLeft: Result): Promise<Result> {
    const row = this.#table.find(key);
    const line = this.#table.noteAt(row) ?? [];
    this.#table.setNote(row, line);
    return new Promise((resolve) => {
      const proceed = () => {
        stopListening?.();
        resolve(waiter.proceed());
      };
      const place = { isReady: waiter.isReady, proceed };
      line.push(place);
      const stopListening = departure?.onLeave(() => {
        stopListening?.();
        line.splice(line.indexOf(place), 1);
        resolve(ifLeft);
      });
    });
  }
}
