// The format of our `.jsonl` files: a line with the format version, and then one JSON object a line. Each write starts
// with a line break, so a line that a kill or a full disk has cut short spoils no other.
import { isRecord, parseJson } from "../common/json.ts";
import { rejectNewerFormat } from "./files.ts";

export const JOURNAL_VERSION = 2;

export function parseJournal(text: string, path: string) {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  const records = lines.map(parseJson).filter(isRecord);
  const unreadable = lines.length - records.length;
  const header = records[0]?.version === undefined ? undefined : records.shift();
  rejectNewerFormat(header?.version, JOURNAL_VERSION, path);
  return { header, records, unreadable };
}

export function journalLines(records: readonly object[]): string {
  return records.map((record) => `\n${JSON.stringify(record)}`).join("");
}
