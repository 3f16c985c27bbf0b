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

export interface Listing {
  /** How many rows the table has, including those that this listing leaves out. */
  readonly size: number;
  /** The entries on all pages. */
  readonly total: number;
  readonly entries: readonly KeyState[];
}

/** Reads only the entries on the page, so that listing a full table stays cheap. */
export function pageOf<Entry>(page: Paging, size: number, total: number, at: (index: number) => Entry) {
  const length = Math.max(0, Math.min(page.limit, total - page.offset));
  return { size, total, entries: Array.from({ length }, (_, index) => at(page.offset + index)) };
}
