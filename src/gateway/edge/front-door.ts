import type { IncomingMessage } from "node:http";
import type { Clock } from "../../common/clock.ts";
import { ExpiringMap } from "../../common/expiring-map.ts";
import { newToken } from "../../guard/secret.ts";
import { formatAddress } from "../../identity/address.ts";
import { type AttributionFault, attributionFault, type ProxyTrust, peerOf } from "../../identity/attribution.ts";
import type { Client } from "../../identity/client.ts";

export const FRONT_DOOR_PATH = "/gatewarden/front-door/";
const TICKET_MS = 60_000;
const MAX_TICKETS = 100;
const LONGEST_HEADER = 200;

/** How one request looked when it arrived. */
export interface Sighting {
  readonly peer: string;
  readonly peerPort: number | undefined;
  /** Who it was taken for, or else why nobody. */
  readonly client: string | undefined;
  readonly fault: AttributionFault | undefined;
  readonly forwardedFor: string | undefined;
  /** Whom a CDN says that it is from. */
  readonly cdnClient: string | undefined;
  readonly isUpgrade: boolean;
}

/** For `doctor --public-url`: notes how the request with a ticket arrives. A ticket gives its bearer nothing. */
export class FrontDoor {
  readonly #tickets: ExpiringMap<{ sighting?: Sighting }>;

  constructor(clock: Clock) {
    this.#tickets = new ExpiringMap(clock, MAX_TICKETS, TICKET_MS);
  }

  newTicket(): string {
    const ticket = newToken();
    this.#tickets.set(ticket, {});
    return ticket;
  }

  sightingOf(ticket: string): Sighting | undefined {
    return this.#tickets.get(ticket)?.sighting;
  }

  note(req: IncomingMessage, path: string, client: Client | undefined, trust: ProxyTrust): void {
    const ticket = this.#tickets.get(path.slice(FRONT_DOOR_PATH.length));
    const peer = peerOf(req);
    if (!ticket || !peer) return;
    const header = (name: string) => req.headers[name]?.toString().slice(-LONGEST_HEADER);
    ticket.sighting = {
      peer: formatAddress(peer),
      peerPort: req.socket.remotePort,
      client: client && formatAddress(client.address),
      fault: client ? undefined : attributionFault(req, trust),
      forwardedFor: header("x-forwarded-for"),
      cdnClient: header("cf-connecting-ip") ?? header("true-client-ip"),
      isUpgrade: req.headers.upgrade !== undefined,
    };
  }
}
