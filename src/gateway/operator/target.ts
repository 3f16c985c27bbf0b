import { countsNetworks, type RuleClaim } from "../../guard/rule.ts";
import type { Scope } from "../../guard/scope.ts";
import { Selection } from "../../guard/selection.ts";
import { formatAddress, networkOf, parseAddress } from "../../identity/address.ts";
import { type Client, clientFromKey, namedClient, PAGE_PREFIX } from "../../identity/client.ts";
import { contains, formatRange, overlapsNamed, parseRange, type Range } from "../../identity/range.ts";
import { textKey } from "../../limits/key.ts";
import { invalidRequest, RpcError } from "../../wire/errors.ts";
import { DEVICE_DIGITS } from "./history/records.ts";
import type { Subject } from "./history/summary.ts";

export const ALL = "*";

/** The argument of `explain` or `unlock`: one client, a range of addresses, or everyone. */
export type Target =
  | { readonly kind: "client"; readonly label: string; readonly client: Client }
  | { readonly kind: "range"; readonly label: string; readonly range: Range }
  | { readonly kind: "all"; readonly label: string };

/** A node's id, and the names under which groups are listed. */
const NAME = /^([0-9a-f]{64}|local-pages|not-local|everyone)$/;
const ORIGIN = /^([a-z][a-z\d+.-]*:\/\/|null$)/i;
/** How a key that was too long to keep is listed. It must not be normalized again. */
const SHORTENED = /#[\w-]{43}$/;

export function parseTarget(given: string): Target {
  // A write bucket is listed as device@address, and belongs to the address.
  const text = given.trim().replace(/^[0-9a-f]{64}@/, "");
  if (text === ALL) return { kind: "all", label: ALL };
  const key = ORIGIN.test(text) ? PAGE_PREFIX + text : text;
  if (parseAddress(key) || key.startsWith(PAGE_PREFIX)) {
    const client = clientFromKey(key);
    const exact = client.name !== undefined && SHORTENED.test(key) ? { ...client, name: key } : client;
    return { kind: "client", label: exact.name ?? formatAddress(exact.address), client: exact };
  }
  if (NAME.test(text)) return { kind: "client", label: text, client: namedClient(text) };
  const range = parseRange(text);
  if (range) return { kind: "range", label: formatRange(range), range };
  throw new RpcError(
    invalidRequest(
      "the client must be an address, a CIDR range, an origin such as https://example.com, or a device's id",
    ),
  );
}

/** The lockouts of a scope that can limit a target, each with its key there. A range has some only if it is a /64. */
export function claimsOn(scope: Scope, target: Target): readonly Pick<RuleClaim, "lockout" | "key">[] {
  if (target.kind === "all") return [];
  if (target.kind === "range") {
    const groups = target.range.bits === 64 ? scope.lockouts.filter(({ rule }) => countsNetworks(rule)) : [];
    return groups.map((lockout) => ({ lockout, key: networkOf(target.range.base) }));
  }
  const { client, label } = target;
  if (client.name !== undefined && client.origin === undefined)
    return scope.lockouts.map((lockout) => ({ lockout, key: textKey(label) }));
  if (client.name !== undefined && scope.name === "webhook") return [];
  // An exempt address can still have locks: from before it was allowed, or as a proxy that named no client.
  return scope.claimsOf({ ...client, loopback: client.loopback && client.name !== undefined, mayBeProxy: true });
}

/** Picks a target's write buckets, whose keys are an address or `device@address`. */
export function bucketsOf(target: Target): Selection {
  if (target.kind === "all") return new Selection();
  if (target.kind === "range") return new Selection({ range: target.range });
  const { name, address } = target.client;
  return new Selection(name === undefined ? { range: { base: address, bits: 128 } } : { owner: target.label });
}

/** The addresses of a target, if it is not a page or a device. */
export function rangeOf(target: Target): Range | undefined {
  if (target.kind === "all") return { base: { w0: 0, w1: 0, w2: 0, w3: 0 }, bits: 0 };
  if (target.kind === "range") return target.range;
  return target.client.name === undefined ? { base: target.client.address, bits: 128 } : undefined;
}

/** Picks a target's part of the history, where a device's id is cut short. */
export function subjectOf(target: Target): Subject {
  const { label } = target;
  const range = rangeOf(target);
  const matchesRange = (range: Range, name: string) => {
    if (name.includes("/")) return overlapsNamed(range, name);
    // One address has only one spelling, and parsing a month of them would be much of the work.
    const address = target.kind === "client" ? undefined : parseAddress(name);
    return address !== undefined && contains(range, address);
  };
  const matchesName = (name: string) => name.length === DEVICE_DIGITS && label.startsWith(name);
  return { label, matches: (name) => name === label || (range ? matchesRange(range, name) : matchesName(name)) };
}
