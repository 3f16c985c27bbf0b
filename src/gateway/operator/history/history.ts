import type { Clock } from "../../../common/clock.ts";
import { wallTime } from "../../../common/wall-clock.ts";
import type { GuardEvent } from "../../../guard/events.ts";
import { DAY_MS } from "../../../guard/policy.ts";
import { Budget } from "../../../limits/budget.ts";
import { textKey } from "../../../limits/key.ts";
import type { HistoryReport } from "../reports.ts";
import { HistoryFiles, KEPT_MS, type Priority } from "./files.ts";
import type { HistoryRecord, Notable } from "./records.ts";
import { type Subject, Summary } from "./summary.ts";
import { Tally } from "./tally.ts";

/** Steps may use so many bytes a day, and save some up. A flood that has spent them gets longer steps with fewer clients. */
const STEP_BYTES = { aDay: 600_000, savedUp: 30_000, atOnce: 4000 };
const STEP_MS = { usual: 5000, inFlood: 60_000 };
/** For each type of event, so that the end of a day is recorded as well as its start. */
const EVENT_BUDGET = { name: "history", maxRequests: 40, windowMs: 3_600_000, maxKeys: 16 };
const MAX_UNSAVED = 1000;

/** What has happened in the last 30 days: counts in steps, and notable events as they come. */
export class History {
  readonly #clock: Clock;
  readonly #files: HistoryFiles;
  readonly #onError: (error: unknown) => void;
  readonly #events = new Budget(EVENT_BUDGET);
  /** What a full disk has refused. It goes with the next write. */
  readonly #unsaved: { readonly record: HistoryRecord; readonly priority: Priority }[] = [];
  #tally: Tally | undefined;
  /** When the bytes that steps have used will have been earned again. */
  #paidUpAt = Number.NEGATIVE_INFINITY;
  #cancelWrite: (() => void) | undefined;

  constructor(directory: string, clock: Clock, onError: (error: unknown) => void) {
    this.#clock = clock;
    const start = wallTime(clock) - clock.now();
    this.#files = new HistoryFiles(directory, () => start + clock.now());
    this.#onError = onError;
  }

  record(event: GuardEvent): void {
    if ("observed" in event && event.observed) return;
    const now = wallTime(this.#clock);
    switch (event.type) {
      case "refusal":
        return this.#tallyAt(now).addRefusal(event.client, now);
      case "banned":
        return this.#tallyAt(now).addRefusal(event.address, now);
      case "failure":
        return this.#tallyAt(now).addFailure(event, now);
      case "lock":
        this.#tallyAt(now).locks++;
        // The lock on everyone is rare and matters most, so others must not use up its room.
        return this.#note(event, now, event.rule === "global" ? "other" : "flood");
      case "login":
        return this.#note(event, now, event.isNew ? "newLogin" : "other");
      case "restart":
        return event.phase === "started" || event.phase === "failed" ? this.#note(event, now, "other") : undefined;
      case "release":
      case "write-refusal":
      case "unattributed":
        return;
      default:
        return this.#note(event, now, "other");
    }
  }

  async report(sinceMs: number, subject: Subject | undefined): Promise<HistoryReport> {
    const to = wallTime(this.#clock);
    const from = to - Math.min(sinceMs, KEPT_MS);
    const summary = new Summary(from, to, subject);
    // The step under way may be written while the files are read, and must not count twice.
    const current = this.#tally?.toStep(STEP_BYTES.atOnce);
    const unwritten = [...this.#unsaved.map(({ record }) => record), ...(current ? [current] : [])];
    for await (const records of this.#files.read(from, to))
      for (const record of records) if ("event" in record || record.at !== current?.at) summary.add(record);
    for (const record of unwritten) summary.add(record);
    return summary.report;
  }

  readonly flush = (): void => {
    const step = this.#tally?.toStep(Math.min(this.#bytesLeft, STEP_BYTES.atOnce));
    this.#cancelWrite?.();
    this.#tally = undefined;
    if (!step) return;
    this.#paidUpAt =
      Math.max(this.#paidUpAt, this.#clock.now()) + (JSON.stringify(step).length * DAY_MS) / STEP_BYTES.aDay;
    this.#write(step, "flood");
  };

  get #bytesLeft(): number {
    return STEP_BYTES.savedUp - (Math.max(0, this.#paidUpAt - this.#clock.now()) * STEP_BYTES.aDay) / DAY_MS;
  }

  #tallyAt(now: number): Tally {
    if (this.#tally) return this.#tally;
    const waitMs = this.#bytesLeft < STEP_BYTES.atOnce ? STEP_MS.inFlood : STEP_MS.usual;
    this.#cancelWrite = this.#clock.after(waitMs, this.flush);
    this.#tally = new Tally(now);
    return this.#tally;
  }

  #note(event: Notable, at: number, priority: Priority): void {
    const kind = textKey(`${event.type} ${priority}`);
    if (priority === "newLogin" || this.#events.spend(kind, this.#clock.now()).allowed)
      this.#write({ at, event }, priority);
  }

  #write(record: HistoryRecord, priority: Priority): void {
    const unsaved = this.#unsaved;
    if (unsaved.length < (priority === "flood" ? MAX_UNSAVED / 2 : MAX_UNSAVED)) unsaved.push({ record, priority });
    try {
      for (let next = unsaved[0]; next; next = unsaved[0]) {
        this.#files.append(next.record, next.priority);
        unsaved.shift();
      }
    } catch (error) {
      this.#onError(error);
    }
  }
}
