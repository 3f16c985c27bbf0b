import type { Clock } from "../../common/clock.ts";
import { Tally } from "../../common/tally.ts";
import { wallTime } from "../../common/wall-clock.ts";
import type { GuardEvent } from "../../guard/events.ts";
import { DAY_MS, HOUR_MS } from "../../guard/policy.ts";
import { causeOf } from "./history/summary.ts";

const KEPT = 5000;

type Failure = Extract<GuardEvent, { type: "failure" }>;

/** The latest failures one by one, where the history has only sums, and names an IPv6 client only by its /64. */
export class RecentFailures {
  readonly #clock: Clock;
  /** A ring: each failure takes the place of the one `KEPT` before it. */
  readonly #ring: { readonly at: number; readonly event: Failure }[] = [];
  /** Apart from the others, so that no stranger can push one out. */
  readonly #former = new Tally<Failure & { readonly at: number }>(KEPT);
  #next = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  record(event: GuardEvent): void {
    if (event.type !== "failure") return;
    const at = wallTime(this.#clock);
    this.#ring[this.#next] = { at, event };
    this.#next = (this.#next + 1) % KEPT;
    if (event.former) this.#former.add(`${event.route} ${event.app} ${event.device} ${event.client}`, { ...event, at });
  }

  /** Those of the last hour, latest first. */
  get failures() {
    const latestFirst = [...this.#ring.slice(this.#next), ...this.#ring.slice(0, this.#next)].reverse();
    return latestFirst.filter(({ at }) => at > wallTime(this.#clock) - HOUR_MS);
  }

  /** Who has sent a former secret in the last day, latest first. */
  get formerSecrets() {
    const lately = this.#former.top().filter(({ item }) => item.at > wallTime(this.#clock) - DAY_MS);
    return lately
      .sort((a, b) => b.item.at - a.item.at)
      .map(({ item, count }) => ({ client: item.client, ...causeOf(item, count) }));
  }
}
