import { type Clock, every } from "../../common/clock.ts";
import { ExpiringMap } from "../../common/expiring-map.ts";
import { wallTime } from "../../common/wall-clock.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { DAY_MS } from "../../guard/policy.ts";
import { textKey } from "../../limits/key.ts";
import { Table } from "../../limits/table.ts";
import type { RecentFailure, Status } from "./reports.ts";

const MAX_CLIENTS = 5000;
const FAILURES_PER_CLIENT = 20;
const REMEMBER_MS = 3_600_000;

type FormerSecret = Status["formerSecrets"]["entries"][number];

/** The last failures of the clients seen most recently. In a flood, the history on disk has only the worst of them. */
export class RecentFailures {
  readonly #clock: Clock;
  /** A row's time is when the client last failed. */
  readonly #clients = new Table<{ readonly at: number; readonly scope: string; readonly route: string }[]>(MAX_CLIENTS);
  /** Apart from the others, so that no stranger can push one out. */
  readonly #former: ExpiringMap<FormerSecret>;
  readonly stop: () => void;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#former = new ExpiringMap(clock, MAX_CLIENTS, DAY_MS);
    this.stop = every(clock, 60_000, () => {
      this.#clients.removeWhere((row) => this.#clients.timeAt(row) <= clock.now() - REMEMBER_MS);
    });
  }

  record(event: GuardEvent): void {
    if (event.type !== "failure") return;
    if (event.former) this.#recordFormer(event);
    const now = this.#clock.now();
    const row = this.#clients.touch(textKey(event.client), now);
    const failures = this.#clients.noteAt(row) ?? [];
    if (failures.push({ at: now, scope: event.scope, route: event.route }) > FAILURES_PER_CLIENT) failures.shift();
    this.#clients.setTime(row, now);
    this.#clients.setNote(row, failures);
  }

  /** Latest first. */
  of(client: string): RecentFailure[] {
    const wallOffset = wallTime(this.#clock) - this.#clock.now();
    return (this.#clients.noteAt(this.#clients.find(textKey(client))) ?? [])
      .map(({ at, scope, route }) => ({ time: new Date(at + wallOffset).toISOString(), scope, route }))
      .reverse();
  }

  /** Latest first. */
  get clients(): string[] {
    return this.#clients.rowsWhere(() => true).map((row) => this.#clients.keyAt(row).text ?? "");
  }

  /** Latest first. */
  get formerSecrets(): FormerSecret[] {
    return this.#former.values().reverse();
  }

  #recordFormer({ client, scope, route, app, device }: Extract<GuardEvent, { type: "failure" }>): void {
    const id = `${route} ${app} ${device} ${client}`;
    const count = (this.#former.get(id)?.count ?? 0) + 1;
    const lastAt = new Date(wallTime(this.#clock)).toISOString();
    this.#former.set(id, {
      client,
      scope,
      route,
      former: true,
      app: app ?? null,
      device: device ?? null,
      count,
      lastAt,
    });
  }
}
