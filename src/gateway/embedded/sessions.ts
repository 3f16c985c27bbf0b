import { type Clock, every } from "../../common/clock.ts";
import type { Close } from "../../wire/frames.ts";
import { mayUse } from "./access.ts";
import type { Session } from "./session.ts";

export const TICK_INTERVAL_MS = 30_000;
const PING_INTERVAL_MS = 25_000;

/** Everyone who is connected. */
export class Sessions {
  readonly #all = new Set<Session>();
  readonly #stopTimers: (() => void)[];

  constructor(clock: Clock) {
    this.#stopTimers = [
      every(clock, TICK_INTERVAL_MS, () => this.broadcast("tick", { ts: Date.now() })),
      every(clock, PING_INTERVAL_MS, () => {
        for (const session of this.#all) session.probe();
      }),
    ];
  }

  get size(): number {
    return this.#all.size;
  }

  /** Returns the means to take it out again. */
  add(session: Session): () => void {
    this.#all.add(session);
    return () => this.#all.delete(session);
  }

  /** Sends an event to everyone, or to those who hold `scope`. */
  broadcast(event: string, payload: unknown, scope?: string): void {
    const fields = JSON.stringify({ event, payload }).slice(1, -1);
    for (const session of this.#all) {
      if (scope === undefined || mayUse(session.admission.caller, scope)) session.sendEvent(fields);
    }
  }

  closeWhere(test: (session: Session) => boolean, close: Close): void {
    for (const session of this.#all) if (test(session)) session.close(close);
  }

  stop(): void {
    for (const stop of this.#stopTimers) stop();
  }
}
