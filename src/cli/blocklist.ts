// Reads a blocklist as its publisher writes it: an address or a range on each line among other things, or JSON.
import { isRecord, parseJson } from "../common/json.ts";
import { isIPv4, parseAddress } from "../identity/address.ts";
import { parseRange } from "../identity/range.ts";

const COMMENT = /#|^\s*(;|\/\/|!)|\s(;|\/\/)/;
const BETWEEN_WORDS = /[^\w.:/]+/;
/** Such as `192.0.2.0-192.0.2.255`, or the same with a tab. */
const FIRST_AND_LAST = /^\s*([\d.]+)(\s*-\s*|\t)(\d+\.[\d.]+)(?:\s|$)/;

/**
 * One text for each entry: its address or range, or the entry itself if it has none. If most have none, the file is no
 * blocklist, but perhaps the error page of a failed download, and this throws.
 */
export function readBlocklist(text: string, name: string): string[] {
  const whole = parseJson(text);
  const entries = whole === undefined ? text.split(/\r\n?|\n/).flatMap(entriesOnLine) : entriesInJson(whole);
  const usable = entries.filter(parseRange).length;
  if (usable > 0 && 2 * usable >= entries.length) return entries;
  const why = usable === 0 ? "holds no address" : "has no address on most of its lines";
  throw new Error(`${name} ${why}, so nothing was changed; it must be UTF-8 text or JSON`);
}

function entriesOnLine(line: string): string[] {
  const looksLikeJson = /^\s*[[{]/.test(line);
  const json = looksLikeJson ? parseJson(line) : undefined;
  if (json !== undefined) return entriesInJson(json);
  const content = (line.split(COMMENT, 1)[0] ?? "").trim();
  const words = content.replaceAll("\\/", "/").split(BETWEEN_WORDS);
  if (!words.some((word) => /\w/.test(word))) return [];
  // JSON that is broken or cut short. Its first address alone must not replace the whole list.
  if (looksLikeJson && words.filter(parseRange).length > 1) return [content];
  return [spanOn(content) ?? words.find(parseRange) ?? content];
}

/** The first address of each object, and of each element of a list. */
function entriesInJson(value: unknown): string[] {
  if (typeof value === "string") return parseRange(value) ? [value] : [];
  if (!isRecord(value)) return Array.isArray(value) ? value.flatMap(entriesInJson) : [];
  const fields = Object.values(value);
  const own = fields.find((field) => typeof field === "string" && parseRange(field));
  return own === undefined ? fields.flatMap(entriesInJson) : entriesInJson(own);
}

/** A span of IPv4 addresses as a CIDR range. One with a dash that is no such range is given back whole, to be skipped. */
function spanOn(line: string): string | undefined {
  const [, from = "", separator = "", to = ""] = FIRST_AND_LAST.exec(line) ?? [];
  const [first, last] = [from, to].map(parseAddress);
  if (!first || !last || !isIPv4(first)) return undefined;
  const hostBits = Math.log2(last.w3 - first.w3 + 1);
  if (Number.isInteger(hostBits) && (first.w3 >>> 0) % 2 ** hostBits === 0) return `${from}/${32 - hostBits}`;
  return separator.includes("-") ? line : undefined;
}
