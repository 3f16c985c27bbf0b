import { type OutputFlags, print } from "../output.ts";
import { optionsFrom, type ServeFlags } from "../serve.ts";
import { examine } from "./examine.ts";

export async function doctor(flags: ServeFlags & OutputFlags): Promise<void> {
  const report = await examine(optionsFrom(flags));
  print(flags, report, ({ path, findings }) => [
    `Checked ${path}`,
    ...findings.flatMap(({ level, what, fix }) => [
      `${level.toUpperCase().padEnd(5)} ${what}`,
      ...(fix ? [`      fix: ${fix}`] : []),
    ]),
  ]);
  if (report.findings.some(({ level }) => level === "fail")) process.exitCode = 1;
}
