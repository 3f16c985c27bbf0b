// Reads a blocklist as its publisher writes it: an address or a range on each line among other things, or JSON.
import { isRecord, parseJson } from "../common/json.ts";
import { parseAddress } from "../identity/address.ts";
import { parseRange } from "../identity/range.ts";

const COMMENT = /#|^\s*(;|\/\/|!)|\s(;|\/\/)/;
const BETWEEN_WORDS = /[^\w.:/]+/;
/** A span such as `192.0.2.0-192.0.2.255`, or an address and its mask. */
const TWO_IPV4 = /\b((?:\d{1,3}\.){3}\d{1,3})(\W{1,5})((?:\d{1,3}\.){3}\d{1,3})\b(?!\/)/;

/**
 * One text for each entry: its address or range, or the entry itself if it has none. If most have none, the file is no
 * blocklist, but perhaps the error page of a failed download, and this throws.
 */
export function readBlocklist(text: string, name: string): string[] {
  const whole = parseJson(text);
  const lines = text.split(/\r\n?|\n/);
  const entries = whole === undefined ? lines.flatMap(entriesOnLine) : entriesInLists(whole);
  const [first, ...others] = entries.filter(parseRange);
  // An error message may name the address that it was sent to. A list of one starts its line with it.
  const isMessage =
    whole === undefined && others.length === 0 && !lines.some((line) => /^\W*[\da-f]*[.:][\d:]/i.test(line));
  if (first !== undefined && !isMessage && 2 * (1 + others.length) >= entries.length) return entries;
  const why = first === undefined || isMessage ? "holds no addresses" : "has no address on most of its lines";
  throw new Error(`${name} ${why}, so nothing was changed; it must be a list in UTF-8 text or in valid JSON`);
}

function entriesOnLine(line: string): string[] {
  const looksLikeJson = /^\s*[[{]/.test(line);
  const json = looksLikeJson ? parseJson(line) : undefined;
  if (json !== undefined) return entriesIn(json);
  const content = (line.split(COMMENT, 1)[0] ?? "").trim();
  const words = content
    .replaceAll("\\/", "/")
    .split(BETWEEN_WORDS)
    .filter((word) => /\w/.test(word));
  const found = words.filter(parseRange);
  if (words.length === 0) return [];
  // JSON that is broken or cut short. Its first address alone must not replace the whole list.
  if (looksLikeJson && found.length > 1) return [content];
  const range = found.length <= 2 ? rangeOfTwo(content) : undefined;
  if (range !== undefined) return [range];
  // A span that is no CIDR range is given back whole, to be skipped.
  const isSpan = TWO_IPV4.exec(content)?.[2]?.includes("-") || content.includes(`${found[0]}-${found[1]}`);
  if (isSpan || found.length === 0) return [content];
  return found.length === words.length ? found : found.slice(0, 1);
}

/** The entries of each list in a JSON value. An address outside them, such as the publisher's or ours, is none. */
function entriesInLists(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(entriesIn);
  return isRecord(value) ? Object.values(value).flatMap(entriesInLists) : [];
}

/** One element of a list: an address, or an object whose first address is meant. */
function entriesIn(element: unknown): string[] {
  const fields = isRecord(element) ? Object.values(element) : [element];
  const own = fields.find((field) => typeof field === "string" && parseRange(field));
  return typeof own === "string" ? [own] : entriesInLists(element);
}

/** The CIDR range that two IPv4 addresses make, as its first and last or as an address and its mask. */
function rangeOfTwo(line: string): string | undefined {
  const [, from = "", , to = ""] = TWO_IPV4.exec(line) ?? [];
  const [first, second] = [from, to].map(parseAddress);
  if (!first || !second) return undefined;
  const hostBits = Math.log2(to.startsWith("255.") ? -second.w3 : second.w3 - first.w3 + 1);
  return Number.isInteger(hostBits) && (first.w3 >>> 0) % 2 ** hostBits === 0 ? `${from}/${32 - hostBits}` : undefined;
}
