import { type Address, formatAddress, isLoopback, parseAddress } from "../identity/address.ts";
import { hasTooManyHeaders } from "../identity/attribution.ts";
import { type Client, clientAt, namedClient } from "../identity/client.ts";
import { isLoopbackHost } from "../identity/origin.ts";
import { parseRanges, withBothLoopbacks } from "../identity/range.ts";
import { NO_ROW, Table } from "../limits/table.ts";
import { clientInChain, isNearby, isTrusted, type TrustedProxies } from "./forwarded.ts";
import { checkFunction } from "./options.ts";
import type { Head } from "./request.ts";

/** The one key of all requests whose address cannot be told. */
export const UNKNOWN = "unknown";
const UNKNOWN_CLIENT: Client = { ...namedClient(UNKNOWN), mayBeProxy: true };
const MAX_PROXIES = 1024;
const MAX_HOPS = 16;

export interface ClientOptions<Request> {
  readonly trustedProxies?: readonly string[] | number | undefined;
  readonly clientAddress?: ((request: Request, ...rest: never[]) => unknown) | undefined;
  readonly exemptLoopback?: boolean | undefined;
}

/**
 * Tells who sent a request. It refuses nobody: where no client is named, or the name cannot be believed, the peer is the
 * client. A peer that looks like a proxy is marked as one, and warned of once.
 */
export class Clients<Request> {
  readonly #options: ClientOptions<Request>;
  readonly #proxies: TrustedProxies;
  /** Nearby peers that once looked like proxies. They are remembered, because a client could hide the signs next time. */
  readonly #seen = new Table(MAX_PROXIES);
  /** Behind a proxy nearly every request has the same peer, so its address is not parsed again. */
  #lastPeer: { readonly text?: string | undefined; readonly address?: Address | undefined } = {};
  #hasWarned = false;

  constructor(options: ClientOptions<Request>) {
    const { trustedProxies, clientAddress } = options;
    if (clientAddress !== undefined && trustedProxies !== undefined)
      throw new TypeError("give either clientAddress or trustedProxies, not both");
    checkFunction("clientAddress", clientAddress);
    this.#options = options;
    this.#proxies = proxiesFrom(trustedProxies ?? 0);
  }

  identify(request: Request, head: Head): Client {
    const peer = this.#peerOf(head);
    const named = this.#options.clientAddress ? this.#given(request, head) : peer && this.#forwarded(peer, head);
    if (named && !mayBePeer(named, peer, head)) return clientAt(named, false);
    const sender = peer ?? named;
    if (sender) return this.#peerAsClient(sender, head, named !== undefined);
    // A socket that has closed has no address either, and that is nothing to warn of.
    if (!head.socket.destroyed)
      this.#warn("A request's address cannot be told, so all such requests share one count. Set clientAddress.");
    return UNKNOWN_CLIENT;
  }

  #peerOf({ socket: { remoteAddress: text } }: Head): Address | undefined {
    if (text !== this.#lastPeer.text) this.#lastPeer = { text, address: parseAddress(text ?? "") };
    return this.#lastPeer.address;
  }

