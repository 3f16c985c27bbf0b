import { readFileSync, statSync } from "node:fs";
import { decode, isMissing } from "../storage/files.ts";
import { ConfigError } from "./config-error.ts";

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;

/** The files that one load of the config read or looked for, so that a change to any of them can be noticed. */
export class Sources {
  readonly #stamps = new Map<string, string>();
  readonly #texts = new Map<string, string>();
  readonly #drafts: ReadonlyMap<string, string>;

  /** `drafts` stand in for files, to try out a write before making it. */
  constructor(drafts: ReadonlyMap<string, string> = new Map()) {
    this.#drafts = drafts;
  }

  get texts(): ReadonlyMap<string, string> {
    return this.#texts;
  }

  /** The state of the files now, as one text. */
  get stamp(): string {
    return [...this.#stamps.keys()].map(stampOf).join();
  }

  /** The files that are no longer as they were read. */
  get changed(): string[] {
    return [...this.#stamps].flatMap(([path, stamp]) => (stampOf(path) === stamp ? [] : [path]));
  }

  read(path: string): string {
    const text = this.readIfPresent(path);
    if (text === undefined) throw new ConfigError(path, "no such file");
    return text;
  }

  readIfPresent(path: string): string | undefined {
    // Stamped first, so that a write during the read shows up as a change.
    if (!this.#stamps.has(path)) this.#stamps.set(path, stampOf(path));
    const text = this.#drafts.get(path) ?? this.#texts.get(path) ?? readFile(path);
    if (text !== undefined) this.#texts.set(path, text);
    return text;
  }
}

function readFile(path: string): string | undefined {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("not a regular file");
    if (stats.size > MAX_CONFIG_BYTES) throw new Error("larger than 4 MiB");
    return decode(readFileSync(path), "it");
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw new ConfigError(path, (error as Error).message);
  }
}

function stampOf(path: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(path);
    return `${ino}:${size}:${mtimeMs}:${ctimeMs}`;
  } catch {
    return "absent";
  }
}
