import { type Clock, every } from "../../common/clock.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { textKey } from "../../limits/key.ts";
import { NO_ROW, Table } from "../../limits/table.ts";
import type { Activity, Offender, RecentFailure } from "./reports.ts";

const MAX_CLIENTS = 5000;
const FAILURES_PER_CLIENT = 20;
const REMEMBER_MS = 3_600_000;
const STEP_MS = 10_000;
const STEPS = 90;
const TOP = 10;

interface ClientHistory {
  failures: number;
  refusals: number;
  readonly recent: { readonly at: number; readonly scope: string; readonly route: string }[];
}

/** What has happened lately, within fixed bounds: by client, and over time. */
export class History {
  readonly #clock: Clock;
  /** A row's time is when the client was last seen. */
  readonly #clients = new Table<ClientHistory>(MAX_CLIENTS);
  /**
   * The chart's counts, in a ring of 10 s steps. Each holds its step's number, so that stale counts are reset on reuse.
   */
  readonly #steps = Array.from({ length: STEPS }, () => ({ number: -1, failures: 0, refusals: 0 }));
  readonly stop: () => void;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.stop = every(clock, 60_000, () => {
      this.#clients.removeWhere((row) => this.#clients.timeAt(row) <= clock.now() - REMEMBER_MS);
    });
  }

  readonly record = (event: GuardEvent): void => {
    if (event.type !== "failure" && (event.type !== "refusal" || event.observed)) return;
    const now = this.#clock.now();
    const history = this.#historyOf(event.client, now);
    const step = this.#step(Math.floor(now / STEP_MS));
    if (event.type === "refusal") {
      history.refusals++;
      step.refusals++;
      return;
    }
    history.failures++;
    step.failures++;
    if (history.recent.push({ at: now, scope: event.scope, route: event.route }) > FAILURES_PER_CLIENT)
      history.recent.shift();
  };

  /** Latest first. */
  failuresOf(client: string): RecentFailure[] {
    const row = this.#clients.find(textKey(client));
    const wallOffset = Date.now() - this.#clock.now();
    const recent = row === NO_ROW ? [] : (this.#clients.noteAt(row)?.recent ?? []);
    return recent
      .map(({ at, scope, route }) => ({ time: new Date(at + wallOffset).toISOString(), scope, route }))
      .reverse();
  }

  offenders(): Offender[] {
    const clients = this.#clients;
    const weight = (row: number) => (clients.noteAt(row)?.failures ?? 0) + (clients.noteAt(row)?.refusals ?? 0);
    const heaviest = clients.rowsWhere(() => true).sort((a, b) => weight(b) - weight(a));
    return heaviest.slice(0, TOP).map((row) => ({
      client: clients.keyAt(row).text ?? "",
      failures: clients.noteAt(row)?.failures ?? 0,
      refusals: clients.noteAt(row)?.refusals ?? 0,
    }));
  }

  activity(): Activity {
    const current = Math.floor(this.#clock.now() / STEP_MS);
    const steps = this.#steps.map((_, index) => this.#step(current - STEPS + 1 + index));
    return {
      stepMs: STEP_MS,
      failures: steps.map((step) => step.failures),
      refusals: steps.map((step) => step.refusals),
    };
  }

  #historyOf(client: string, now: number): ClientHistory {
    const row = this.#clients.touch(textKey(client), now);
    const history = this.#clients.noteAt(row) ?? { failures: 0, refusals: 0, recent: [] };
    this.#clients.setTime(row, now);
    this.#clients.setNote(row, history);
    return history;
  }

  #step(number: number) {
    const step = this.#steps.at(number % STEPS) ?? { number, failures: 0, refusals: 0 };
    if (step.number !== number) Object.assign(step, { number, failures: 0, refusals: 0 });
    return step;
  }
}
