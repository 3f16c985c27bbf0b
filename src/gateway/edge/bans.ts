import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Reporter } from "../../guard/reporter.ts";
import { type Address, formatAddress } from "../../identity/address.ts";
import { peerOf } from "../../identity/attribution.ts";
import type { Client } from "../../identity/client.ts";

/** The label of a ban that stands on an address, if there is one. */
export type BanFinder = (address: Address) => string | undefined;

interface Use {
  readonly address: Address;
  /** A proxy's socket is this client's only until the answer has been sent. An upgraded one has none. */
  readonly res: ServerResponse | undefined;
}

/** Refuses banned clients, and knows whose each socket is so that a new ban can close them. */
export class Bans {
  readonly #find: BanFinder;
  readonly #reporter: Reporter;
  readonly #uses = new Map<Socket, Use>();

  constructor(find: BanFinder, reporter: Reporter) {
    this.#find = find;
    this.#reporter = reporter;
  }

  /** A request that names no client is judged by its peer. */
  refuses(req: IncomingMessage, client: Client | undefined, res: ServerResponse | undefined): boolean {
    const address = client?.address ?? peerOf(req);
    if (!address) return false;
    const ban = this.#find(address);
    if (ban !== undefined) this.#reporter.emit({ type: "banned", address: formatAddress(address), ban });
    else if (!req.socket.destroyed) this.#uses.set(req.socket, { address, res });
    return ban !== undefined;
  }

  forget(socket: Socket): void {
    this.#uses.delete(socket);
  }

  /** Returns how many connections it closed. */
  closeBanned(): number {
    const banned = [...this.#uses].filter(
      ([, use]) => !use.res?.writableFinished && this.#find(use.address) !== undefined,
    );
    for (const [socket] of banned) {
      this.#uses.delete(socket);
      socket.destroy();
    }
    return banned.length;
  }
}
