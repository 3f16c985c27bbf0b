/** An address as its 128 bits, in four int32 words. IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
export interface Address {
  readonly w0: number;
  readonly w1: number;
  readonly w2: number;
  readonly w3: number;
}

const MAPPED = 0xffff;
const NAT64_PREFIX = 0x0064ff9b;
const DOT = 46;
const ZERO = 48;
const COLON = 58;
const PERCENT = 37;
const BRACKET = 91;
const PORT = /^:\d{1,5}$/;
const ZONE = /^%[\w.:-]+$/;

const hexValues = Int8Array.from({ length: 128 }, (_, code) => {
  const value = Number.parseInt(String.fromCharCode(code), 16);
  return Number.isNaN(value) ? -1 : value;
});

/** The eight 16-bit groups being read. Shared, because parsing is on the path of every request. */
const groups = new Int32Array(8);

/** Reads any usual spelling: with a port, in brackets, with a zone. Octal, hex and short IPv4 forms are not addresses. */
export function parseAddress(text: string): Address | undefined {
  const quadEnd = readQuad(text, 0, text.length, 0);
  if (quadEnd > 0) {
    if (!endsOrHasPort(text, quadEnd)) return undefined;
    return { w0: 0, w1: 0, w2: MAPPED, w3: (groups[0]! << 16) | groups[1]! };
  }
  return parseMaybeBracketed(text);
}

function parseMaybeBracketed(text: string): Address | undefined {
  if (text.charCodeAt(0) !== BRACKET) return parseIPv6(text, 0, text.length);
  const close = text.indexOf("]");
  return close > 0 && endsOrHasPort(text, close + 1) ? parseIPv6(text, 1, close) : undefined;
}

function endsOrHasPort(text: string, at: number): boolean {
  return at === text.length || isPort(text.slice(at));
}

function isPort(suffix: string): boolean {
  return PORT.test(suffix) && Number(suffix.slice(1)) <= 65_535;
}

/** Reads a.b.c.d into two groups, and returns where it ends, or -1. */
function readQuad(text: string, start: number, end: number, group: number): number {
  let quad = 0;
  let dots = 0;
  let octet = -1;
  let at = start;
  for (; at < end; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit >= 0 && digit <= 9) {
      if (octet === 0) return -1;
      octet = octet < 0 ? digit : octet * 10 + digit;
      if (octet > 255) return -1;
    } else if (digit === DOT - ZERO && octet >= 0 && dots < 3) {
      quad = (quad << 8) | octet;
      octet = -1;
      dots++;
    } else break;
  }
  if (dots < 3 || octet < 0) return -1;
  groups[group] = quad >>> 8;
  groups[group + 1] = ((quad & 255) << 8) | octet;
  return at;
}

function parseIPv6(text: string, start: number, end: number): Address | undefined {
  let count = 0;
  let gap = -1;
  let at = start;
  if (text.charCodeAt(at) === COLON && text.charCodeAt(at + 1) === COLON) {
    gap = 0;
    at += 2;
  }
  while (at < end && count < 8) {
    const groupStart = at;
    let value = 0;
    let code = 0;
    for (; at < end; at++) {
      code = text.charCodeAt(at);
      const digit = code < 128 ? hexValues[code]! : -1;
      if (digit < 0) break;
      value = (value << 4) | digit;
    }
    if (at === groupStart && gap === count) break;
    if (at === groupStart || at - groupStart > 4) return undefined;
    if (code === DOT) {
      at = count > 6 ? -1 : readQuad(text, groupStart, end, count);
      if (at < 0) return undefined;
      count += 2;
      break;
    }
    groups[count++] = value;
    if (code !== COLON) break;
    if (++at === end || count === 8) return undefined;
    if (text.charCodeAt(at) === COLON && gap < 0) {
      gap = count;
      at++;
    }
  }
  if (at < end && !(text.charCodeAt(at) === PERCENT && ZONE.test(text.slice(at, end)))) return undefined;
  if (gap < 0 ? count !== 8 : count > 7) return undefined;

  const missing = 8 - count;
  for (let i = 7; missing > 0 && i >= gap; i--) groups[i] = i - missing >= gap ? groups[i - missing]! : 0;
  return {
    w0: (groups[0]! << 16) | groups[1]!,
    w1: (groups[2]! << 16) | groups[3]!,
    w2: (groups[4]! << 16) | groups[5]!,
    w3: (groups[6]! << 16) | groups[7]!,
  };
}

/** The canonical spelling: dotted for IPv4, RFC 5952 for IPv6. */
export function formatAddress(address: Address): string {
  const { w0, w1, w2, w3 } = address;
  if (isIPv4(address)) return `${w3 >>> 24}.${(w3 >>> 16) & 255}.${(w3 >>> 8) & 255}.${w3 & 255}`;
  const parts = [w0 >>> 16, w0 & 0xffff, w1 >>> 16, w1 & 0xffff, w2 >>> 16, w2 & 0xffff, w3 >>> 16, w3 & 0xffff];
  let runEnd = 0;
  let runLength = 1;
  for (let i = 0, zeros = 0; i < 8; i++) {
    zeros = parts[i] === 0 ? zeros + 1 : 0;
    if (zeros > runLength) [runEnd, runLength] = [i + 1, zeros];
  }
  const hex = parts.map((part) => part.toString(16));
  return runEnd === 0 ? hex.join(":") : `${hex.slice(0, runEnd - runLength).join(":")}::${hex.slice(runEnd).join(":")}`;
}

export function isIPv4(address: Address): boolean {
  return address.w2 === MAPPED && (address.w0 | address.w1) === 0;
}

export function isLoopback(address: Address): boolean {
  if ((address.w0 | address.w1) !== 0) return false;
  return address.w2 === MAPPED ? address.w3 >>> 24 === 127 : address.w2 === 0 && address.w3 === 1;
}

/** A NAT64 address (64:ff9b::/96) is the IPv4 client that it embeds, unless that would make it loopback. */
export function withoutNat64(address: Address): Address {
  const embeds = address.w0 === NAT64_PREFIX && (address.w1 | address.w2) === 0 && address.w3 >>> 24 !== 127;
  return embeds ? { w0: 0, w1: 0, w2: MAPPED, w3: address.w3 } : address;
}

/** The /64 of an IPv6 address, which one host usually owns whole. An IPv4 address stands for itself. */
export function networkOf(address: Address): Address {
  return isIPv4(address) ? address : { w0: address.w0, w1: address.w1, w2: 0, w3: 0 };
}
