import type { Attempt } from "../../guard/attempt.ts";
import type { RuleClaim } from "../../guard/rule.ts";
import { Secret } from "../../guard/secret.ts";
import type { NoSlot, Slot } from "../../limits/store.ts";
import type { GatewayContext } from "../edge/context.ts";

const EARLIER_KEPT = 8;

/** How a guess stands after the shield's look at it. A slot means that only the upstream can give the verdict. */
export type GuessResult = "right" | "wrong" | Slot<RuleClaim> | NoSlot<RuleClaim>;

interface SecretListener {
  /** The upstream has refused the file's value. */
  onRefused(): void;
  /** The upstream has accepted a value that the shield cannot read. */
  onLearnt?(value: string): void;
}

/**
 * What the shield knows of a secret that the upstream expects: the gateway's, or the hook token. The file may be ahead
 * of the upstream, whose reloading can be off, so the values that the file held earlier are kept too.
 */
export class UpstreamSecret {
  readonly #context: GatewayContext;
  readonly #listener: SecretListener;
  #value: string | undefined;
  #current: Secret | undefined;
  #earlier: Secret[] = [];
  /** A value that the upstream has accepted, and that the file never held. */
  #accepted: Secret | undefined;
  /** The upstream may expect a value that the shield has never read. */
  #isInDoubt = false;

  constructor(context: GatewayContext, value: string | undefined, listener: SecretListener) {
    this.#context = context;
    this.#listener = listener;
    this.follow(value);
    this.#isInDoubt = context.settings.upstreamMayLag ?? false;
  }

  /** Whether the shield can refuse a guess by itself. It cannot just after an edit, which the upstream may have read first. */
  get canJudge(): boolean {
    return this.#current !== undefined && !this.#isInDoubt && !this.#context.filesAreAhead;
  }

  /** Takes the value that the file now holds, or `undefined` if it cannot be read. */
  follow(value: string | undefined): void {
    if (value === this.#value) return;
    if (this.#current) this.#earlier = [this.#current, ...this.#earlier].slice(0, EARLIER_KEPT);
    else this.#isInDoubt = true;
    this.#value = value;
    this.#current = value === undefined ? undefined : new Secret(value);
  }

  /** Whether a guess is the file's value. This and `isGenuine` count nothing, so no answer may depend on them outside a slot. */
  matches(guess: string): boolean {
    return this.#current?.matches(guess) ?? false;
  }

  /** Whether a guess is a value that the operator has chosen, as far as the shield knows. */
  isGenuine(guess: string): boolean {
    return this.matches(guess) || this.#matchesAnother(guess);
  }

  /** Takes a slot for a guess, and with `compare` gives the verdict here if it can. */
  async try(attempt: Attempt, guess: string, compare: boolean): Promise<GuessResult> {
    const slot = await this.#context.guard.takeSlot({ ...attempt, guess });
    if (!slot.allowed || !compare) return slot;
    const verdict = this.matches(guess) ? "right" : "wrong";
    if (verdict === "wrong" && this.#matchesAnother(guess)) return slot;
    await slot.end(verdict);
    return verdict;
  }

  noteAccepted(guess: string): void {
    const isCurrent = this.matches(guess);
    if (isCurrent) this.#earlier = [];
    const wasRead = isCurrent || this.#earlier.some((secret) => secret.matches(guess));
    this.#accepted = wasRead ? undefined : new Secret(guess);
    this.#isInDoubt &&= !wasRead;
    if (!this.#current) this.#listener.onLearnt?.(guess);
  }

  noteRefused(guess: string): void {
    this.#earlier = this.#earlier.filter((secret) => !secret.matches(guess));
    if (this.#accepted?.matches(guess)) this.#accepted = undefined;
    if (!this.matches(guess)) return;
    this.#isInDoubt = true;
    this.#listener.onRefused();
  }

  #matchesAnother(guess: string): boolean {
    return [this.#accepted, ...this.#earlier].some((secret) => secret?.matches(guess));
  }
}
