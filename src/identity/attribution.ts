import { type Address, isLoopback, parseAddress } from "./address.ts";
import { type Client, clientAt } from "./client.ts";
import { anyContains, type Range } from "./range.ts";

export interface ProxyTrust {
  readonly trustedProxies: readonly Range[];
  readonly allowRealIpFallback: boolean;
  /** Whether a trusted loopback peer is refused when it names no client. Otherwise it is taken for a local program. */
  readonly loopbackMustForward?: boolean;
}

/** Header values by lowercase name, repeats joined with commas, as `node:http` gives them. */
export type Headers = Readonly<Record<string, string | string[] | undefined>>;

const FORWARDING_HEADER =
  /^(x-forwarded-|(forwarded|x-real-ip|tailscale-(user-(login|name|profile-pic)|funnel-request|headers-info))$)/;

/** Asked of every header of every request, so most are dismissed by their first letter. */
export function isForwardingHeader(lowercaseName: string): boolean {
  const initial = lowercaseName[0];
  return (initial === "x" || initial === "f" || initial === "t") && FORWARDING_HEADER.test(lowercaseName);
}

/**
 * Node silently drops headers past its limit, and a client could push the proxy's `X-Forwarded-For` out that way. So a
 * request with this many is refused.
 */
export const MAX_HEADERS = 128;

/** As much of a `node:http` request as tells who sent it. */
export interface RequestHead {
  readonly socket: { readonly remoteAddress?: string | undefined };
  readonly headers: Headers;
  readonly rawHeaders?: readonly string[];
}

export function peerOf({ socket }: Pick<RequestHead, "socket">): Address | undefined {
  return parseAddress(socket.remoteAddress ?? "");
}

/** Who sent a request, for every surface. `undefined` when that cannot be told, which the caller must refuse. */
export function identify(request: RequestHead, trust: ProxyTrust): Client | undefined {
  const peer = hasTooManyHeaders(request) ? undefined : peerOf(request);
  return peer && attribute(peer, request.headers, trust);
}

export function attribute(peer: Address, headers: Headers, trust: ProxyTrust): Client | undefined {
  const trusted = anyContains(trust.trustedProxies, peer);
  if (!hasForwardingHeader(headers)) {
    const loopback = isLoopback(peer);
    return trusted && (!loopback || trust.loopbackMustForward) ? undefined : clientAt(peer, loopback);
  }
  if (!trusted) return undefined;
  const address =
    lastUntrustedHop(headers["x-forwarded-for"], trust) ??
    (trust.allowRealIpFallback ? realIp(headers["x-real-ip"]) : undefined);
  return address && clientAt(address, false);
}

export type AttributionFault = "untrusted-proxy" | "no-forwarding-header" | "no-client-in-header" | "too-many-headers";

/** Why `identify` found no client. */
export function attributionFault(request: RequestHead, trust: ProxyTrust): AttributionFault {
  const peer = peerOf(request);
  if (hasTooManyHeaders(request)) return "too-many-headers";
  if (!peer || !anyContains(trust.trustedProxies, peer)) return "untrusted-proxy";
  return request.headers["x-forwarded-for"] === undefined ? "no-forwarding-header" : "no-client-in-header";
}

export function hasTooManyHeaders({ rawHeaders }: RequestHead): boolean {
  return (rawHeaders?.length ?? 0) >= 2 * MAX_HEADERS;
}

function hasForwardingHeader(headers: Headers): boolean {
  for (const name in headers) if (isForwardingHeader(name)) return true;
  return false;
}

/**
 * The last address in `X-Forwarded-For` that is neither a trusted proxy's, nor loopback, nor unreadable. Each proxy
 * appends its peer, so only entries further left can be forged.
 */
function lastUntrustedHop(header: Headers[string], trust: ProxyTrust): Address | undefined {
  const chain = String(header ?? "");
  for (let end = chain.length; end > 0; ) {
    const comma = chain.lastIndexOf(",", end - 1);
    const hop = parseAddress(chain.slice(comma + 1, end).trim());
    if (hop && !isLoopback(hop) && !anyContains(trust.trustedProxies, hop)) return hop;
    end = comma;
  }
  return undefined;
}

function realIp(header: Headers[string]): Address | undefined {
  const address = parseAddress(String(header ?? "").trim());
  return address && !isLoopback(address) ? address : undefined;
}
