import * as z from "zod";
import { type Clock, every } from "../../common/clock.ts";
import { wallTime } from "../../common/wall-clock.ts";
import { DAY_MS } from "../../guard/policy.ts";
import { RangeMap } from "../../guard/range-map.ts";
import type { Address } from "../../identity/address.ts";
import { formatRange, parseRange, type Range } from "../../identity/range.ts";
import type { SharedEntries } from "../../limits/shared-state.ts";
import { LastingMap } from "../../storage/lasting-map.ts";
import type { AccessEntry } from "./reports.ts";

export type ListName = "ban" | "allow";

export const FOR_GOOD = Number.MAX_SAFE_INTEGER;
/** An entry that has ended is kept this long, so that a gateway which was away does not bring an older one back. */
const ENDED_KEPT_MS = 30 * DAY_MS;

const entrySchema = z.object({
  /** The list's name, a space, and the range. */
  id: z.string().regex(/^(ban|allow) /),
  at: z.number(),
  until: z.number(),
  keepUntil: z.number(),
  by: z.string(),
  reason: z.string().optional(),
});
type Entry = z.infer<typeof entrySchema>;
const readEntry = (record: unknown) => entrySchema.safeParse(record).data;

/** The bans and the allowances. They are on disk, and with Redis every gateway has them all. */
export class AccessLists {
  /** Called when another gateway's change has been taken over. */
  onSharedChange: () => void = () => {};
  readonly stop: () => void;
  readonly #clock: Clock;
  readonly #entries: LastingMap<Entry>;
  readonly #ranges = { ban: new RangeMap<Entry>(), allow: new RangeMap<Entry>() };
  readonly #shared: SharedEntries | undefined;
  #syncing: Promise<void> = Promise.resolve();
  #isSyncQueued = false;

  constructor(path: string, clock: Clock, shared: SharedEntries | undefined, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#shared = shared;
    this.#entries = new LastingMap(path, readEntry, () => wallTime(clock), onError);
    for (const entry of this.#entries.values()) this.#index(entry);
    shared?.onChange((entries) => (entries ? this.#takeOver(entries) : this.sync()));
    this.stop = every(clock, DAY_MS, () => {
      for (const entry of this.#entries.values()) if (!this.#stands(entry)) this.#index(entry);
      void this.sync();
    });
  }

  /** This is on the path of every request. It gives the range that the entry is for. */
  labelOf(list: ListName, address: Address): string | undefined {
    const entry = this.#ranges[list].find(address, this.#stands);
    return entry && targetOf(entry);
  }

  /** An entry that holds the whole of a range. */
  covering(list: ListName, range: Range | undefined): AccessEntry | null {
    const holdsAll = (entry: Entry) => (parseRange(targetOf(entry))?.bits ?? 0) <= (range?.bits ?? 0);
    const entry = range && this.#ranges[list].find(range.base, (each) => this.#stands(each) && holdsAll(each));
    return entry ? describe(entry) : null;
  }

  /** When the entry for exactly this range ends, or 0 if there is none. */
  endOf(list: ListName, range: Range): number {
    const entry = this.#entries.get(`${list} ${formatRange(range)}`);
    return entry && this.#stands(entry) ? entry.until : 0;
  }

  sizeOf(list: ListName): number {
    return this.#ranges[list].size;
  }

  /** Latest first, as the means to read each one. */
  list(list: ListName, test: (target: string) => boolean): { total: number; at(index: number): AccessEntry } {
    const now = wallTime(this.#clock);
    const isListed = (entry: Entry) => entry.until > now && entry.id.startsWith(list) && test(targetOf(entry));
    const found = this.#entries.values().filter(isListed);
    return { total: found.length, at: (index) => describe(found.at(-1 - index) as Entry) };
  }

  /** Puts ranges on a list until a time. One that has passed takes them off. */
  async set(list: ListName, ranges: readonly Range[], terms: Pick<Entry, "until" | "by" | "reason">) {
    const now = wallTime(this.#clock);
    const entries = ranges.map((range) => {
      const id = `${list} ${formatRange(range)}`;
      // Later than the entry that it replaces, even if another gateway's clock is ahead of ours.
      const at = Math.max(now, (this.#entries.get(id)?.at ?? 0) + 1);
      return { id, at, ...terms, keepUntil: Math.min(FOR_GOOD, Math.max(now, terms.until) + ENDED_KEPT_MS) };
    });
    const saved = this.#keep(entries);
    return { saved, everywhere: (await this.#shared?.put(entries)) ?? true };
  }

  /** Takes what Redis has that is newer, and gives it what it lacks. */
  sync(): Promise<void> {
    if (this.#isSyncQueued) return this.#syncing;
    this.#isSyncQueued = true;
    this.#syncing = this.#syncing.then(async () => {
      this.#isSyncQueued = false;
      const theirs = await this.#shared?.readAll();
      if (!theirs) return;
      const times = new Map(this.#takeOver(theirs).map(({ id, at }) => [id, at]));
      const now = wallTime(this.#clock);
      // Redis drops an entry by its own clock, so one that is about to go is not sent again and again.
      const lacking = this.#entries
        .values()
        .filter(({ id, at, keepUntil }) => at > (times.get(id) ?? 0) && keepUntil > now + DAY_MS);
      if (lacking.length > 0) await this.#shared?.put(lacking);
    });
    return this.#syncing;
  }

  #takeOver(records: readonly unknown[]): Entry[] {
    const entries = records.map(readEntry).filter((entry) => entry !== undefined);
    const newer = entries.filter(({ id, at }) => at > (this.#entries.get(id)?.at ?? 0));
    if (newer.length === 0) return entries;
    this.#keep(newer);
    this.onSharedChange();
    return entries;
  }

  #keep(entries: readonly Entry[]): boolean {
    for (const entry of entries) this.#index(entry);
    return this.#entries.set(entries, true);
  }

  #index(entry: Entry): void {
    const ranges = this.#ranges[entry.id.startsWith("ban") ? "ban" : "allow"];
    const range = parseRange(targetOf(entry));
    if (range && this.#stands(entry)) ranges.set(range, entry);
    else if (range) ranges.delete(range);
  }

  readonly #stands = ({ until }: Entry): boolean => until === FOR_GOOD || until > wallTime(this.#clock);
}

function targetOf({ id }: Entry): string {
  return id.slice(id.indexOf(" ") + 1);
}

function describe(entry: Entry): AccessEntry {
  const { at, until, reason = null, by } = entry;
  const end = until === FOR_GOOD ? null : new Date(until).toISOString();
  return { target: targetOf(entry), since: new Date(at).toISOString(), until: end, reason, by };
}
