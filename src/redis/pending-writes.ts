import type { Claim } from "../limits/store.ts";
import type { RedisClient } from "./client.ts";

const MAX_PENDING = 10_000;

/**
 * What Redis missed in an outage and must still be told: successes, or it would go on counting failures that they
 * cleared, and slots given back, or it would hold them. Both are safe to repeat. Failures are not, and are never sent late.
 */
export class PendingWrites {
  readonly #client: RedisClient;
  #pending: (readonly ["right" | "free", readonly Claim[], string])[] = [];

  constructor(client: RedisClient) {
    this.#client = client;
    client.onRecovery(() => {
      for (const write of this.#pending.splice(0)) this.send(...write);
    });
  }

  /** Sends now, or when Redis is back. Nobody waits for the answer. */
  send(verdict: "right" | "free", claims: readonly Claim[], lease: string): void {
    void this.#client.decide(verdict, claims, lease).then((answers) => {
      if (!answers && this.#pending.length < MAX_PENDING) this.#pending.push([verdict, claims, lease]);
    });
  }
}
