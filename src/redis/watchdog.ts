/**
 * Calls `onSilence` when commands have been waiting for a whole timeout and none has been answered. It waits in two
 * halves, with a turn of the event loop after each, so that a stall in this process is not blamed on Redis.
 */
export class Watchdog {
  readonly #timer: NodeJS.Timeout;
  readonly #onSilence: () => void;
  #owed = 0;
  #silentHalves = 0;

  constructor(timeoutMs: number, onSilence: () => void) {
    this.#onSilence = onSilence;
    this.#timer = setTimeout(() => setImmediate(() => this.#look()), timeoutMs / 2).unref();
  }

  asked(): void {
    if (this.#owed++ === 0) this.#timer.refresh();
  }

  answered(): void {
    this.#silentHalves = 0;
    if (--this.#owed > 0) this.#timer.refresh();
  }

  #look(): void {
    if (this.#owed === 0) return;
    if (++this.#silentHalves < 2) this.#timer.refresh();
    else this.#onSilence();
  }
}
