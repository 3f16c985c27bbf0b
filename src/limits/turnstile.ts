import type { Eventually } from "../common/eventually.ts";
import { BUSY } from "./decision.ts";
import type { Departure } from "./departure.ts";
import { LARGEST_CAPACITY } from "./hash-index.ts";
import type { Lockout } from "./lockout.ts";
import type { Claim, Entry, Locked, Slot, Verdict } from "./store.ts";
import { NO_ROW, Table } from "./table.ts";

const MAX_WAITING_PER_KEY = 256;

interface Waiter {
  readonly claims: readonly Claim[];
  tryAgain(): void;
}

/** What a turnstile needs to know and tell about the counts. */
export interface Counts {
  lockOn<C extends Claim>(claims: readonly C[]): Locked<C> | undefined;
  remaining(claim: Claim): number;
  record<C extends Claim>(claims: readonly C[], verdict: Verdict): readonly C[];
}

/** Hands out slots so that parallel attempts get no more comparisons than the same attempts in a row. */
export class Turnstile {
  readonly #counts: Counts;
  /** A row's value is the slots that are out for its key, and its note is who waits for one. */
  readonly #inFlight = new Map<Lockout, Table<Waiter[]>>();

  constructor(counts: Counts) {
    this.#counts = counts;
  }

  enter<C extends Claim>(claims: readonly C[], departure?: Departure): Eventually<Entry<C>> {
    const lock = this.#counts.lockOn(claims);
    if (lock) return lock;
    for (const claim of claims) if (this.#isFull(claim)) return this.#wait(claim, claims, departure);
    for (const claim of claims) {
      if (!claim.binding) continue;
      const table = this.#tableOf(claim);
      const row = table.touch(claim.key, 0);
      table.set(row, 0, table.valueAt(row) + 1);
    }
    return { allowed: true, leave: (verdict) => this.#leave(claims, verdict) } satisfies Slot<C>;
  }

  shrink(): void {
    for (const table of this.#inFlight.values()) table.shrink();
  }

  #isFull(claim: Claim): boolean {
    const table = this.#tableOf(claim);
    const row = claim.binding ? table.find(claim.key) : NO_ROW;
    return row !== NO_ROW && table.valueAt(row) > 0 && table.valueAt(row) >= this.#counts.remaining(claim);
  }

  #wait<C extends Claim>(full: Claim, claims: readonly C[], departure?: Departure): Eventually<Entry<C>> {
    const table = this.#tableOf(full);
    const row = table.find(full.key);
    const line = table.noteAt(row) ?? [];
    if (line.length >= MAX_WAITING_PER_KEY || departure?.hasLeft) return BUSY;
    table.setNote(row, line);
    return new Promise((resolve) => {
      const tryAgain = () => {
        stopListening?.();
        resolve(this.enter(claims, departure));
      };
      const waiter = { claims, tryAgain };
      const stopListening = departure?.onLeave(() => {
        stopListening?.();
        line.splice(line.indexOf(waiter), 1);
        resolve(BUSY);
      });
      line.push(waiter);
    });
  }

  #leave<C extends Claim>(claims: readonly C[], verdict: Verdict): readonly C[] {
    const locked = this.#counts.record(claims, verdict);
    let anyoneWaits = false;
    for (const claim of claims) {
      if (!claim.binding) continue;
      const table = this.#tableOf(claim);
      const row = table.find(claim.key);
      table.set(row, 0, table.valueAt(row) - 1);
      if (table.noteAt(row)) anyoneWaits = true;
      else if (table.valueAt(row) === 0) table.remove(row);
    }
    if (anyoneWaits) for (const claim of claims) this.#advanceLine(claim);
    return locked;
  }

  #advanceLine(claim: Claim): void {
    const table = this.#tableOf(claim);
    const line = table.noteAt(table.find(claim.key));
    if (!line) return;
    while (line[0] && (!this.#isFull(claim) || this.#counts.lockOn(line[0].claims))) {
      line.shift()?.tryAgain();
    }
    if (line.length > 0) return;
    const row = table.find(claim.key);
    if (table.valueAt(row) === 0) table.remove(row);
    else table.setNote(row, undefined);
  }

  #tableOf({ lockout }: Claim): Table<Waiter[]> {
    let table = this.#inFlight.get(lockout);
    if (!table) {
      // Slots belong to requests in progress, which their server bounds.
      table = new Table(LARGEST_CAPACITY);
      this.#inFlight.set(lockout, table);
    }
    return table;
  }
}
