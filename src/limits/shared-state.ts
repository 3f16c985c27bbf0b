import type { MemoryStore } from "./memory-store.ts";
import type { Store } from "./store.ts";

/** Counts that several processes share. Each process keeps its own in memory too, to fall back on in an outage. */
export interface SharedState {
  storeFor(memory: MemoryStore): Store;
}

/** Shared state as a gateway uses it. */
export interface Fleet extends SharedState {
  readonly isAvailable: boolean;
  close(): Promise<void>;
}