  #given(request: Request, { rest = [] }: Head): Address | undefined {
    const address = this.#options.clientAddress?.(request, ...(rest as never[]));
    if (!(address instanceof Promise)) return typeof address === "string" ? parseAddress(address.trim()) : undefined;
    address.catch(() => {});
    throw new TypeError("clientAddress must return an address, not a promise");
  }

  #forwarded(peer: Address, head: Head): Address | undefined {
    const chain = head.headers["x-forwarded-for"];
    if (chain === undefined || !isTrusted(peer, this.#proxies) || hasTooManyHeaders(head)) return undefined;
    return clientInChain(String(chain), this.#proxies);
  }

  #peerAsClient(peer: Address, head: Head, isNamed: boolean): Client {
    const isForwarded = isForwardedRequest(head);
    const client = clientAt(peer, !isForwarded && isLoopback(peer));
    if (this.#seen.size === 0 || this.#seen.find(peer) === NO_ROW) {
      const sign = this.#signOfProxy(peer, head, isNamed, isForwarded);
      if (sign === undefined) return client;
      this.#warnOfProxy(peer, sign, client.loopback);
      if (isNearby(peer)) this.#seen.add(peer, 0, 0);
    }
    return { ...client, mayBeProxy: true };
  }

  #signOfProxy(peer: Address, head: Head, isNamed: boolean, isForwarded: boolean): string | undefined {
    const { headers, httpVersion } = head;
    if (this.#options.clientAddress && !isNamed) return "clientAddress gave no address";
    if (isNamed && isInChain(peer, head)) return undefined;
    if (isTrusted(peer, this.#proxies)) return "it is trusted, but X-Forwarded-For names no client";
    if (!isNearby(peer)) return forwardsForStranger(peer, head) ? "it sends X-Forwarded-For" : undefined;
    if (isForwarded) return "it sends forwarding headers";
    if (isLoopback(peer) && !isLoopbackHost(headers.host ?? "localhost"))
      return "its Host header is not a loopback name";
    if (httpVersion === "1.0") return "it speaks HTTP/1.0, as a bare nginx proxy_pass does";
    return headers.via === undefined ? undefined : "it sends Via";
  }

  #warnOfProxy(peer: Address, sign: string, looksLocal: boolean): void {
    if (this.#hasWarned) return;
    const effect =
      this.#options.exemptLoopback && looksLocal
        ? "With exemptLoopback, those who look local can guess without limit."
        : "They share one count, which a success does not clear, so one client's wrong guesses lock them all out.";
    this.#warn(
      `${formatAddress(peer)} looks like a proxy (${sign}), and its clients cannot be told apart. ${effect} If it is yours, make it set X-Forwarded-For and name it in trustedProxies, or set clientAddress.`,
    );
  }

  #warn(message: string): void {
    if (!this.#hasWarned) process.emitWarning(message, "gatewarden");
    this.#hasWarned = true;
  }
}

function proxiesFrom(given: readonly string[] | number): TrustedProxies {
  if (Array.isArray(given)) return withBothLoopbacks(parseRanges(given, "trustedProxies"));
  if (typeof given === "number" && Number.isInteger(given) && given >= 0) return given;
  throw new TypeError("trustedProxies must be a list of addresses or CIDR ranges, or a number of hops");
}

/** Whether `clientAddress` may have given the peer itself, as `req.ip` does without `trust proxy`. */
function mayBePeer(named: Address, peer: Address | undefined, { headers }: Head): boolean {
  if (peer) return isSame(named, peer);
  return isLoopback(named) || (isNearby(named) && headers["x-forwarded-for"] !== undefined);
}

/** With too many headers, Node may have dropped the proxy's. */
function isForwardedRequest(head: Head): boolean {
  const { headers } = head;
  const sign =
    headers["x-forwarded-for"] ??
    headers.forwarded ??
    headers["x-real-ip"] ??
    headers["x-forwarded-host"] ??
    headers["x-forwarded-proto"];
  return sign !== undefined || hasTooManyHeaders(head);
}

/**
 * Whether a public peer acts as a CDN does. A user's own proxy names a private address, and a platform such as Lambda
 * names the peer itself.
 */
function forwardsForStranger(peer: Address, head: Head): boolean {
  const last = clientInChain(String(head.headers["x-forwarded-for"] ?? ""), 1);
  return last !== undefined && !isNearby(last) && !isInChain(peer, head);
}

function isInChain(address: Address, { headers }: Head): boolean {
  const hops = headers["x-forwarded-for"]?.toString().split(",").slice(-MAX_HOPS) ?? [];
  return hops.map((hop) => parseAddress(hop.trim())).some((hop) => hop && isSame(hop, address));
}

function isSame(a: Address, b: Address): boolean {
  return a.w3 === b.w3 && a.w2 === b.w2 && a.w1 === b.w1 && a.w0 === b.w0;
}
