import { Tally } from "../../../common/tally.ts";
import { mayBeTheft } from "../descriptions.ts";
import type { Cause, HistoryReport, Notable, NotableEvent } from "../reports.ts";
import type { ClientRecord, EventRecord, HistoryRecord, TotalsRecord } from "./records.ts";

const CHART_STEPS = 60;
/** A month of floods names more clients than a report should hold in memory. */
const CLIENTS_RANKED = 8000;
const LISTED = { clients: 10, causes: 10, events: 100 };

/** Whom a report is about. */
export interface Subject {
  readonly label: string;
  /** Whether a client's key, an address or a device's id is theirs. */
  matches(name: string): boolean;
}

/** Adds records up into a report. They may come in any order. */
export class Summary {
  readonly #from: number;
  readonly #to: number;
  readonly #subject: Subject | undefined;
  readonly #totals = { failures: 0, refusals: 0, locks: 0 };
  readonly #chart: { stepMs: number; failures: number[]; refusals: number[] };
  readonly #clients = new Tally<{ at: number; failures: number; refusals: number }>(CLIENTS_RANKED);
  readonly #causes = new Tally<ClientRecord>(CLIENTS_RANKED);
  readonly #events: EventRecord[] = [];
  #dropped = 0;

  constructor(from: number, to: number, subject: Subject | undefined) {
    const zeros = () => Array<number>(CHART_STEPS).fill(0);
    this.#from = from;
    this.#to = to;
    this.#subject = subject;
    this.#chart = { stepMs: (to - from) / CHART_STEPS, failures: zeros(), refusals: zeros() };
  }

  add(records: readonly HistoryRecord[]): void {
    for (const record of records) {
      if (!(record.at >= this.#from)) continue;
      if ("event" in record) this.#addEvent(record);
      else if ("client" in record) this.#addClient(record);
      else this.#addTotals(record);
    }
  }

  get report(): HistoryReport {
    const worst = this.#clients.top(LISTED.clients);
    return {
      client: this.#subject?.label ?? null,
      from: iso(this.#from),
      to: iso(this.#to),
      totals: this.#totals,
      chart: this.#chart,
      worst: worst.map(({ id, item: { at, ...counts } }) => ({ client: id, ...counts, lastAt: iso(at) })),
      causes: this.#causes.top(LISTED.causes).map(({ item, count }) => causeOf(item, count)),
      events: { total: this.#events.length, entries: this.#topEvents() },
      droppedEvents: this.#dropped,
    };
  }

  #addEvent(record: EventRecord): void {
    if (this.#subject && !namesIn(record.event).some(this.#subject.matches)) return;
    this.#events.push(record);
    if (this.#subject && record.event.type === "lock") this.#totals.locks++;
  }

  #addTotals({ at, failures, refusals, locks, dropped }: TotalsRecord): void {
    this.#dropped += dropped;
    if (this.#subject) return;
    this.#count(at, failures, refusals);
    this.#totals.locks += locks;
  }

  #addClient(record: ClientRecord): void {
    const { at, client, failures = 0, refusals = 0, scope, route, former, app, device } = record;
    const subject = this.#subject;
    if (subject && !subject.matches(client) && !(device && subject.matches(device))) return;
    const before = this.#clients.get(client)?.item ?? { at, failures: 0, refusals: 0 };
    const sum = {
      at: Math.max(at, before.at),
      failures: before.failures + failures,
      refusals: before.refusals + refusals,
    };
    this.#clients.add(client, sum, failures + refusals);
    if (!subject) return;
    this.#count(at, failures, refusals);
    if (failures === 0) return;
    const cause = `${scope} ${route} ${former} ${app} ${device}`;
    this.#causes.add(cause, { ...record, at: Math.max(at, this.#causes.get(cause)?.item.at ?? at) }, failures);
  }

  #count(at: number, failures: number, refusals: number): void {
    const chart = this.#chart;
    const index = Math.min(CHART_STEPS - 1, Math.floor((at - this.#from) / chart.stepMs));
    chart.failures[index] = (chart.failures[index] ?? 0) + failures;
    chart.refusals[index] = (chart.refusals[index] ?? 0) + refusals;
    this.#totals.failures += failures;
    this.#totals.refusals += refusals;
  }

  #topEvents(): NotableEvent[] {
    const oldestFirst = this.#events.toSorted((a, b) => a.at - b.at);
    const byRank = oldestFirst.toReversed().sort((a, b) => rankOf(b.event) - rankOf(a.event));
    const kept = new Set(byRank.slice(0, LISTED.events));
    return oldestFirst.filter((record) => kept.has(record)).map(({ at, event }) => ({ time: iso(at), ...event }));
  }
}

export function causeOf({ at, scope = "", route = "", former, app, device }: ClientRecord, count: number): Cause {
  return { scope, route, former: former === true, app: app ?? null, device: device ?? null, count, lastAt: iso(at) };
}

function rankOf(event: Notable): number {
  if (mayBeTheft(event)) return 3;
  if (event.type === "login") return event.newAddress ? 2 : 1;
  return event.type === "lock" && event.rule !== "global" ? 0 : 2;
}

function namesIn(event: Notable): string[] {
  const { address, key, device, target } = event as Partial<Record<"address" | "key" | "device" | "target", string>>;
  const addresses = event.type === "two-networks" ? event.addresses : [];
  return [address, key, device, target, ...addresses].filter((name) => name !== undefined);
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
