// What the history's files hold, one record a line. `at` is in milliseconds since 1970.
import { isIPv4, isLoopback, parseAddress } from "../../../identity/address.ts";
import { formatRange } from "../../../identity/range.ts";
import type { Notable } from "../reports.ts";

/** Enough to tell a person's devices apart. */
export const DEVICE_DIGITS = 12;

/** The exact counts, for all clients, of a step of up to a minute that began at `at`. */
export interface TotalsRecord {
  readonly at: number;
  failures: number;
  refusals: number;
  locks: number;
  /** Events that were not recorded. */
  dropped: number;
}

/** One client's refusals, or its failures with one cause. The last of them was at `at`. */
export interface ClientRecord {
  readonly at: number;
  readonly client: string;
  readonly refusals?: number | undefined;
  readonly failures?: number | undefined;
  readonly scope?: string | undefined;
  readonly route?: string | undefined;
  readonly former?: true | undefined;
  readonly app?: string | undefined;
  readonly device?: string | undefined;
}

export interface EventRecord {
  readonly at: number;
  readonly event: Notable;
}

export type HistoryRecord = TotalsRecord | ClientRecord | EventRecord;

/** The name that a client is ranked under. An IPv6 guesser can change addresses within its /64 at will. */
export function rankedAs(client: string): string {
  const base = client.includes(":") ? parseAddress(client) : undefined;
  return base && !isIPv4(base) && !isLoopback(base) ? formatRange({ base, bits: 64 }) : client;
}

type CauseV1 = readonly [scope: string, route: string, former?: 0 | 1, app?: string, device?: string];
type RowV1 = readonly [client: string, lastSecond: number, failures: number, refusals: number, cause?: CauseV1];

/** Version 1 has a step's totals and its clients in one record. */
export function upgrade(record: HistoryRecord | (TotalsRecord & { readonly rows: readonly RowV1[] })): HistoryRecord[] {
  if (!("rows" in record)) return [record];
  const { rows, ...totals } = record;
  const clients = rows.map(([client, lastSecond, failures, refusals, cause]): ClientRecord => {
    const [scope, route, former, app, device] = cause ?? [];
    const details = {
      scope,
      route,
      former: former === 1 || undefined,
      app: app || undefined,
      device: device || undefined,
    };
    return { at: record.at + 1000 * lastSecond, client: rankedAs(client), failures, refusals, ...details };
  });
  return [{ ...totals, dropped: 0 }, ...clients];
}
