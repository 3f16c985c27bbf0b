// A ban or an allowance, as it is stored on disk and in Redis.
import * as z from "zod";
import type { AccessEntry } from "../reports.ts";

export type ListName = "ban" | "allow";

export const ACCESS_FILE = "access.jsonl";
export const FOR_GOOD = Number.MAX_SAFE_INTEGER;

export const entrySchema = z.object({
  /** The list, the range and any source, with spaces between. A part of a blocklist has `#` and its number for a range. */
  id: z.string().regex(/^(ban|allow) /),
  at: z.number(),
  /** 0 once it has been lifted. */
  until: z.number(),
  keepUntil: z.number(),
  by: z.string(),
  reason: z.string().optional(),
  /** The ranges of a blocklist's part. */
  ranges: z.array(z.string()).optional(),
});
export type Entry = z.infer<typeof entrySchema>;

export function idOf(list: ListName, target: string, source: string | undefined): string {
  return source === undefined ? `${list} ${target}` : `${list} ${target} ${source}`;
}

export function listOf({ id }: Entry): ListName {
  return id.startsWith("ban") ? "ban" : "allow";
}

export function sourceOf({ id }: Entry): string | undefined {
  return id.split(" ")[2];
}

export function targetsOf({ id, ranges }: Entry): readonly string[] {
  return ranges ?? id.split(" ").slice(1, 2);
}

/** An entry's end as reports give it. `null` is for good. */
export function endOf(until: number): string | null {
  return until === FOR_GOOD ? null : new Date(until).toISOString();
}

export function describe(entry: Entry, target: string): AccessEntry {
  const { at, until, reason = null, by } = entry;
  return {
    target,
    source: sourceOf(entry) ?? null,
    since: new Date(at).toISOString(),
    until: endOf(until),
    reason,
    by,
  };
}
