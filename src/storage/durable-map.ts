import { appendFileSync, copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import type { z } from "zod";
import type { Clock } from "../common/clock.ts";
import { type Log, onceAMinute } from "../common/log.ts";
import { messageOf } from "../common/text.ts";
import { wallTime } from "../common/wall-clock.ts";
import { JOURNAL_VERSION, journalLines, parseJournal } from "./journal.ts";
import { writePrivateSync } from "./write-private.ts";

export interface Durable {
  readonly id: string;
  /** When it may be dropped, in milliseconds since 1970. */
  readonly keepUntil: number;
}

/** Ends the name of the copy that is made of a damaged file. */
export const DAMAGED = ".damaged";
const SPARE_BYTES = 100_000;
const HEADER_BYTES = 40;

/**
 * Entries by id that outlive the process. A change is one more line in a file, which is rewritten once half of it is
 * stale. The file's first line says how long the file is, so a file that was cut short is noticed.
 */
export class DurableMap<Entry extends Durable> {
  readonly #path: string;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #entries: Map<string, Entry>;
  readonly #fromFile: WeakSet<Entry>;
  /** When the file was last written, less our clock's reading at start. */
  readonly #writtenAt: number;
  /** `undefined` if the next change must rewrite the file, as after a write that failed. */
  #bytes: number | undefined;
  #rewriteAt: number;

  constructor(path: string, schema: z.ZodType<Entry>, { clock, log }: { clock: Clock; log: Log }) {
    const { entries, lines, bytes, isDamaged } = readEntries(path, schema);
    this.#path = path;
    this.#clock = clock;
    this.#log = onceAMinute(log, clock);
    this.#entries = entries;
    this.#fromFile = new WeakSet(entries.values());
    this.#writtenAt = (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? wallTime(clock)) - clock.now();
    this.#bytes = bytes;
    this.prune();
    this.#rewriteAt = (2 * (bytes ?? 0) * entries.size) / (lines || 1) + SPARE_BYTES;
    if (!isDamaged) return;
    const copy = `${path}.${Date.now()}${DAMAGED}`;
    copyFileSync(path, copy);
    log("error", "a stored file is damaged, so some of its entries may be lost", { path, read: entries.size, copy });
    this.set([]);
  }

  get(id: string): Entry | undefined {
    return this.#entries.get(id);
  }

  /** In the order in which they were last set. Some may be past their time. */
  values(): Entry[] {
    return [...this.#entries.values()];
  }

  /** Returns whether they are on disk; they are kept in memory either way. With `flush` they survive a power cut too. */
  set(entries: readonly Entry[], flush = false): boolean {
    for (const entry of entries) put(this.#entries, entry);
    return this.#save(entries, flush);
  }

  delete(ids: readonly string[]): void {
    const deleted = ids.filter((id) => this.#entries.delete(id)).map((id) => ({ id, keepUntil: 0 }));
    if (deleted.length > 0) this.#save(deleted, false);
  }

  /** Drops what is past its time. The clock may be ahead of the one that wrote the file, so its entries age only by our uptime. */
  prune(): void {
    const now = wallTime(this.#clock);
    const surelyPast = Math.min(now, this.#writtenAt + this.#clock.now());
    for (const [id, entry] of this.#entries)
      if (entry.keepUntil <= (this.#fromFile.has(entry) ? surelyPast : now)) this.#entries.delete(id);
  }

  #save(records: readonly Durable[], flush: boolean): boolean {
    const bytes = this.#bytes;
    try {
      this.#bytes =
        bytes !== undefined && bytes < this.#rewriteAt ? this.#append(bytes, records, flush) : this.#rewrite();
    } catch (error) {
      this.#bytes = undefined;
      this.#log("error", "a change was not saved", { path: this.#path, error: messageOf(error) });
    }
    return this.#bytes !== undefined;
  }

  #append(bytesBefore: number, records: readonly Durable[], flush: boolean): number {
    const text = journalLines(records);
    const bytes = bytesBefore + Buffer.byteLength(text);
    appendFileSync(this.#path, text, { mode: 0o600, flush });
    writeFileSync(this.#path, headerFor(bytes), { flag: "r+" });
    return bytes;
  }

  #rewrite(): number {
    this.prune();
    const text = journalLines(this.values());
    const bytes = HEADER_BYTES + Buffer.byteLength(text);
    writePrivateSync(this.#path, headerFor(bytes) + text);
    this.#rewriteAt = 2 * bytes + SPARE_BYTES;
    return bytes;
  }
}

/** What a map's file holds, without changing it. `bytes` is its length, if lines can be added to it as it is. */
export function readEntries<Entry extends Durable>(path: string, schema: z.ZodType<Entry>) {
  const entries = new Map<string, Entry>();
  if (!existsSync(path)) return { entries, lines: 0, bytes: undefined, isDamaged: false };
  const content = readFileSync(path);
  let { header, records, unreadable } = parseJournal(content.toString(), path);
  for (const record of records) {
    const entry = schema.safeParse(record).data;
    if ((entry ?? record).keepUntil === 0) entries.delete(String((entry ?? record).id));
    else if (entry) put(entries, entry);
    else unreadable++;
  }
  // Version 1 has no length. Past the length there may be one torn line, of a write that never finished.
  const extra = content.length - Number(header?.bytes ?? content.length);
  const isDamaged = !header || extra < 0 || unreadable > (extra > 0 ? 1 : 0);
  const isWhole = !isDamaged && header?.bytes === content.length;
  return { entries, lines: records.length, bytes: isWhole ? content.length : undefined, isDamaged };
}

function put<Entry extends Durable>(entries: Map<string, Entry>, entry: Entry): void {
  entries.delete(entry.id);
  if (entry.keepUntil > 0) entries.set(entry.id, entry);
}

/** Of a fixed length, so that it can be written over. */
function headerFor(bytes: number): string {
  return JSON.stringify({ version: JOURNAL_VERSION, bytes }).padEnd(HEADER_BYTES);
}
