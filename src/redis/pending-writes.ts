import type { Claim } from "../limits/store.ts";
import type { RedisClient } from "./client.ts";

const MAX_PENDING = 10_000;

/**
 * Successes and returned slots that Redis missed in an outage. They are sent when it is back, or it would keep counting
 * cleared failures and holding slots. Both are safe to repeat. A failure is not, so it is never sent late.
 */
export class PendingWrites {
  readonly #client: RedisClient;
  #pending: (readonly ["right" | "free", readonly Claim[], string])[] = [];

  constructor(client: RedisClient) {
    this.#client = client;
    client.onGap(() => {
      for (const write of this.#pending.splice(0)) this.send(...write);
    });
  }

  /** Sends now, or when Redis is back. Nobody waits for the answer. */
  send(verdict: "right" | "free", claims: readonly Claim[], lease: string): void {
    this.#client.ask(verdict, claims, lease, (answers) => {
      if (!answers && this.#pending.length < MAX_PENDING) this.#pending.push([verdict, claims, lease]);
    });
  }
}
