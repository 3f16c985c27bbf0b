import { z } from "zod";
import { messageOf } from "../../common/text.ts";
import { tokenDigest } from "../../guard/secret.ts";
import { StoredFile } from "../../storage/files.ts";
import type { Log } from "../edge/context.ts";

const MAX_TOKENS = 10_000;
const DEVICE_TOKEN_SHAPE = /^[\w-]{43}$/;

export function looksLikeDeviceToken(value: string): boolean {
  return DEVICE_TOKEN_SHAPE.test(value);
}

/** Digests of the device tokens that the upstream has issued through us. Such a value is no guess at the secret. */
export class KnownTokens {
  readonly #file: StoredFile<{ digests: string[] }>;
  readonly #log: Log;
  /** Least recently seen first. */
  readonly #digests: Set<string>;
  #saved: Promise<void> = Promise.resolve();
  #saveIsQueued = false;

  constructor(path: string, log: Log) {
    this.#file = new StoredFile(path, 1, z.object({ digests: z.array(z.string()) }));
    this.#log = log;
    this.#digests = new Set(this.#file.read()?.digests);
  }

  has(value: string | undefined): boolean {
    return value !== undefined && this.#digests.has(tokenDigest(value));
  }

  remember(token: string): void {
    const digest = tokenDigest(token);
    const wasKnown = this.#digests.delete(digest);
    this.#digests.add(digest);
    if (this.#digests.size > MAX_TOKENS) this.#digests.delete(this.#digests.values().next().value ?? "");
    if (!wasKnown) this.#save();
  }

  forget(token: string): void {
    if (this.#digests.delete(tokenDigest(token))) this.#save();
  }

  settled(): Promise<void> {
    return this.#saved;
  }

  #save(): void {
    if (this.#saveIsQueued) return;
    this.#saveIsQueued = true;
    this.#saved = this.#saved
      .then(() => {
        this.#saveIsQueued = false;
        return this.#file.write({ digests: [...this.#digests] });
      })
      .catch((error) => this.#log("error", "known device tokens not saved", { error: messageOf(error) }));
  }
}
