import type { Cause, HistoryReport, NotableEvent } from "../reports.ts";
import type { CauseRecord, EventRecord, HistoryRecord, Notable, Row, Step } from "./records.ts";

const CHART_STEPS = 60;
const WORST = 10;
/** A month of floods has a million clients. Whenever there are so many, only the heaviest are carried on. */
const CLIENTS = { atMost: 8000, carriedOn: 500 };
const CAUSES = 10;
const EVENTS = 100;

/** Whom a report is about. */
export interface Subject {
  readonly label: string;
  /** Whether a client's key, an address or a device's id is theirs. */
  matches(name: string): boolean;
}

interface Sum {
  failures: number;
  refusals: number;
  lastAt: number;
}

const NOTHING: Sum = { failures: 0, refusals: 0, lastAt: 0 };
const weightOf = ({ failures, refusals }: Sum) => failures + refusals;

/** Adds records up into a report. */
export class Summary {
  readonly #from: number;
  readonly #to: number;
  readonly #subject: Subject | undefined;
  readonly #totals = { failures: 0, refusals: 0, locks: 0 };
  readonly #chart: { stepMs: number; failures: number[]; refusals: number[] };
  #clients = new Map<string, Sum>();
  readonly #causes = new Map<string, { cause: CauseRecord; count: number; lastAt: number }>();
  readonly #events: EventRecord[] = [];

  constructor(from: number, to: number, subject: Subject | undefined) {
    const zeros = () => Array<number>(CHART_STEPS).fill(0);
    this.#from = from;
    this.#to = to;
    this.#subject = subject;
    this.#chart = { stepMs: (to - from) / CHART_STEPS, failures: zeros(), refusals: zeros() };
  }

  add(record: HistoryRecord): void {
    if (!("event" in record)) return this.#addStep(record);
    if (this.#subject && !namesIn(record.event).some(this.#subject.matches)) return;
    this.#events.push(record);
    if (this.#subject && record.event.type === "lock") this.#totals.locks++;
  }

  get report(): HistoryReport {
    return {
      client: this.#subject?.label ?? null,
      from: iso(this.#from),
      to: iso(this.#to),
      totals: this.#totals,
      chart: this.#chart,
      worst: this.#heaviest(WORST).map(([client, sum]) => ({ client, ...sum, lastAt: iso(sum.lastAt) })),
      causes: this.#topCauses(),
      events: { total: this.#events.length, entries: this.#topEvents() },
    };
  }

  #addStep(step: Step): void {
    const subject = this.#subject;
    if (!subject) {
      this.#count(step.at, step.failures, step.refusals);
      this.#totals.locks += step.locks;
    }
    for (const row of step.rows)
      if (!subject || subject.matches(row[0]) || (row[4]?.[4] && subject.matches(row[4][4])))
        this.#addRow(step.at, row);
  }

  #addRow(at: number, [client, lastSecond, failures, refusals, cause]: Row): void {
    const lastAt = at + 1000 * lastSecond;
    if (this.#clients.size === CLIENTS.atMost) this.#clients = new Map(this.#heaviest(CLIENTS.carriedOn));
    const sum = this.#clients.get(client) ?? NOTHING;
    this.#clients.set(client, { failures: sum.failures + failures, refusals: sum.refusals + refusals, lastAt });
    if (!this.#subject) return;
    this.#count(at, failures, refusals);
    if (cause)
      this.#causes.set(`${cause}`, { cause, count: (this.#causes.get(`${cause}`)?.count ?? 0) + failures, lastAt });
  }

  #count(at: number, failures: number, refusals: number): void {
    const chart = this.#chart;
    const index = Math.max(0, Math.min(CHART_STEPS - 1, Math.floor((at - this.#from) / chart.stepMs)));
    chart.failures[index] = (chart.failures[index] ?? 0) + failures;
    chart.refusals[index] = (chart.refusals[index] ?? 0) + refusals;
    this.#totals.failures += failures;
    this.#totals.refusals += refusals;
  }

  /** Heaviest first. Numbers sort far faster than clients do, so the least weight is found first. */
  #heaviest(count: number): [string, Sum][] {
    const least = Float64Array.from(this.#clients.values(), weightOf).sort().at(-count) ?? 0;
    const found: [string, Sum][] = [];
    let equals = 0;
    for (const entry of this.#clients)
      if (weightOf(entry[1]) > least || (weightOf(entry[1]) === least && equals++ < count)) found.push(entry);
    return found.sort((a, b) => weightOf(b[1]) - weightOf(a[1])).slice(0, count);
  }

  #topCauses(): Cause[] {
    const top = [...this.#causes.values()].sort((a, b) => b.count - a.count).slice(0, CAUSES);
    return top.map(({ cause: [scope, route, former, app, device], count, lastAt }) => ({
      scope,
      route,
      former: former === 1,
      app: app || null,
      device: device || null,
      count,
      lastAt: iso(lastAt),
    }));
  }

  #topEvents(): NotableEvent[] {
    const latestFirst = this.#events.toReversed();
    const kept = new Set(latestFirst.sort((a, b) => rankOf(b.event) - rankOf(a.event)).slice(0, EVENTS));
    return this.#events.filter((record) => kept.has(record)).map(({ at, event }) => ({ time: iso(at), ...event }));
  }
}

function rankOf(event: Notable): number {
  if (event.type === "login") return event.isNew ? 3 : 1;
  return event.type === "lock" && event.rule !== "global" ? 0 : 2;
}

function namesIn(event: Notable): string[] {
  const { address, key, device, target } = event as Partial<Record<"address" | "key" | "device" | "target", string>>;
  return [address, key, device, target].filter((name) => name !== undefined);
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
