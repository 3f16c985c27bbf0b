/** Controls, line and paragraph separators, and the invisible marks that reorder or hide text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\u2028\u2029]/gu;

/** Text that cannot move a terminal's cursor or start a line. Inside a JSON string the escapes read back the same. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (found) =>
    found
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

export function jsonLine(value: unknown): string {
  return `${printable(JSON.stringify(value))}\n`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
