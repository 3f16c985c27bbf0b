import type { Clock } from "./clock.ts";

/** A small bounded map whose entries last a fixed time from when they were set. When it is full the oldest goes. */
export class ExpiringMap<Value> {
  readonly #entries = new Map<string, { readonly value: Value; readonly expiresAt: number }>();
  readonly #clock: Clock;
  readonly #maxSize: number;
  readonly #lifetimeMs: number;

  constructor(clock: Clock, maxSize: number, lifetimeMs: number) {
    this.#clock = clock;
    this.#maxSize = maxSize;
    this.#lifetimeMs = lifetimeMs;
  }

  get(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    return entry && entry.expiresAt > this.#clock.now() ? entry.value : undefined;
  }

  set(key: string, value: Value): void {
    this.#entries.delete(key);
    this.#dropOldest(this.#maxSize - 1);
    this.#entries.set(key, { value, expiresAt: this.#clock.now() + this.#lifetimeMs });
  }

  delete(key: string): void {
    this.#entries.delete(key);
  }

  /** Oldest first. */
  values(): Value[] {
    this.#dropOldest(this.#maxSize);
    return Array.from(this.#entries.values(), ({ value }) => value);
  }

  #dropOldest(keepAtMost: number): void {
    const now = this.#clock.now();
    for (const [key, { expiresAt }] of this.#entries) {
      if (expiresAt > now && this.#entries.size <= keepAtMost) return;
      this.#entries.delete(key);
    }
  }
}
