import type { Eventually } from "../common/eventually.ts";
import type { Key } from "./key.ts";

export interface Paging {
  readonly offset: number;
  readonly limit: number;
}

/** What one key has used of one limit. */
export interface KeyState {
  readonly key: Key;
  readonly used: number;
  /** Until the lock ends or the window closes. */
  readonly waitMs: number;
}

export interface Paged<Entry> {
  /** The entries on all pages. */
  readonly total: number;
  readonly entries: readonly Entry[];
}

export interface Listing extends Paged<KeyState> {
  /** How many rows the table has, including those that this listing leaves out. */
  readonly size: number;
}

/** Reads only the entries on the page, so that listing a full table stays cheap. */
export function pageOf<Entry>(page: Paging, size: number, total: number, at: (index: number) => Entry) {
  const length = Math.max(0, Math.min(page.limit, total - page.offset));
  return { size, total, entries: Array.from({ length }, (_, index) => at(page.offset + index)) };
}

/** One page out of the listings of several tables laid end to end, and the size of each table. */
export async function pageAcross<Source, Entry>(
  sources: readonly Source[],
  { offset, limit }: Paging,
  list: (source: Source, page: Paging) => Eventually<Listing>,
  entryOf: (source: Source, state: KeyState) => Entry,
) {
  const firstPages = await Promise.all(
    sources.map(async (source) => [source, await list(source, { offset: 0, limit })] as const),
  );
  const entries: Entry[] = [];
  let total = 0;
  for (const [source, first] of firstPages) {
    const part = { offset: Math.max(0, offset - total), limit: limit - entries.length };
    total += first.total;
    if (part.limit === 0 || part.offset >= first.total) continue;
    const found = part.offset === 0 ? first.entries.slice(0, part.limit) : (await list(source, part)).entries;
    entries.push(...found.map((state) => entryOf(source, state)));
  }
  return { page: { total, entries }, sizes: firstPages.map(([source, { size }]) => [source, size] as const) };
}
