import type { IncomingMessage } from "node:http";
import { formatAddress, isLoopback } from "../identity/address.ts";
import type { ProxyTrust } from "../identity/attribution.ts";
import type { Client } from "../identity/client.ts";
import { isLoopbackHost, isPrivateAddress } from "../identity/origin.ts";
import { anyContains } from "../identity/range.ts";
import { NO_ROW, Table } from "../limits/table.ts";

const MAX_PROXIES = 1024;

/** Notices a proxy that does not say who its clients are, and warns of it once. */
export class HeaderlessProxies {
  readonly #trust: ProxyTrust;
  readonly #exemptLoopback: boolean;
  /** Remembered, because the proxy's clients choose some of the signs and could leave them out. */
  readonly #seen = new Table(MAX_PROXIES);

  constructor(trust: ProxyTrust, exemptLoopback: boolean) {
    this.#trust = trust;
    this.#exemptLoopback = exemptLoopback;
  }

  /** Whether this client is such a proxy, by this request or an earlier one. A new one is remembered. */
  detect({ address }: Client, request: IncomingMessage): boolean {
    if (this.#seen.size > 0 && this.#seen.find(address) !== NO_ROW) return true;
    const evidence = this.#evidenceIn(request, address);
    if (evidence === undefined) return false;
    if (this.#seen.size === 0) this.#warn(address, evidence);
    this.#seen.add(address, 0, 0);
    return true;
  }

  #evidenceIn({ headers, httpVersion }: IncomingMessage, peer: Client["address"]): string | undefined {
    if (headers["x-forwarded-for"] !== undefined) return undefined;
    if (isLoopback(peer)) {
      if (anyContains(this.#trust.trustedProxies, peer)) return "it is in trustedProxies";
      if (!isLoopbackHost(headers.host ?? "localhost")) return "its Host header is not a loopback name";
    }
    const evidence =
      httpVersion === "1.0" ? "it speaks HTTP/1.0, as a bare nginx proxy_pass does" : headers.via && "it sends Via";
    return evidence && (isLoopback(peer) || isPrivateAddress(peer)) ? evidence : undefined;
  }

  #warn(peer: Client["address"], evidence: string): void {
    const effect =
      this.#exemptLoopback && isLoopback(peer)
        ? "With exemptLoopback, those who look local can guess without limit."
        : "They share one count, which a success does not clear, so one client's wrong guesses lock them all out: that is the safe way to fail.";
    process.emitWarning(
      `${formatAddress(peer)} looks like a proxy (${evidence}), but sends no X-Forwarded-For, so its clients cannot be told apart. ${effect} Make the proxy set X-Forwarded-For, or a client can send its own, and list the proxy in trustedProxies.`,
      "gatewarden",
    );
  }
}
