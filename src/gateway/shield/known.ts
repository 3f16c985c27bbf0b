// What the shield remembers of the devices that the upstream has admitted through it.
import * as z from "zod";
import type { Log } from "../../common/log.ts";
import { messageOf } from "../../common/text.ts";
import { tokenDigest } from "../../guard/secret.ts";
import { StoredFile } from "../../storage/files.ts";

const MAX_ENTRIES = 10_000;
const DEVICE_TOKEN_SHAPE = /^[\w-]{43}$/;
/** The shield may not hear that a device was removed, so one that is refused this often in a row is forgotten. */
const REFUSALS_UNTIL_FORGOTTEN = 100;

export function looksLikeDeviceToken(value: string): boolean {
  return DEVICE_TOKEN_SHAPE.test(value);
}

/** Digests of the device tokens that the upstream has issued. Such a value is no guess at the secret. */
export class KnownTokens {
  readonly #digests: Set<string>;
  readonly #saver: Saver;

  constructor(path: string, log: Log) {
    const file = new StoredFile(path, 1, z.object({ digests: z.array(z.string()) }));
    this.#digests = new Set(file.read()?.digests);
    this.#saver = new Saver(() => file.write({ digests: [...this.#digests] }), log);
  }

  has(value: string | undefined): boolean {
    return value !== undefined && this.#digests.has(tokenDigest(value));
  }

  remember(token: string): void {
    const digest = tokenDigest(token);
    if (!this.#digests.delete(digest)) this.#saver.saveSoon();
    dropOldestIfFull(this.#digests);
    this.#digests.add(digest);
  }

  forget(token: string): void {
    if (this.#digests.delete(tokenDigest(token))) this.#saver.saveSoon();
  }

  settled(): Promise<void> {
    return this.#saver.saved;
  }
}

/** The ids of admitted devices. A connect that one of them has signed is counted under it, not under its address. */
export class KnownDevices {
  /** How often each has been refused since it was last admitted. */
  readonly #refusals: Map<string, number>;
  readonly #saver: Saver;

  constructor(path: string, log: Log) {
    const file = new StoredFile(
      path,
      1,
      z.object({ devices: z.array(z.object({ id: z.string(), refusals: z.int() })) }),
    );
    this.#refusals = new Map(file.read()?.devices.map(({ id, refusals }) => [id, refusals]));
    const devices = () => Array.from(this.#refusals, ([id, refusals]) => ({ id, refusals }));
    this.#saver = new Saver(() => file.write({ devices: devices() }), log);
  }

  has(id: string): boolean {
    return this.#refusals.has(id);
  }

  remember(id: string): void {
    if (this.#refusals.get(id) !== 0) this.#saver.saveSoon();
    this.#refusals.delete(id);
    dropOldestIfFull(this.#refusals);
    this.#refusals.set(id, 0);
  }

  noteRefusal(id: string): void {
    const refusals = this.#refusals.get(id);
    if (refusals === undefined) return;
    if (refusals + 1 < REFUSALS_UNTIL_FORGOTTEN) this.#refusals.set(id, refusals + 1);
    else this.#refusals.delete(id);
    this.#saver.saveSoon();
  }

  forget(id: string): void {
    if (this.#refusals.delete(id)) this.#saver.saveSoon();
  }

  settled(): Promise<void> {
    return this.#saver.saved;
  }
}

/** Entries are kept in the order in which they were last seen. */
function dropOldestIfFull(entries: Set<string> | Map<string, unknown>): void {
  if (entries.size >= MAX_ENTRIES) entries.delete(entries.keys().next().value ?? "");
}

/** Writes a file in the background. Changes that come during one write share the next. */
class Saver {
  saved: Promise<void> = Promise.resolve();
  readonly #write: () => Promise<void>;
  readonly #log: Log;
  #isQueued = false;

  constructor(write: () => Promise<void>, log: Log) {
    this.#write = write;
    this.#log = log;
  }

  saveSoon(): void {
    if (this.#isQueued) return;
    this.#isQueued = true;
    this.saved = this.saved
      .then(() => {
        this.#isQueued = false;
        return this.#write();
      })
      .catch((error) => this.#log("error", "known devices not saved", { error: messageOf(error) }));
  }
}
