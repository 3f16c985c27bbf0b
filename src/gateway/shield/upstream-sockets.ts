import { labelOf } from "../../guard/scope.ts";
import { formatAddress } from "../../identity/address.ts";
import type { Client } from "../../identity/client.ts";
import { Budget } from "../../limits/budget.ts";
import { type Key, textKey } from "../../limits/key.ts";
import { Lockout } from "../../limits/lockout.ts";
import type { Claim } from "../../limits/store.ts";
import type { Visit } from "../edge/request.ts";
import { lobbyKey } from "../edge/unauthenticated-sockets.ts";
import type { Shield } from "./context.ts";
import { type Link, openLink } from "./upstream-socket.ts";

/** Unauthenticated upstream sockets for one client: before it has shown anything, and at most. OpenClaw allows 32. */
const EAGER_PER_CLIENT = 8;
const MOST_PER_CLIENT = 16;
const EAGER_IN_ALL = 128;
/** A client that wastes this many upstream sockets gets the shield's own challenge for a while. */
const WASTE = {
  name: "shield:waste",
  maxAttempts: 12,
  windowMs: 10_000,
  lockoutMs: 30_000,
  distinct: false,
  forgiving: false,
};
const ON_REQUEST = { name: "shield:opens", maxRequests: 2, windowMs: 1000 };
/** Inside the 15 s that the upstream gives a handshake. */
const HOLD_MS = 10_000;

/** An upstream socket that counts against its client until `release`. */
export interface Loan extends Link {
  release(): void;
}

/** A socket that waits for a device to come back and sign its challenge. */
interface Held {
  readonly loan: Loan;
  readonly deviceId: string;
  readonly cancelExpiry: () => void;
}

/** Rations upstream sockets, each of which costs the upstream far more than it costs us. */
export class Links {
  readonly #shield: Shield;
  readonly #waste: Lockout;
  readonly #opens: Budget;
  readonly #open = new Map<string, { count: number; readonly waiting: (() => void)[] }>();
  /** `undefined` while the socket is being opened. */
  readonly #held = new Map<string, Held | undefined>();
  #openInAll = 0;

  constructor(shield: Shield) {
    const { local, settings } = shield.site.guard;
    this.#shield = shield;
    this.#waste = local.keep(new Lockout({ ...WASTE, maxKeys: settings.maxKeys }));
    this.#opens = local.keep(new Budget({ ...ON_REQUEST, maxKeys: settings.maxKeys }));
  }

  isSuspect(client: Client): boolean {
    const { guard } = this.#shield.site;
    return Boolean(guard.lockOn("shared-secret", client) ?? guard.local.lockOn(this.#wasteClaims(client)));
  }

  /** Whether a client may cost an upstream socket before it has shown a credential. */
  mayOpenEagerly(client: Client): boolean {
    if (this.isSuspect(client)) return false;
    return this.#openInAll < EAGER_IN_ALL && (this.#open.get(nameOf(client))?.count ?? 0) < EAGER_PER_CLIENT;
  }

  /** Whether a client that has shown nothing certain may have one more socket opened for it now. */
  mayOpenOnRequest(client: Client): boolean {
    return this.#shield.site.guard.local.spend(this.#opens, keyOf(client)).allowed;
  }

  noteWaste(client: Client): void {
    this.#shield.site.guard.local.fail(this.#wasteClaims(client));
  }

  /** Counts a socket against a client, waiting if it has its most, and returns the means to stop counting it. */
  async reserve(client: Client): Promise<() => void> {
    const name = nameOf(client);
    const open = this.#open.get(name) ?? { count: 0, waiting: [] };
    this.#open.set(name, open);
    this.#openInAll++;
    if (++open.count > MOST_PER_CLIENT) await new Promise<void>((resolve) => open.waiting.push(resolve));
    let released = false;
    return () => {
      if (released) return;
      released = true;
      this.#openInAll--;
      open.waiting.shift()?.();
      if (--open.count === 0) this.#open.delete(name);
    };
  }

  async open(visit: Visit): Promise<Loan | undefined> {
    const release = await this.reserve(visit.client);
    const link = visit.req.socket.destroyed ? undefined : await openLink(this.#shield, visit).catch(() => undefined);
    if (link) link.ws.once("close", release);
    else release();
    return link && { ...link, release };
  }

  /**
   * A device signs its socket's challenge, so one that got ours cannot be passed on. This opens a socket for its next
   * try, whose challenge is offered to everyone at that address until the device is back.
   */
  async holdFor(visit: Visit, deviceId: string): Promise<void> {
    const place = placeOf(visit);
    if (this.#held.has(place)) return;
    this.#held.set(place, undefined);
    const loan = await this.open(visit);
    if (!loan) return void this.#held.delete(place);
    const cancelExpiry = this.#shield.site.clock.after(HOLD_MS, () => loan.ws.terminate());
    const held = { loan, deviceId, cancelExpiry };
    this.#held.set(place, held);
    loan.ws.once("close", () => {
      if (this.#held.get(place) === held) this.#held.delete(place);
    });
  }

  offerTo(visit: Visit): Link | undefined {
    return this.#held.size === 0 ? undefined : this.#held.get(placeOf(visit))?.loan;
  }

  /** Hands over a held socket: to the device that it was opened for, or to any client that is known to be genuine. */
  claim(visit: Visit, offered: Link, deviceId: string, trusted: boolean): Loan | undefined {
    const held = this.#held.get(placeOf(visit));
    if (held?.loan !== offered || !(trusted || held.deviceId === deviceId)) return undefined;
    held.cancelExpiry();
    this.#held.delete(placeOf(visit));
    return held.loan;
  }

  close(): void {
    for (const held of this.#held.values()) held?.loan.ws.terminate();
  }

  #wasteClaims(client: Client): Claim[] {
    return [{ lockout: this.#waste, key: keyOf(client), subject: undefined, binding: true }];
  }
}

function keyOf(client: Client): Key {
  return lobbyKey(client, false) ?? textKey("");
}

function nameOf(client: Client): string {
  return labelOf(keyOf(client));
}

/** Sockets are interchangeable only if the upstream saw the same address, origin and host on them. */
function placeOf({ client, req }: Visit): string {
  return JSON.stringify([formatAddress(client.address), client.loopback, req.headers.origin, req.headers.host]);
}
