// What the operator's routes answer with. The commands and the page read these.

export interface Paged<Entry> {
  readonly total: number;
  readonly entries: readonly Entry[];
}

export interface LockEntry {
  readonly scope: string;
  readonly rule: string;
  readonly key: string;
  readonly retryAfterMs: number;
  /** Strict mode would enforce this lock; nobody is being refused by it. */
  readonly observed: boolean;
}

export interface CountEntry {
  readonly scope: string;
  readonly rule: string;
  readonly key: string;
  readonly failures: number;
  readonly maxAttempts: number;
}

export interface BucketEntry {
  readonly method: string;
  readonly key: string;
  readonly used: number;
  readonly maxRequests: number;
  readonly resetsInMs: number;
}

export interface TableEntry {
  readonly name: string;
  readonly size: number;
  readonly capacity: number;
}

export interface Offender {
  readonly client: string;
  readonly failures: number;
  readonly refusals: number;
}

/** Counts for each step of time, oldest first; the last step is the one under way. */
export interface Activity {
  readonly stepMs: number;
  readonly failures: readonly number[];
  readonly refusals: readonly number[];
}

export interface Status {
  readonly version: string;
  readonly uptimeMs: number;
  readonly strict: string;
  readonly store: "memory" | "redis" | "redis (unavailable)";
  readonly upstream: { readonly url: string; readonly reachable: boolean; readonly version: string | null } | null;
  readonly restartInMs: number | null;
  readonly page: number;
  readonly pages: number;
  readonly locks: Paged<LockEntry>;
  readonly nearLocks: Paged<CountEntry>;
  readonly writeBuckets: Paged<BucketEntry>;
  readonly tables: readonly TableEntry[];
  readonly offenders: readonly Offender[];
  readonly activity: Activity;
}

export interface RecentFailure {
  readonly time: string;
  readonly scope: string;
  readonly route: string;
}

export interface UpstreamLock {
  readonly seenAt: string;
  /** What is left of it now. */
  readonly retryAfterMs: number;
}

export interface Explanation {
  readonly key: string;
  readonly group: string | null;
  /** Whether failed authentication goes uncounted. */
  readonly exempt: boolean;
  readonly limited: boolean;
  /** When the last of its locks and spent budgets ends. */
  readonly freeInMs: number;
  readonly locks: readonly LockEntry[];
  readonly counts: readonly CountEntry[];
  readonly writeBuckets: readonly BucketEntry[];
  readonly recentFailures: readonly RecentFailure[];
  readonly upstreamLock: UpstreamLock | null;
}

export interface Unlocked {
  readonly target: string;
  /** The locks and spent write buckets that were lifted. */
  readonly released: number;
  /** The first of them. */
  readonly entries: readonly { readonly limit: string; readonly key: string }[];
  /** A range cannot be let past strict mode's lock on everyone; one address can. */
  readonly everyoneStillLocked: boolean;
  /** False if other gateways share these limits and could not be told. */
  readonly everywhere: boolean;
  readonly upstreamLock: UpstreamLock | null;
}
