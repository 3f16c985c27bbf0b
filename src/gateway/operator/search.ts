import { labelOf } from "../../guard/rule.ts";
import { overlapsNamed, parseRange, type Range } from "../../identity/range.ts";
import type { Key, KeySet } from "../../limits/key.ts";

/** What `status` is searched for: any part of a key, or an address or a range that overlaps it. */
export class Search implements KeySet {
  readonly #text: string;
  readonly #range: Range | undefined;

  constructor(text: string) {
    this.#text = text.trim().toLowerCase();
    this.#range = parseRange(text);
  }

  has(key: Key): boolean {
    // A group's key is its network's first address.
    const isNetwork = key.text === undefined && key.w2 === 0 && key.w3 === 0;
    return this.matches(labelOf(key) + (isNetwork ? "/64" : ""));
  }

  readonly matches = (label: string): boolean =>
    label.toLowerCase().includes(this.#text) ||
    (this.#range !== undefined && overlapsNamed(this.#range, label.replace(/^.*@/, "")));
}
