import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { JOURNAL_VERSION, journalLines, parseJournal } from "../../../storage/journal.ts";
import { type HistoryRecord, upgrade } from "./records.ts";

const FILES_KEPT = 31;
/**
 * The size of a day's file up to which each kind of record is still written. 31 files of the largest are under 50 MB. What
 * a stranger can cause has the least room, so no flood takes a login's.
 */
const ROOM = { flood: 1_000_000, other: 1_150_000, newLogin: 1_390_000, totals: 1_590_000 };
const DAY_FILE = /^\d{4}-\d\d-\d\d\.jsonl$/;

export type Priority = keyof typeof ROOM;

/** A file for each day, by UTC. */
export class HistoryFiles {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** Returns whether the day's file had room. */
  append(day: number, record: HistoryRecord, priority: Priority): boolean {
    const path = this.#pathOf(day);
    const bytes = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    if (bytes >= ROOM[priority]) return false;
    if (bytes === 0) this.#makeRoomFor(path);
    const header = bytes === 0 ? JSON.stringify({ version: JOURNAL_VERSION }) : "";
    appendFileSync(path, header + journalLines([record]), { mode: 0o600 });
    return true;
  }

  read(day: number): HistoryRecord[] {
    const path = this.#pathOf(day);
    if (!existsSync(path)) return [];
    return (parseJournal(readFileSync(path, "utf8"), path).records as unknown as HistoryRecord[]).flatMap(upgrade);
  }

  #pathOf(day: number): string {
    return join(this.#directory, `${new Date(day).toISOString().slice(0, 10)}.jsonl`);
  }

  /** Files are deleted by their number and never by their age, since the machine's clock may be wrong. */
  #makeRoomFor(path: string): void {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    const days = readdirSync(this.#directory).filter((name) => DAY_FILE.test(name));
    const others = days.map((name) => join(this.#directory, name)).filter((each) => each !== path);
    for (const oldest of others.sort().slice(0, 1 - FILES_KEPT)) rmSync(oldest);
  }
}
