import { formatAddress, networkOf } from "../identity/address.ts";
import { type Client, hasAddress } from "../identity/client.ts";
import { tokenDigest } from "./secret.ts";

/** The account that an attempt is at. Only digests are kept, because people type passwords into that field. */
export interface Account {
  /** For events. */
  readonly text: string;
  /** The same for every spelling that an app may take for this account. It is what gets locked. */
  readonly folded: string;
  /**
   * What a success is credited to: the exact text, at one check. So owning "Eve" gives nothing at "eve", and a password
   * nothing at a one-time code.
   */
  readonly credit: string;
}

const LONGEST_IN_EVENTS = 256;
const DIGEST_LENGTH = 22;
/** Spaces, invisible characters, and the accents that a database's collation may ignore. */
const FOLDED_AWAY = /[\s\p{Cc}\p{Default_Ignorable_Code_Point}]|[\u0300-\u036f]/gu;
/** Normalizing sorts each run of combining marks, at the square of its length. No real name has a run this long. */
const RUN_OF_MARKS = /[\p{M}\uff9e\uff9f]{30}/gu;

export function accountNamed(text: string, check = ""): Account {
  const inShortRuns = text.replace(RUN_OF_MARKS, "$& ");
  // Lower case first, so that "ẞ", "ß" and "ss" meet.
  const folded = inShortRuns.normalize("NFKD").toLowerCase().toUpperCase().replace(FOLDED_AWAY, "");
  return {
    text: text.slice(0, LONGEST_IN_EVENTS),
    folded: shortDigest(folded),
    credit: shortDigest(`${check}:${text}`),
  };
}

/** Who a client is to an account. An IPv6 host owns its /64, and changes its address there every day. */
export function guesserOf(client: Client): string {
  return hasAddress(client) ? formatAddress(networkOf(client.address)) : shortDigest(client.name ?? "");
}

export function shortDigest(text: string): string {
  return tokenDigest(text).slice(0, DIGEST_LENGTH);
}
