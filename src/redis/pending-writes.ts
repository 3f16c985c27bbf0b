import type { Claim } from "../limits/store.ts";
import type { Link } from "./client.ts";

const MAX_OWED = 10_000;

/**
 * What Redis missed in an outage and must still be told: successes, or it would go on counting failures that they
 * cleared, and slots given back, or it would hold them. Both are safe to repeat. Failures are not, and are never sent late.
 */
export class Arrears {
  readonly #link: Link;
  #owed: (readonly ["right" | "free", readonly Claim[], string])[] = [];

  constructor(link: Link) {
    this.#link = link;
    link.onRecovery(() => {
      for (const owed of this.#owed.splice(0)) this.send(...owed);
    });
  }

  /** Sends now, or when Redis is back. Nobody waits for the answer. */
  send(verdict: "right" | "free", claims: readonly Claim[], lease: string): void {
    void this.#link.decide(verdict, claims, lease).then((answers) => {
      if (!answers && this.#owed.length < MAX_OWED) this.#owed.push([verdict, claims, lease]);
    });
  }
}
