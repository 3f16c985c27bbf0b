import { hash, scryptSync } from "node:crypto";
import { fingerprint, newToken } from "../../guard/secret.ts";
import { type Key, textKey } from "../../limits/key.ts";

const FORMER_KEPT = 3;
/** 36 bits: no guess matches by chance, and the file that holds them is as private as the operator's token. */
const DIGEST_LENGTH = 6;
const TAG = { bytes: 2, cost: 4096 };

/** Salted digests of the secrets that were served, latest first. They never leave this machine. */
export interface SecretDigests {
  readonly salt: string;
  readonly digests: readonly string[];
}

/** Recognises the shared secret that a gateway serves, and the last few before it, across restarts too. */
export class ServedSecrets {
  readonly #save: (served: SecretDigests) => void;
  readonly #tags = new Map<string, Key>();
  #served: SecretDigests;
  #current: string | undefined;

  constructor(stored: SecretDigests | undefined, save: (served: SecretDigests) => void) {
    this.#served = stored ?? { salt: newToken(), digests: [] };
    this.#save = save;
  }

  /** `undefined` if only an upstream knows the secret, and has not accepted it yet. */
  get current(): string | undefined {
    return this.#current;
  }

  get hasFormer(): boolean {
    return this.#served.digests.length > 1;
  }

  /** Returns whether it differs from the secret that was served last. */
  serve(secret: string): boolean {
    const { salt, digests } = this.#served;
    const digest = this.#digestOf(secret);
    this.#current = secret;
    if (digest === digests[0]) return false;
    this.#served = { salt, digests: [digest, ...digests.filter((each) => each !== digest).slice(0, FORMER_KEPT)] };
    this.#save(this.#served);
    return true;
  }

  /** If a guess is a former secret, the subject under which it counts once. */
  formerSubjectOf(guess: string | undefined): Key | undefined {
    if (guess === undefined || !this.hasFormer) return undefined;
    const age = this.#served.digests.indexOf(this.#digestOf(guess));
    return age > 0 ? textKey(`former secret ${age}`) : undefined;
  }

  /** Names the list, on this machine, of the places that a secret has been used from. It is slow for a new secret. */
  tagOf(secret: string): Key {
    const id = fingerprint(secret);
    if (!this.#tags.has(id) && this.#tags.size > FORMER_KEPT) this.#tags.clear();
    const tag =
      this.#tags.get(id) ??
      textKey(`secret-${scryptSync(secret, "gatewarden", TAG.bytes, { cost: TAG.cost }).toString("hex")}`);
    this.#tags.set(id, tag);
    return tag;
  }

  #digestOf(secret: string): string {
    return hash("sha256", this.#served.salt + secret, "base64url").slice(0, DIGEST_LENGTH);
  }
}
