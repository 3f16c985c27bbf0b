import type { MemoryStore } from "./memory-store.ts";
import type { Store } from "./store.ts";

/** Counts that several processes share. Each process keeps its own in memory too, to fall back on in an outage. */
export interface SharedState {
  storeFor(memory: MemoryStore): Store;
}

/** Entries that every gateway keeps a copy of. Of two with one `id`, the one with the later `at` wins. */
export interface SharedEntries {
  /** Resolves to whether the others will hear of them. */
  put(entries: readonly { readonly id: string; readonly at: number; readonly keepUntil: number }[]): Promise<boolean>;
  /** `undefined` during an outage. */
  readAll(): Promise<unknown[] | undefined>;
  /** The listener gets the entries that changed, or nothing if all must be compared. */
  onChange(listener: (entries: readonly unknown[] | undefined) => void): void;
}

/** Shared state as a gateway uses it. */
export interface Fleet extends SharedState {
  readonly isAvailable: boolean;
  readonly entries: SharedEntries;
  close(): Promise<void>;
}
