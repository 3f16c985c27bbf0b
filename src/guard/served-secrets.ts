import { scryptSync } from "node:crypto";
import { type Key, textKey } from "../limits/key.ts";
import { fingerprint } from "./secret.ts";

const FORMER_KEPT = 3;
/** The tag is stored, so it is slow to make and too short to confirm a guess at the secret with. */
const TAG = { bytes: 2, cost: 4096 };

/** The shared secret that a gateway serves, and the last few before it. */
export class ServedSecrets {
  #current: string | undefined;
  #former: { readonly digest: string; readonly subject: Key }[] = [];
  #changes = 0;
  #knownList: Key | undefined;

  /** Names the list of those who have logged in with this secret. So another secret knows nobody, whenever it was changed. */
  get knownList(): Key {
    this.#knownList ??= textKey(
      `secret-${scryptSync(this.#current ?? "", "gatewarden", TAG.bytes, { cost: TAG.cost }).toString("hex")}`,
    );
    return this.#knownList;
  }

  serve(secret: string): void {
    if (secret === this.#current) return;
    const subject = textKey(`former secret ${++this.#changes}`);
    const before = this.#current === undefined ? [] : [{ digest: fingerprint(this.#current), subject }];
    const others = this.#former.filter(({ digest }) => digest !== fingerprint(secret));
    this.#former = [...before, ...others].slice(0, FORMER_KEPT);
    this.#current = secret;
    this.#knownList = undefined;
  }

  /** If a guess is a former secret, the subject under which it counts once. */
  formerSubjectOf(guess: string | undefined): Key | undefined {
    if (guess === undefined || this.#former.length === 0) return undefined;
    const offered = fingerprint(guess);
    return this.#former.find(({ digest }) => digest === offered)?.subject;
  }
}
