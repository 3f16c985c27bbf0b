import { parseAddress } from "../identity/address.ts";
import { contains, type Range } from "../identity/range.ts";
import type { Key, KeySet } from "../limits/key.ts";

export interface Criteria {
  readonly owner?: string;
  readonly client?: string;
  readonly range?: Range;
}

/**
 * Picks keys that are an address or `owner@client`, as write buckets and a client's guesses at an account are. With no
 * criteria it picks every key. The criteria are plain data, so that other processes can be told of them.
 */
export class Selection implements KeySet {
  readonly criteria: Criteria;

  constructor(criteria: Criteria = {}) {
    this.criteria = criteria;
  }

  has(key: Key): boolean {
    const { owner, client, range } = this.criteria;
    const { text } = key;
    if (owner !== undefined) return text?.startsWith(`${owner}@`) ?? false;
    if (client !== undefined) return text?.endsWith(`@${client}`) ?? false;
    if (range === undefined) return true;
    const address = text === undefined ? key : parseAddress(text.slice(text.lastIndexOf("@") + 1));
    return address !== undefined && contains(range, address);
  }
}
