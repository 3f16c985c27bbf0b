import { readFileSync } from "node:fs";
import type { z } from "zod";
import { isRecord, parseJson } from "../common/json.ts";
import { describeIssue } from "../common/schema-issue.ts";
import { writePrivate, writePrivateSync } from "./write-private.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Text as editors save it: a byte order mark is dropped, and anything but UTF-8 is an error. */
export function decode(bytes: Uint8Array, path: string): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error(`${path} is not UTF-8 text; save it as UTF-8`);
  }
}

export function readText(path: string): string {
  return decode(readFileSync(path), path);
}

export function isMissing(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === "ENOENT";
}

/** Throws for a file from a later release, so that nobody writes over it. */
export function rejectNewerFormat(version: unknown, ours: number, path: string): void {
  if (typeof version === "number" && version > ours)
    throw new Error(`${path} has format version ${version}, which needs a newer gatewarden`);
}

/** A JSON file of ours that carries its format version. */
export class StoredFile<Content extends object> {
  readonly path: string;
  readonly #version: number;
  readonly #schema: z.ZodType<Content>;

  constructor(path: string, version: number, schema: z.ZodType<Content>) {
    this.path = path;
    this.#version = version;
    this.#schema = schema;
  }

  /** `undefined` if there is no file. One that is damaged or too new throws, so that nobody writes over it. */
  read(): Content | undefined {
    let value: unknown;
    try {
      value = parseJson(readText(this.path));
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw error;
    }
    rejectNewerFormat(Object(value).version, this.#version, this.path);
    if (!isRecord(value) || value.version !== this.#version)
      throw this.#damaged("it is not JSON with a format version");
    const result = this.#schema.safeParse(value);
    if (result.success) return result.data;
    throw this.#damaged(describeIssue(result.error, value));
  }

  write(content: Content): Promise<void> {
    return writePrivate(this.path, this.#text(content));
  }

  writeSync(content: Content): void {
    writePrivateSync(this.path, this.#text(content));
  }

  #text(content: Content): string {
    return `${JSON.stringify({ version: this.#version, ...content })}\n`;
  }

  #damaged(why: string): Error {
    return new Error(
      `${this.path} is damaged (${why}) and was left as it is; restore it from a backup or move it away`,
    );
  }
}
