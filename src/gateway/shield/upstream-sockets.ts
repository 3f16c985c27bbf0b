import { MAX_KEYS, SECRET } from "../../guard/policy.ts";
import { formatAddress } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";
import { Budget } from "../../limits/budget.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import { InFlight } from "../../limits/in-flight.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { Lockout } from "../../limits/lockout.ts";
import { MemoryStore } from "../../limits/memory-store.ts";
import type { Claim } from "../../limits/store.ts";
import type { Incoming } from "../edge/request.ts";
import { socketKeyOf } from "../edge/unauthenticated-sockets.ts";
import type { Shield } from "./shield.ts";
import { openUpstreamSocket, type UpstreamSocket } from "./upstream-socket.ts";

/** A socket is opened eagerly when it is opened before the client's connect has arrived. */
const EAGER_PER_CLIENT = 8;
/** Unauthenticated upstream sockets of every kind, for one client. OpenClaw allows 32. */
const MOST_PER_CLIENT = 16;
const EAGER_IN_ALL = 128;
/** A client that closes this many upstream sockets without logging in gets the shield's own challenge for a while. */
const WASTE = { name: "shield:waste", maxAttempts: 12, windowMs: 10_000, lockoutMs: 30_000, maxKeys: MAX_KEYS };
const ON_REQUEST = { name: "shield:opens", maxRequests: 2, windowMs: 1000, maxKeys: MAX_KEYS };
/** How long a socket is held for a device. The upstream closes one that sends no connect in 15 s. */
const HOLD_MS = 10_000;

/** A socket that waits for a device to come back and sign its challenge. */
interface Held {
  readonly socket: UpstreamSocket;
  readonly deviceId: string;
  readonly cancelExpiry: () => void;
}

/** Limits the unauthenticated sockets that clients make us open. Each costs the upstream about 5 ms of CPU. */
export class UpstreamSockets {
  readonly #shield: Shield;
  /** These counts are about this shield's own sockets, so they are not the guard's, and are never shared. */
  readonly #counts: MemoryStore;
  readonly #waste: Lockout;
  readonly #opens: Budget;
  readonly #open = new InFlight();
  /** `undefined` while the socket is being opened. */
  readonly #held = new Map<string, Held | undefined>();
  /** Oldest first. */
  readonly #idle = new Set<() => void>();
  #openInAll = 0;

  constructor(shield: Shield) {
    this.#counts = new MemoryStore(shield.context.clock);
    this.#shield = shield;
    this.#waste = this.#counts.register(new Lockout(WASTE));
    this.#opens = this.#counts.register(new Budget(ON_REQUEST));
  }

  isLockedOrWasteful(client: Client): boolean {
    const { guard } = this.#shield.context;
    return Boolean(guard.lockIfAllLocked(client, SECRET) ?? this.#counts.knownLock(this.#wasteClaims(client)));
  }

  /** Whether a client may cost an upstream socket before it has shown a credential. */
  mayOpenEagerly(client: Client): boolean {
    if (this.isLockedOrWasteful(client)) return false;
    if (this.#open.count(keyOf(client)) >= EAGER_PER_CLIENT) return false;
    // A real client connects at once, so when all places are taken, the socket that has been idle longest gives way.
    if (this.#openInAll >= EAGER_IN_ALL) this.#idle.values().next().value?.();
    return this.#openInAll < EAGER_IN_ALL;
  }

  /** Lists a socket whose client has sent no connect yet, by the means to close it. Returns the means to unlist it. */
  listIdle(close: () => void): () => void {
    this.#idle.add(close);
    return () => this.#idle.delete(close);
  }

  /** Whether one more socket may be opened now for a client whose credential only the upstream can judge. */
  mayOpenOnRequest(client: Client): boolean {
    return this.#counts.spend(this.#opens, keyOf(client), 1).allowed;
  }

  noteWaste(client: Client): void {
    this.#counts.fail(this.#wasteClaims(client));
  }

  /**
   * Counts a socket against a client, first waiting if the client is at its cap. Resolves to the means to stop counting
   * it, or to nothing if the client has left.
   */
  async reserve({ client, req }: Incoming): Promise<(() => void) | undefined> {
    const key = keyOf(client);
    const departure = new DepartureOnClose(req.socket);
    if (departure.hasLeft) return undefined;
    const isReady = () => this.#open.count(key) < MOST_PER_CLIENT;
    const proceed = () => this.#count(key);
    return isReady() ? proceed() : this.#open.wait(key, { isReady, proceed }, departure, undefined);
  }

  async open(incoming: Incoming): Promise<UpstreamSocket | undefined> {
    const release = await this.reserve(incoming);
    const socket = release && (await openUpstreamSocket(this.#shield, incoming, release).catch(() => undefined));
    if (socket) socket.ws.once("close", socket.release);
    else release?.();
    return socket;
  }

  /**
   * A device that signed the shield's own challenge cannot be forwarded, since the upstream expects its own. This opens
   * a socket for the device's next try. Until then, everyone at that address is sent this socket's challenge.
   */
  async holdFor(incoming: Incoming, deviceId: string): Promise<void> {
    const sender = senderOf(incoming);
    if (this.#held.has(sender)) return;
    this.#held.set(sender, undefined);
    const socket = await this.open(incoming);
    if (!socket) return void this.#held.delete(sender);
    const cancelExpiry = this.#shield.context.clock.after(HOLD_MS, () => socket.ws.terminate());
    const held = { socket, deviceId, cancelExpiry };
    this.#held.set(sender, held);
    socket.ws.once("close", () => {
      if (this.#held.get(sender) === held) this.#held.delete(sender);
    });
  }

  offerTo(incoming: Incoming): UpstreamSocket | undefined {
    return this.#held.size === 0 ? undefined : this.#held.get(senderOf(incoming))?.socket;
  }

  /** Hands over a held socket: to the device that it was opened for, or to any client that is known to be genuine. */
  takeHeld(
    incoming: Incoming,
    offered: UpstreamSocket,
    deviceId: string,
    trusted: boolean,
  ): UpstreamSocket | undefined {
    const held = this.#held.get(senderOf(incoming));
    if (held?.socket !== offered || !(trusted || held.deviceId === deviceId)) return undefined;
    held.cancelExpiry();
    this.#held.delete(senderOf(incoming));
    return held.socket;
  }

  close(): void {
    for (const held of this.#held.values()) held?.socket.ws.terminate();
  }

  #count(key: Key): () => void {
    let isCounted = true;
    this.#openInAll++;
    this.#open.add(key);
    return () => {
      if (!isCounted) return;
      isCounted = false;
      this.#openInAll--;
      this.#open.remove(key);
    };
  }

  #wasteClaims(client: Client): Claim[] {
    return [{ lockout: this.#waste, key: keyOf(client), subject: undefined, enforced: true }];
  }
}

function keyOf(client: Client): Key {
  return socketKeyOf(client, false) ?? textKey("");
}

/** Sockets are interchangeable only if the upstream saw the same address, origin and host on them. */
function senderOf({ client, req }: Incoming): string {
  return JSON.stringify([formatAddress(client.address), client.loopback, req.headers.origin, req.headers.host]);
}
