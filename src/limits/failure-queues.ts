/** A queue is known by the number of its newest node, so every change gives back the queue to keep. */
export type Queue = number;
export const EMPTY: Queue = 0;

// Beside its time, a node has three int32 cells.
const TAG = 0;
/** The next newer node. From the newest it leads round to the oldest. */
const NEXT = 1;
/** The length of the queue, kept in its newest node. */
const LENGTH = 2;
const CELLS = 3;

/** Many queues of failures, oldest first, that share two typed arrays. An array for each key would be twice as slow. */
export class FailureQueues {
  #times = new Float64Array(1);
  #cells = new Int32Array(CELLS);
  #lastUsed = 0;
  #firstFree = 0;
  #size = 0;

  /** Whether most of its memory is unused, so that it is worth copying the queues to a new one. */
  get isSparse(): boolean {
    return this.#size * 4 < this.#lastUsed;
  }

  lengthOf(queue: Queue): number {
    return this.#cells[queue * CELLS + LENGTH]!;
  }

  push(queue: Queue, time: number, tag: number): Queue {
    const node = this.#newNode();
    const cells = this.#cells;
    this.#times[node] = time;
    cells[node * CELLS + TAG] = tag;
    cells[node * CELLS + LENGTH] = cells[queue * CELLS + LENGTH]! + 1;
    cells[node * CELLS + NEXT] = queue === EMPTY ? node : cells[queue * CELLS + NEXT]!;
    if (queue !== EMPTY) cells[queue * CELLS + NEXT] = node;
    return node;
  }

  /** Drops the failures up to and including `time`. */
  dropUntil(queue: Queue, time: number): Queue {
    const cells = this.#cells;
    while (queue !== EMPTY && this.#times[cells[queue * CELLS + NEXT]!]! <= time) queue = this.#dropAfter(queue, queue);
    return queue;
  }

  /** Drops the failures that pass `test`, which sees them oldest first. */
  dropWhere(queue: Queue, test: (time: number, tag: number) => boolean): Queue {
    const cells = this.#cells;
    for (let left = this.lengthOf(queue), before = queue; left > 0; left--) {
      const node = cells[before * CELLS + NEXT]!;
      if (test(this.#times[node]!, cells[node * CELLS + TAG]!)) queue = this.#dropAfter(queue, before);
      else before = node;
    }
    return queue;
  }

  /** Oldest first. */
  failuresIn(queue: Queue): { time: number; tag: number }[] {
    let node = queue;
    return Array.from({ length: this.lengthOf(queue) }, () => {
      node = this.#cells[node * CELLS + NEXT]!;
      return { time: this.#times[node]!, tag: this.#cells[node * CELLS + TAG]! };
    });
  }

  #dropAfter(queue: Queue, before: number): Queue {
    const cells = this.#cells;
    const node = cells[before * CELLS + NEXT]!;
    const length = this.lengthOf(queue) - 1;
    const rest = length === 0 ? EMPTY : node === queue ? before : queue;
    cells[before * CELLS + NEXT] = cells[node * CELLS + NEXT]!;
    cells[rest * CELLS + LENGTH] = length;
    cells[node * CELLS + NEXT] = this.#firstFree;
    this.#firstFree = node;
    this.#size--;
    return rest;
  }

  #newNode(): number {
    this.#size++;
    const node = this.#firstFree;
    if (node !== 0) {
      this.#firstFree = this.#cells[node * CELLS + NEXT]!;
      return node;
    }
    if (++this.#lastUsed === this.#times.length) this.#grow();
    return this.#lastUsed;
  }

  #grow(): void {
    const times = this.#times;
    const cells = this.#cells;
    this.#times = new Float64Array(2 * times.length);
    this.#cells = new Int32Array(2 * cells.length);
    this.#times.set(times);
    this.#cells.set(cells);
  }
}
