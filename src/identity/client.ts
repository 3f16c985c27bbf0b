import { type Address, isLoopback, parseAddress, withoutNat64 } from "./address.ts";
import { isLoopbackHost, normalizeOrigin } from "./origin.ts";

export const PAGE_PREFIX = "browser-origin:";

export interface Client {
  readonly address: Address;
  /** On a loopback socket with no forwarding header. */
  readonly loopback: boolean;
  /** The normalized origin, if the client is a web page. */
  readonly origin: string | undefined;
  /** The key, if it is not the address. */
  readonly name: string | undefined;
}

const NO_ADDRESS: Address = { w0: 0, w1: 0, w2: 0, w3: 0 };

export function clientAt(address: Address, loopback: boolean): Client {
  return { address: withoutNat64(address), loopback, origin: undefined, name: undefined };
}

/** A client that is counted by a name, such as a node's id, wherever it connects from. */
export function namedClient(name: string, address: Address = NO_ADDRESS): Client {
  return { address, loopback: false, origin: undefined, name };
}

/** The client that a key stands for: an address in any spelling, a page's key, or any other name. */
export function clientFromKey(key: string): Client {
  const address = parseAddress(key);
  if (address) return clientAt(address, isLoopback(address));
  return key.startsWith(PAGE_PREFIX)
    ? asPage(clientAt(NO_ADDRESS, true), key.slice(PAGE_PREFIX.length))
    : namedClient(key);
}

/** The client as a page, if it sent `Origin`. Local pages share one address, so each is keyed by its origin. */
export function asPage(client: Client, originHeader: string | undefined): Client {
  if (originHeader === undefined) return client;
  const origin = normalizeOrigin(originHeader);
  const name = client.loopback ? PAGE_PREFIX + origin : undefined;
  return { address: client.address, loopback: client.loopback, origin, name };
}

/** As `asPage`. Over HTTP a page that rebinds its name to loopback sends no `Origin`, but `Host` gives it away. */
export function asHttpCaller(client: Client, headers: { origin?: string; host?: string }): Client {
  const { origin, host } = headers;
  const rebound = client.loopback && host !== undefined && !isLoopbackHost(host);
  return asPage(client, origin ?? (rebound ? `http://${host}` : undefined));
}

/** A program on this machine, and not a page. */
export function isLocal(client: Client): boolean {
  return client.loopback && client.origin === undefined;
}
