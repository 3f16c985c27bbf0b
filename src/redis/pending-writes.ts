import type { Claim } from "../limits/store.ts";
import type { Answers } from "./batch.ts";
import type { RedisClient } from "./client.ts";

const MAX_PENDING = 10_000;

interface Write {
  readonly verdict: "right" | "free";
  readonly claims: readonly Claim[];
  readonly lease: string;
  readonly madeAt: number;
}

/**
 * Successes and returned slots that Redis missed in an outage. They are sent when it is back, or it would keep counting
 * cleared failures and holding slots. Both are safe to repeat. A failure is not, so it is never sent late.
 */
export class PendingWrites {
  readonly #client: RedisClient;
  readonly #pending: Write[] = [];

  constructor(client: RedisClient) {
    this.#client = client;
    client.onGap(() => {
      for (const write of this.#pending.splice(0)) this.#sendLate(write);
    });
  }

  /** Sends now, or when Redis is back. Nobody waits for the answer. */
  send(verdict: Write["verdict"], claims: readonly Claim[], lease: string): void {
    this.#client.ask(verdict, claims, lease, this.#keepIfMissed({ verdict, claims, lease, madeAt: performance.now() }));
  }

  #sendLate(write: Write): void {
    const { verdict, claims, lease, madeAt } = write;
    if (verdict === "right") this.#client.ask("wasRight", claims, Math.floor(performance.now() - madeAt), () => {});
    this.#client.ask("free", claims, lease, this.#keepIfMissed(write));
  }

  #keepIfMissed(write: Write): (answers: Answers) => void {
    return (answers) => {
      if (!answers && this.#pending.length < MAX_PENDING) this.#pending.push(write);
    };
  }
}
