import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import type { Clock } from "../../common/clock.ts";
import { isIPv4, networkOf } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { NO_ROW, Table } from "../../limits/table.ts";
import { INPUT_LIMITS } from "./input-limits.ts";

/** How long a socket that has been told to go may take to do so. */
const GRACE_MS = 1000;

interface Guest {
  key: Key | undefined;
  deadline: number;
  cancelTimer: () => void;
  /** Says goodbye in the socket's own protocol. */
  farewell: (() => void) | undefined;
}

/** The sockets that have shown no credential yet: few for each client, few in all, and none for long. */
export class Lobby {
  readonly #clock: Clock;
  readonly #capacity = Math.min(INPUT_LIMITS.unauthenticatedInAll, descriptorShare());
  /** Oldest first. */
  readonly #guests = new Map<Duplex, Guest>();
  readonly #counts = new Table(this.#capacity + 1);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#guests.size;
  }

  get capacity(): number {
    return this.#capacity;
  }

  /** Takes a socket in, or moves it to another key. Returns false if that key already has its share. */
  enter(socket: Duplex, key: Key | undefined): boolean {
    const guest = this.#guests.get(socket) ?? this.#add(socket);
    this.#uncount(guest);
    if (!key) return true;
    const row = this.#counts.touch(key, 0);
    if (this.#counts.valueAt(row) >= INPUT_LIMITS.unauthenticatedPerKey) {
      this.#endSoon(socket, guest);
      return false;
    }
    this.#counts.set(row, 0, this.#counts.valueAt(row) + 1);
    guest.key = key;
    return true;
  }

  /** Stops counting a socket against its client. It still waits, and still counts towards the cap on all. */
  disown(socket: Duplex): void {
    const guest = this.#guests.get(socket);
    if (guest) this.#uncount(guest);
  }

  /** Gives a keep-alive socket its time again. It still counts towards both caps. */
  renew(socket: Duplex, forMs: number = INPUT_LIMITS.unauthenticatedMs): void {
    const guest = this.#guests.get(socket);
    if (guest) guest.deadline = this.#clock.now() + forMs;
  }

  onTimeout(socket: Duplex, farewell: () => void): void {
    const guest = this.#guests.get(socket);
    if (guest) guest.farewell = farewell;
  }

  /** Lets a socket out: it has authenticated, or closed. */
  leave(socket: Duplex): void {
    const guest = this.#guests.get(socket);
    if (!guest) return;
    guest.cancelTimer();
    this.#uncount(guest);
    this.#guests.delete(socket);
  }

  #add(socket: Duplex): Guest {
    if (this.#guests.size >= this.#capacity) this.#drop(this.#guests.keys().next().value as Duplex);
    const waitMs = INPUT_LIMITS.unauthenticatedMs;
    const cancelTimer = this.#clock.after(waitMs, () => this.#review(socket, guest));
    const guest: Guest = { key: undefined, deadline: this.#clock.now() + waitMs, cancelTimer, farewell: undefined };
    this.#guests.set(socket, guest);
    return guest;
  }

  #review(socket: Duplex, guest: Guest): void {
    const leftMs = Math.min(guest.deadline - this.#clock.now(), INPUT_LIMITS.unauthenticatedMs);
    if (leftMs > 0) {
      guest.cancelTimer = this.#clock.after(leftMs, () => this.#review(socket, guest));
    } else if (guest.farewell) {
      guest.farewell();
      this.#endSoon(socket, guest);
    } else {
      this.#drop(socket);
    }
  }

  #endSoon(socket: Duplex, guest: Guest): void {
    guest.cancelTimer();
    guest.cancelTimer = this.#clock.after(GRACE_MS, () => this.#drop(socket));
  }

  #drop(socket: Duplex): void {
    this.leave(socket);
    socket.destroy();
  }

  #uncount(guest: Guest): void {
    const row = guest.key ? this.#counts.find(guest.key) : NO_ROW;
    guest.key = undefined;
    if (row === NO_ROW) return;
    if (this.#counts.valueAt(row) === 1) this.#counts.remove(row);
    else this.#counts.set(row, 0, this.#counts.valueAt(row) - 1);
  }
}

/** What a client's sockets are counted under. Exempt loopback has no cap, and an IPv6 /64 is one client. */
export function lobbyKey(client: Client, exemptLoopback: boolean): Key | undefined {
  if (client.name !== undefined) return textKey(client.name);
  if (client.loopback && exemptLoopback) return undefined;
  return isIPv4(client.address) ? client.address : networkOf(client.address);
}

/** Strangers get under half of the file descriptors, so that a low limit still leaves room for everyone else. */
function descriptorShare(): number {
  const limits = process.platform === "linux" ? readFileSync("/proc/self/limits", "utf8") : "";
  return Math.floor(Number(/Max open files\s+(\d+)/.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY) * 0.42);
}
