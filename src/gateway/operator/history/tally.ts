import type { GuardEvent } from "../../../guard/events.ts";
import type { CauseRecord, Row, Step } from "./records.ts";

const MAX_ROWS = 4000;
/** Room that a flood of strangers cannot take from those who send a former secret, who are the owner's own. */
const MORE_FOR_FORMER = 100;
/** Enough to tell a person's devices apart. */
export const DEVICE_DIGITS = 12;

interface Count {
  readonly client: string;
  readonly cause: CauseRecord | undefined;
  lastAt: number;
  failures: number;
  refusals: number;
}

/** Counts what happens during one step of the history. */
export class Tally {
  readonly at: number;
  locks = 0;
  #failures = 0;
  #refusals = 0;
  readonly #counts = new Map<string, Count>();

  constructor(at: number) {
    this.at = at;
  }

  addRefusal(client: string, now: number): void {
    this.#refusals++;
    const count = this.#countOf(client, client, undefined, now);
    if (count) count.refusals++;
  }

  addFailure(
    { client, scope, route, former, app, device }: Extract<GuardEvent, { type: "failure" }>,
    now: number,
  ): void {
    this.#failures++;
    const cause: CauseRecord =
      former || app ? [scope, route, former ? 1 : 0, app ?? "", device?.slice(0, DEVICE_DIGITS) ?? ""] : [scope, route];
    const count = this.#countOf(`${cause}\n${client}`, client, cause, now);
    if (count) count.failures++;
  }

  toStep(rowBytes: number): Step {
    const weight = ({ cause, failures, refusals }: Count) => (cause?.[2] ? 2 ** 40 : 0) + failures + refusals;
    const rows: Row[] = [];
    let bytes = 0;
    for (const count of [...this.#counts.values()].sort((a, b) => weight(b) - weight(a))) {
      const { client, cause, lastAt, failures, refusals } = count;
      const numbers = [Math.floor((lastAt - this.at) / 1000), failures, refusals] as const;
      const row: Row = cause ? [client, ...numbers, cause] : [client, ...numbers];
      bytes += Buffer.byteLength(JSON.stringify(row));
      if (bytes > rowBytes) break;
      rows.push(row);
    }
    return { at: this.at, failures: this.#failures, refusals: this.#refusals, locks: this.locks, rows };
  }

  #countOf(id: string, client: string, cause: CauseRecord | undefined, now: number): Count | undefined {
    let count = this.#counts.get(id);
    if (!count && this.#counts.size < MAX_ROWS + (cause?.[2] ? MORE_FOR_FORMER : 0)) {
      count = { client, cause, lastAt: now, failures: 0, refusals: 0 };
      this.#counts.set(id, count);
    }
    if (count) count.lastAt = now;
    return count;
  }
}
