// What the history's files hold. Times are milliseconds since 1970.
import type { NotableEvent } from "../reports.ts";

/** What a client's failures were at: scope and route, then whether it was a former secret, the app and the device. */
export type CauseRecord = readonly [scope: string, route: string, former?: 0 | 1, app?: string, device?: string];

/** `lastSecond` counts from the start of its step. */
export type Row = readonly [
  client: string,
  lastSecond: number,
  failures: number,
  refusals: number,
  cause?: CauseRecord,
];

/** Up to a minute: exact totals, and as many of its worst clients as fit. */
export interface Step {
  readonly at: number;
  readonly failures: number;
  readonly refusals: number;
  readonly locks: number;
  readonly rows: readonly Row[];
}

type WithoutTime<Event> = Event extends unknown ? Omit<Event, "time"> : never;
export type Notable = WithoutTime<NotableEvent>;

export interface EventRecord {
  readonly at: number;
  readonly event: Notable;
}

export type HistoryRecord = Step | EventRecord;
