/**
 * Tells when an attempt's client has hung up. It is cheaper to make than an `AbortSignal`, and most attempts never use
 * it.
 */
export interface Departure {
  readonly hasLeft: boolean;
  /** Returns the means to stop listening. */
  onLeave(listener: () => void): () => void;
}

/** A response or a socket: it closes when the client leaves. */
export interface Closable {
  readonly destroyed: boolean;
  once(event: "close", listener: () => void): unknown;
}

/** One WebSocket can have hundreds of attempts waiting, and Node warns of a leak past ten listeners. */
const closeListeners = new WeakMap<Closable, Set<() => void>>();

export class DepartureOnClose implements Departure {
  readonly #connection: Closable;

  constructor(connection: Closable) {
    this.#connection = connection;
  }

  get hasLeft(): boolean {
    return this.#connection.destroyed;
  }

  onLeave(listener: () => void): () => void {
    const connection = this.#connection;
    const listeners = closeListeners.get(connection) ?? new Set();
    if (!closeListeners.has(connection)) {
      closeListeners.set(connection, listeners);
      connection.once("close", () => {
        for (const each of listeners) each();
      });
    }
    listeners.add(listener);
    return () => listeners.delete(listener);
  }
}

export function departureOnAbort(signal: AbortSignal | undefined): Departure | undefined {
  return (
    signal && {
      get hasLeft() {
        return signal.aborted;
      },
      onLeave(listener) {
        signal.addEventListener("abort", listener);
        return () => signal.removeEventListener("abort", listener);
      },
    }
  );
}
