import { scryptSync } from "node:crypto";
import { newToken, tokenDigest } from "../guard/secret.ts";

/** What judges a credential: a fixed token, or a function. */
export type Judge = string | ((...args: never[]) => unknown);

/**
 * Tells a warden's checks apart, so that passing one clears no guesses at another. An id comes from the check itself,
 * never from the order in which checks were made, so that processes which share Redis agree on it.
 */
export class CheckIds {
  readonly #isShared: boolean;
  /** The id of the first function seen with each source text. */
  readonly #bySource = new Map<string, { readonly id: { text: string }; hasTwin: boolean }>();
  readonly #byFunction = new WeakMap<object, { text: string }>();

  constructor(isShared: boolean) {
    this.#isShared = isShared;
  }

  /** Read `text` at each use: it changes if a later check turns out to look the same. */
  of(judge: Judge): { readonly text: string } {
    // A slow hash, because Redis must hold nothing that guesses at the token could be tested against quickly.
    if (typeof judge === "string")
      return { text: this.#isShared ? scryptSync(judge, "gatewarden", 16).toString("base64url") : tokenDigest(judge) };
    const id = this.#byFunction.get(judge) ?? this.#newId(tokenDigest(judge.toString()));
    this.#byFunction.set(judge, id);
    return id;
  }

  #newId(source: string): { text: string } {
    const first = this.#bySource.get(source);
    if (!first) {
      const id = { text: source };
      this.#bySource.set(source, { id, hasTwin: false });
      return id;
    }
    // Another process could not say which of the two is which, so each gets an id that only this process uses.
    if (!first.hasTwin) {
      first.hasTwin = true;
      first.id.text = newToken();
      if (this.#isShared) process.emitWarning(TWINS, "gatewarden");
    }
    return { text: newToken() };
  }
}

const TWINS =
  "Two checks of one warden have verifiers with the same source text, so other processes cannot tell them apart, and a success clears only the failures that this process saw. Give each a warden of its own, with a name.";
