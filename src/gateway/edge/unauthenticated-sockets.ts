import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { Clock } from "../../common/clock.ts";
import type { Eventually } from "../../common/eventually.ts";
import { isIPv4, networkOf } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";
import { InFlight } from "../../limits/in-flight.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { INPUT_LIMITS } from "./input-limits.ts";

/** How long a socket has to close by itself after its refusal or timeout, before it is destroyed. */
const GRACE_MS = 1000;

/**
 * How long an idle connection of a trusted proxy, or one that has authenticated, is kept. That is longer than nginx's
 * 60 s, so nginx never sends a request into one that we are closing.
 */
export const KEEP_ALIVE_MS = 65_000;

interface Entry {
  key: Key | undefined;
  deadline: number;
  cancelTimer: () => void;
  /** Set once the socket is a WebSocket, so that a timeout sends a close frame. */
  closeGracefully: (() => void) | undefined;
}

/** The sockets that have not authenticated. It caps them for each client and in all, and closes each after 15 s. */
export class UnauthenticatedSockets {
  readonly #clock: Clock;
  readonly #capacity = Math.min(INPUT_LIMITS.unauthenticatedInAll, descriptorShare());
  /** Oldest first. */
  readonly #entries = new Map<Duplex, Entry>();
  readonly #counts = new InFlight();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#entries.size;
  }

  get capacity(): number {
    return this.#capacity;
  }

  /**
   * Counts a socket under a client's key, or under none. Returns false, and soon closes it, if that key is at its cap.
   */
  add(socket: Duplex, key: Key | undefined): boolean {
    const entry = this.#entries.get(socket) ?? this.#newEntry(socket);
    this.#uncount(entry);
    if (!key) return true;
    if (this.#counts.count(key) >= INPUT_LIMITS.unauthenticatedPerKey) {
      this.#endSoon(socket, entry);
      return false;
    }
    this.#counts.add(key);
    entry.key = key;
    return true;
  }

  /**
   * Stops counting a socket against its client. It keeps its deadline, and still counts towards the cap on all sockets.
   */
  disown(socket: Duplex): void {
    const entry = this.#entries.get(socket);
    if (entry) this.#uncount(entry);
  }

  /** Moves a socket's deadline to `forMs` from now. */
  renew(socket: Duplex, forMs: number = INPUT_LIMITS.unauthenticatedMs): void {
    const entry = this.#entries.get(socket);
    if (entry) entry.deadline = this.#clock.now() + forMs;
  }

  /** Gives the socket of an identified request its time for the next. A proxy keeps it in a pool, and gets longer. */
  keepAlive({ socket, headers }: IncomingMessage): void {
    this.renew(socket, headers["x-forwarded-for"] === undefined ? INPUT_LIMITS.unauthenticatedMs : KEEP_ALIVE_MS);
  }

  /** Suspends a socket's deadline during a wait that is not its client's fault. */
  async excuse<Result>(socket: Duplex, waiting: Eventually<Result>): Promise<Result> {
    this.renew(socket, Number.POSITIVE_INFINITY);
    try {
      return await waiting;
    } finally {
      this.renew(socket);
    }
  }

  /** Sets how a socket is closed if its deadline passes. */
  onTimeout(socket: Duplex, closeGracefully: () => void): void {
    const entry = this.#entries.get(socket);
    if (entry) entry.closeGracefully = closeGracefully;
  }

  /** Forgets a socket that has authenticated or closed. */
  remove(socket: Duplex): void {
    const entry = this.#entries.get(socket);
    if (!entry) return;
    entry.cancelTimer();
    this.#uncount(entry);
    this.#entries.delete(socket);
  }

  #newEntry(socket: Duplex): Entry {
    if (this.#entries.size >= this.#capacity) this.#drop(this.#entries.keys().next().value as Duplex);
    const waitMs = INPUT_LIMITS.unauthenticatedMs;
    const cancelTimer = this.#clock.after(waitMs, () => this.#checkDeadline(socket, entry));
    const entry: Entry = {
      key: undefined,
      deadline: this.#clock.now() + waitMs,
      cancelTimer,
      closeGracefully: undefined,
    };
    this.#entries.set(socket, entry);
    return entry;
  }

  #checkDeadline(socket: Duplex, entry: Entry): void {
    const leftMs = Math.min(entry.deadline - this.#clock.now(), INPUT_LIMITS.unauthenticatedMs);
    if (leftMs > 0) {
      entry.cancelTimer = this.#clock.after(leftMs, () => this.#checkDeadline(socket, entry));
    } else if (entry.closeGracefully) {
      entry.closeGracefully();
      this.#endSoon(socket, entry);
    } else {
      this.#drop(socket);
    }
  }

  #endSoon(socket: Duplex, entry: Entry): void {
    entry.cancelTimer();
    entry.cancelTimer = this.#clock.after(GRACE_MS, () => this.#drop(socket));
  }

  #drop(socket: Duplex): void {
    this.remove(socket);
    socket.destroy();
  }

  #uncount(entry: Entry): void {
    if (entry.key) this.#counts.remove(entry.key);
    entry.key = undefined;
  }
}

/** What a client's sockets are counted under. Exempt loopback has no cap, and an IPv6 /64 is one client. */
export function socketKeyOf(client: Client, exemptLoopback: boolean): Key | undefined {
  if (client.name !== undefined) return textKey(client.name);
  if (client.loopback && exemptLoopback) return undefined;
  return isIPv4(client.address) ? client.address : networkOf(client.address);
}

/**
 * Unauthenticated sockets get under half of the file descriptors, so that a low limit leaves room for everyone else.
 */
function descriptorShare(): number {
  const limits = process.platform === "linux" ? readFileSync("/proc/self/limits", "utf8") : "";
  return Math.floor(Number(/Max open files\s+(\d+)/.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY) * 0.42);
}
