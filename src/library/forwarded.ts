import { type Address, isLoopback, parseAddress } from "../identity/address.ts";
import { isPrivateAddress } from "../identity/origin.ts";
import { anyContains, type Range } from "../identity/range.ts";

/** The proxies' addresses, or how many of them stand in a row. */
export type TrustedProxies = readonly Range[] | number;

export function isNearby(address: Address): boolean {
  return isLoopback(address) || isPrivateAddress(address);
}

export function isTrusted(peer: Address, proxies: TrustedProxies): boolean {
  return typeof proxies === "number" ? proxies > 0 && isNearby(peer) : anyContains(proxies, peer);
}

/**
 * The client in a trusted peer's `X-Forwarded-For`. Each proxy appends its own peer, so the chain is read from the right,
 * and what stands left of the client may be forged. A chain that is too short or unreadable names nobody.
 */
export function clientInChain(chain: string, proxies: TrustedProxies): Address | undefined {
  let hop: Address | undefined;
  for (let end = chain.length, count = 1; end > 0; count++) {
    const comma = chain.lastIndexOf(",", end - 1);
    hop = parseAddress(chain.slice(comma + 1, end).trim());
    if (!hop) return undefined;
    if (typeof proxies === "number" ? count === proxies : !isLoopback(hop) && !anyContains(proxies, hop)) return hop;
    end = comma;
  }
  // Every hop is trusted, so the first of them is a client inside the trusted range.
  return typeof proxies === "number" ? undefined : hop;
}
