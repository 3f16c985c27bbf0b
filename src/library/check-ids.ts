import { shortDigest } from "../guard/account.ts";
import { fingerprint, newToken } from "../guard/secret.ts";
import { type Key, textKey } from "../limits/key.ts";

/** What judges a credential: a fixed token, or a function. */
export type Judge = string | ((...args: never[]) => unknown);

/** Read `key` at each use: it changes if a later check turns out to look the same. */
export interface CheckId {
  key: Key;
}

/**
 * Tells a warden's checks apart, so that passing one gains nothing at another. An id comes from the check itself, never
 * from the order in which checks were made, so that processes which share Redis agree on it.
 */
export class CheckIds {
  readonly #isShared: boolean;
  /** The id of the first function seen with each source text. */
  readonly #bySource = new Map<string, { readonly id: CheckId; hasTwin: boolean }>();
  readonly #byFunction = new WeakMap<object, CheckId>();

  constructor(isShared: boolean) {
    this.#isShared = isShared;
  }

  of(judge: Judge, name: string | undefined): CheckId {
    if (name !== undefined) return idOf(`name:${name}`);
    // Only this process can make this id. One that all could make would let a reader of Redis test guesses at the token.
    if (typeof judge === "string") return idOf(fingerprint(judge));
    const id = this.#byFunction.get(judge) ?? this.#newId(judge.toString());
    this.#byFunction.set(judge, id);
    return id;
  }

  #newId(source: string): CheckId {
    const first = this.#bySource.get(source);
    if (!first) {
      const id = idOf(source);
      this.#bySource.set(source, { id, hasTwin: false });
      return id;
    }
    // Another process could not say which of the two is which, so each gets an id that only this process uses.
    if (!first.hasTwin) {
      first.hasTwin = true;
      first.id.key = idOf(newToken()).key;
      if (this.#isShared) process.emitWarning(TWINS, "gatewarden");
    }
    return idOf(newToken());
  }
}

export function idOf(text: string): CheckId {
  return { key: textKey(shortDigest(text)) };
}

const TWINS =
  'Two checks of one warden have verifiers with the same source text, so other processes cannot tell them apart, and a success counts only in this one. Give each check a name, as in login({ name: "otp", … }).';
