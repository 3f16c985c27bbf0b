import { type Address, isLoopback, parseAddress } from "./address.ts";
import { anyContains, parseRanges } from "./range.ts";

export interface OriginPolicy {
  /** Normalized origins, or `*`. */
  readonly allowedOrigins: readonly string[];
  readonly hostHeaderFallback: boolean;
}

export type OriginProblem = "origin not allowed" | "origin missing or invalid";

export const PRIVATE_RANGES = parseRanges(
  ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "100.64.0.0/10", "fc00::/7", "fe80::/10"],
  "private ranges",
);
const BARE_ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/\\?#@\s]+\/?$/i;
const LOCALHOST = /^localhost\.?(:\d+)?$/i;

/** HTTP origins as the URL standard writes them; any other lowercased. */
export function normalizeOrigin(origin: string): string {
  const url = parseUrl(origin);
  return url?.protocol === "http:" || url?.protocol === "https:" ? url.origin : origin.trim().toLowerCase();
}

/** Whether a host, with or without its port, can only mean this machine. */
export function isLoopbackHost(host: string): boolean {
  if (LOCALHOST.test(host)) return true;
  const address = parseAddress(host);
  return address !== undefined && isLoopback(address);
}

/** Why a page with this `Origin` header is refused, if it is. */
export function originProblem(
  header: string | undefined,
  hostHeader: string | undefined,
  fromLoopback: boolean,
  policy: OriginPolicy,
): OriginProblem | undefined {
  const url = header !== undefined && BARE_ORIGIN.test(header) ? parseUrl(header) : undefined;
  if (header === undefined || !url?.host || url.protocol === "file:") return "origin missing or invalid";
  if (policy.allowedOrigins.includes("*") || policy.allowedOrigins.includes(normalizeOrigin(header))) return undefined;
  if (fromLoopback && isLoopbackHost(url.host)) return undefined;
  return namesHost(header, hostHeader) && (policy.hostHeaderFallback || isPrivateHost(url.hostname))
    ? undefined
    : "origin not allowed";
}

/** Whether an origin, or any URL, has the host and port of a `Host` header. */
export function namesHost(origin: string, hostHeader: string | undefined): boolean {
  const url = parseUrl(origin);
  return url !== undefined && url.host === parseUrl(`${url.protocol}//${hostHeader}`)?.host;
}

/** Whether a page is from the host that it calls. A public name over plain HTTP may be another site's, rebound to us. */
export function isOwnOrigin(origin: string, hostHeader: string): boolean {
  const url = parseUrl(origin);
  if (!url || !namesHost(origin, hostHeader)) return false;
  return url.protocol === "https:" || parseAddress(url.hostname) !== undefined || isPrivateHost(url.hostname);
}

export function isPrivateAddress(address: Address): boolean {
  return anyContains(PRIVATE_RANGES, address);
}

export function isPrivateHost(hostname: string): boolean {
  const address = parseAddress(hostname);
  return address ? isPrivateAddress(address) : hostname.endsWith(".local") || hostname.endsWith(".ts.net");
}

function parseUrl(text: string): URL | undefined {
  // Asked first, because a thrown error costs far more than a parse, and strangers choose the text.
  return URL.canParse(text) ? new URL(text) : undefined;
}
