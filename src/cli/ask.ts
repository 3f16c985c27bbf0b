import { createInterface } from "node:readline/promises";

/** The answer to a question, or `undefined` if there is no terminal to ask at. */
export async function ask(question: string): Promise<string | undefined> {
  if (!process.stdin.isTTY) return undefined;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return (await terminal.question(`${question} `).finally(() => terminal.close())).trim();
}
