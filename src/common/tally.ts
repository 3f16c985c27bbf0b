export interface Sum<Item> {
  readonly id: string;
  /** The latest that was added under this id. */
  item: Item;
  count: number;
}

/** Counts things by id, in bounded memory. When it is full, it forgets the half with the lowest counts. */
export class Tally<Item> {
  readonly #capacity: number;
  readonly #isFavoured: (item: Item) => boolean;
  #sums = new Map<string, Sum<Item>>();

  /** An item that `isFavoured` ranks above all that are not, whatever their counts. */
  constructor(capacity: number, isFavoured: (item: Item) => boolean = () => false) {
    this.#capacity = capacity;
    this.#isFavoured = isFavoured;
  }

  get size(): number {
    return this.#sums.size;
  }

  get(id: string): Sum<Item> | undefined {
    return this.#sums.get(id);
  }

  add(id: string, item: Item, count = 1): void {
    const sum = this.#sums.get(id);
    if (sum) {
      sum.item = item;
      sum.count += count;
      return;
    }
    if (this.size >= this.#capacity) this.#sums = new Map(this.top(this.#capacity / 2).map((kept) => [kept.id, kept]));
    this.#sums.set(id, { id, item, count });
  }

  delete(id: string): void {
    this.#sums.delete(id);
  }

  /** Gives all the sums, in the order in which they began, and starts afresh. */
  take(): Sum<Item>[] {
    const sums = [...this.#sums.values()];
    this.#sums.clear();
    return sums;
  }

  /** Highest count first. */
  top(most = this.size): Sum<Item>[] {
    const favour = ({ item }: Sum<Item>) => (this.#isFavoured(item) ? 1 : 0);
    return [...this.#sums.values()].sort((a, b) => favour(b) - favour(a) || b.count - a.count).slice(0, most);
  }
}
