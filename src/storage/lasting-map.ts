import { Journal } from "./journal.ts";

export interface Lasting {
  readonly id: string;
  /** When it may be dropped, in milliseconds since 1970. */
  readonly keepUntil: number;
}

const SPARE_LINES = 1000;

/** Entries by id that outlive the process. A change is one more line in a journal, which is rewritten once half is stale. */
export class LastingMap<Entry extends Lasting> {
  readonly #journal: Journal;
  readonly #now: () => number;
  readonly #onError: (error: unknown) => void;
  readonly #entries = new Map<string, Entry>();
  /** Entries that a full disk has refused. They go with the next write. */
  readonly #unsaved = new Map<string, Entry>();
  #lines: number;
  #compactAt = 0;

  constructor(
    path: string,
    read: (record: unknown) => Entry | undefined,
    now: () => number,
    onError: (error: unknown) => void,
  ) {
    this.#journal = new Journal(path);
    this.#now = now;
    this.#onError = onError;
    const records = this.#journal.readSync();
    for (const entry of records.map(read)) if (entry) this.#put(entry);
    this.#lines = records.length;
    this.#dropExpired();
  }

  get(id: string): Entry | undefined {
    return this.#entries.get(id);
  }

  /** In the order in which they were last set. */
  values(): Entry[] {
    const now = this.#now();
    return [...this.#entries.values()].filter(({ keepUntil }) => keepUntil > now);
  }

  /** Returns whether they are on disk. They are kept in memory either way. */
  set(entries: readonly Entry[], flush = false): boolean {
    for (const entry of entries) {
      this.#put(entry);
      this.#unsaved.set(entry.id, entry);
    }
    try {
      if (this.#unsaved.size > 0) this.#journal.append([...this.#unsaved.values()], flush);
      this.#lines += this.#unsaved.size;
      this.#unsaved.clear();
      if (this.#lines > this.#compactAt) this.#compact();
    } catch (error) {
      this.#onError(error);
    }
    return this.#unsaved.size === 0;
  }

  #put(entry: Entry): void {
    this.#entries.delete(entry.id);
    this.#entries.set(entry.id, entry);
  }

  #dropExpired(): void {
    const now = this.#now();
    for (const [id, { keepUntil }] of this.#entries) if (keepUntil <= now) this.#entries.delete(id);
    this.#compactAt = 2 * this.#entries.size + SPARE_LINES;
  }

  #compact(): void {
    this.#dropExpired();
    this.#lines = this.#entries.size;
    this.#journal.replace([...this.#entries.values()]);
  }
}
