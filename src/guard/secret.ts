import { hash, randomBytes, timingSafeEqual } from "node:crypto";

const processKey = newToken();

/** A credential to compare others with. Digests are compared, so the time shows neither its length nor its content. */
export class Secret {
  readonly #digest: Buffer;

  constructor(value: string) {
    this.#digest = hash("sha256", value, "buffer");
  }

  matches(offered: string): boolean {
    return timingSafeEqual(this.#digest, hash("sha256", offered, "buffer"));
  }
}

/** 32 random bytes as 43 base64url characters. */
export function newToken(): string {
  return randomBytes(32).toString("base64url");
}

/** Names a random token without revealing it. Not for secrets that people choose, which could be guessed from it. */
export function tokenDigest(token: string): string {
  return hash("sha256", token, "base64url");
}

/** A digest that is valid only in this process. It is keyed, so it cannot be used to test guesses at the text. */
export function fingerprint(text: string): string {
  return hash("sha256", processKey + text, "base64url");
}
