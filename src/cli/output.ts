import { printable } from "../common/text.ts";

export interface OutputFlags {
  readonly json?: boolean;
}

/** Prints a result as JSON or for a reader. Either way, a client's text cannot control the terminal. */
export function print<Result>(
  flags: OutputFlags,
  result: Result,
  describe: (result: Result) => readonly string[],
): void {
  const lines = flags.json ? JSON.stringify(result, null, 2).split("\n") : describe(result);
  process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

/** A titled table, or one line if it has no rows. */
export function section(title: string, headings: readonly string[], rows: readonly (readonly string[])[]): string[] {
  if (rows.length === 0) return [`${title}: none`];
  const cells = [headings, ...rows].map((row) => row.map(printable));
  const widths = headings.map((_, column) =>
    cells.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0),
  );
  return [
    `${title}:`,
    ...cells.map((row) => `  ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ")}`.trimEnd()),
  ];
}
