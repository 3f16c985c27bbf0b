import { appendFileSync, readFileSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { isRecord, parseJson } from "../common/json.ts";
import { isMissing } from "./files.ts";
import { writePrivateSync } from "./write-private.ts";

const FORMAT_VERSION = 1;
const HEADER = JSON.stringify({ version: FORMAT_VERSION });

export type JournalRecord = Readonly<Record<string, unknown>>;

/**
 * A private file of JSON objects, one a line, after a line with its format version. Each write starts a new line, so one
 * that a kill or a full disk has cut short spoils no other. A line that cannot be read is skipped.
 */
export class Journal {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  get bytes(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** One that is too new throws, so that nobody writes to it. */
  readSync(): JournalRecord[] {
    return this.bytes === 0 ? [] : this.#parse(readFileSync(this.path, "utf8"));
  }

  async read(): Promise<JournalRecord[]> {
    return this.#parse(
      await readFile(this.path, "utf8").catch((error) => (isMissing(error) ? "" : Promise.reject(error))),
    );
  }

  /** With `flush`, it also survives a power cut. */
  append(records: readonly object[], flush = false): void {
    appendFileSync(this.path, (this.bytes === 0 ? HEADER : "") + linesOf(records), { mode: 0o600, flush });
  }

  replace(records: readonly object[]): void {
    writePrivateSync(this.path, HEADER + linesOf(records));
  }

  #parse(text: string): JournalRecord[] {
    const records = text.split("\n").map(parseJson).filter(isRecord);
    const version = records[0]?.version;
    if (typeof version === "number" && version > FORMAT_VERSION)
      throw new Error(`${this.path} has format version ${version}, which needs a newer gatewarden`);
    return version === undefined ? records : records.slice(1);
  }
}

function linesOf(records: readonly object[]): string {
  return records.map((record) => `\n${JSON.stringify(record)}`).join("");
}
