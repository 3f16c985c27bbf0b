import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DAY_MS } from "../../../guard/policy.ts";
import { Journal } from "../../../storage/journal.ts";
import type { HistoryRecord } from "./records.ts";

export const KEPT_MS = 30 * DAY_MS;
/**
 * The size of a day's file up to which each kind of record is still written. 31 files of the largest are under 50 MB. What
 * a stranger can cause has the least room, so no flood takes a login's.
 */
const ROOM = { flood: 900_000, other: 1_050_000, newLogin: 1_590_000 };
const DAY_FILE = /^\d{4}-\d\d-\d\d\.jsonl$/;

export type Priority = keyof typeof ROOM;

/** A journal for each day, by UTC. */
export class HistoryFiles {
  readonly #directory: string;
  readonly #earliestNow: () => number;
  #latest = "";

  /** `earliestNow` must not jump ahead with a wrong clock, which would delete everything. */
  constructor(directory: string, earliestNow: () => number) {
    this.#earliestNow = earliestNow;
    this.#directory = directory;
  }

  append(record: HistoryRecord, priority: Priority): void {
    const name = nameOf(record.at);
    if (name !== this.#latest) this.#startDay(record.at);
    const journal = this.#journal(name);
    if (journal.bytes < ROOM[priority]) journal.append([record]);
  }

  /** The records of one day at a time, so that requests are served in between. */
  async *read(from: number, to: number): AsyncGenerator<HistoryRecord[]> {
    for (let day = from - (from % DAY_MS); day <= to; day += DAY_MS) {
      const records = (await this.#journal(nameOf(day)).read()) as unknown as HistoryRecord[];
      yield records.filter((record) => record.at >= from && ("event" in record || Array.isArray(record.rows)));
    }
  }

  #journal(name: string): Journal {
    return new Journal(join(this.#directory, name));
  }

  #startDay(now: number): void {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    const oldest = nameOf(Math.min(now, this.#earliestNow()) - KEPT_MS);
    const others = readdirSync(this.#directory).filter((name) => DAY_FILE.test(name) && name !== nameOf(now));
    for (const [index, name] of others.sort().reverse().entries())
      if (name < oldest || index >= KEPT_MS / DAY_MS) rmSync(join(this.#directory, name));
    this.#latest = nameOf(now);
  }
}

function nameOf(time: number): string {
  return `${new Date(time).toISOString().slice(0, 10)}.jsonl`;
}
