// Reads a blocklist as its publisher writes it: an address or a range on each line among other things, or JSON.
import { isRecord, parseJson } from "../common/json.ts";
import { parseAddress } from "../identity/address.ts";
import { parseRange } from "../identity/range.ts";

const COMMENT = /#|^\s*(;|\/\/|!)|\s(;|\/\/)/;
const BETWEEN_WORDS = /[^\w.:/]+/;
const STARTS_JSON = /^\s*(\{|\[\s*($|["{]))/;
const STARTS_ADDRESS = /^\W*[\da-f]*[.:][\d:]/i;
/** A span such as `192.0.2.0-192.0.2.255`, or an address and its mask. */
const TWO_IPV4 = /\b((?:\d{1,3}\.){3}\d{1,3})(\W{1,5})((?:\d{1,3}\.){3}\d{1,3})\b(?!\/)/;

/**
 * One text for each entry: its address or range, or the entry itself if it has none. If most have none, the file is no
 * blocklist, but perhaps the error page of a failed download, and this throws.
 */
export function readBlocklist(text: string, name: string): string[] {
  const whole = parseJson(text);
  const lines = text.split(/\r\n?|\n/).filter((line) => contentOf(line) !== "");
  const refusal = (why: string) => new Error(`${name} ${why}, so nothing was changed`);
  if (whole === undefined && STARTS_JSON.test(lines[0] ?? "") && parseJson(lines[0] ?? "") === undefined)
    throw refusal("is JSON that is broken or cut short");
  const entries =
    whole === undefined ? lines.flatMap((line) => entriesOnLine(line, lines.length === 1)) : entriesInLists(whole);
  const usable = entries.filter(parseRange).length;
  // An error message may name the address that it was sent to. A list of one starts its line with it.
  const isMessage = whole === undefined && usable === 1 && !lines.some((line) => STARTS_ADDRESS.test(line));
  if (usable === 0 || isMessage) throw refusal("holds no addresses in UTF-8 text or in a JSON list");
  if (2 * usable < entries.length) throw refusal("has no address on most of its lines");
  return entries;
}

function contentOf(line: string): string {
  return (line.split(COMMENT, 1)[0] ?? "").trim();
}

/** A line has one entry, and any other address on it is a remark. A list that is all on one line is the exception. */
function entriesOnLine(line: string, isWholeList: boolean): string[] {
  if (STARTS_JSON.test(line)) {
    const json = parseJson(line);
    return json === undefined ? [line] : entriesIn(json);
  }
  const content = contentOf(line);
  const words = content.split(BETWEEN_WORDS).filter((word) => /\w/.test(word));
  const found = words.filter(parseRange);
  const range = found.length <= 2 ? rangeOfTwo(content) : undefined;
  if (range !== undefined) return [range];
  // A span that is no CIDR range is given back whole, to be skipped.
  const isSpan = TWO_IPV4.exec(content)?.[2]?.trim() === "-" || content.includes(`${found[0]}-${found[1]}`);
  if (isSpan || found.length === 0) return words.length > 0 ? [content] : [];
  return isWholeList && found.length === words.length ? found : found.slice(0, 1);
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
