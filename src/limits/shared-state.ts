import type { MemoryStore } from "./memory-store.ts";
import type { Store } from "./store.ts";

/** Counts that several processes share. Each process keeps its own in memory too, to fall back on in an outage. */
export interface SharedState {
  storeFor(memory: MemoryStore): Store;
}

/** Shared state as a gateway uses it: with its health, and a way to tell the other gateways of an unlock. */
export interface Fleet extends SharedState {
  readonly isAvailable: boolean;
  announce(message: string): Promise<void>;
  onAnnouncement(listener: (message: string) => void): void;
  close(): Promise<void>;
}
