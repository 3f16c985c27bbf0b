// The SDK ends the whole connection at a line that is too long or too deep. This answers such a line, and reads on.
import { isNestedDeeperThan } from "../common/json.ts";

const MAX_LINE_BYTES = 32 * 1024 * 1024 - 1;
const MAX_DEPTH = 256;
const NEWLINE = 10;
const INVALID_REQUEST = -32600;
/** How much of each end of a refused line is searched for its id. */
const SEARCHED_BYTES = 512;
const ID = String.raw`"id"\s*:\s*(-?\d+|"[\w .:-]*")`;
const ID_BEFORE_PARAMS = new RegExp(String.raw`^\s*\{[^{[]*?${ID}`);
const ID_AFTER_PARAMS = new RegExp(String.raw`${ID}[^{}[\]]*\}\s*$`);

/** Passes on the lines that are within the limits. For each other one, `reply` gets the line to send back. */
export async function* screenLines(
  input: AsyncIterable<Buffer>,
  reply: (line: string) => void,
): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  let size = 0;
  const finishLine = (): Buffer[] => {
    const line = Buffer.concat(parts);
    const fault = faultIn(line, size);
    parts = [];
    size = 0;
    if (fault) reply(refusalOf(line, fault));
    return fault ? [] : [line];
  };
  for await (const chunk of input) {
    const lines: Buffer[] = [];
    for (let start = 0, end = 0; start < chunk.length; start = end) {
      end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
      parts.push(chunk.subarray(start, end));
      size += end - start;
      // Of a line that is too long, only the two ends are kept.
      if (size > MAX_LINE_BYTES) parts.splice(2, parts.length - 4);
      if (chunk[end - 1] === NEWLINE) lines.push(...finishLine());
    }
    if (lines.length > 0) yield Buffer.concat(lines);
  }
  if (size > 0) yield* finishLine();
}

function faultIn(line: Buffer, size: number): string | undefined {
  if (size > MAX_LINE_BYTES) return "the message is larger than 32 MiB";
  return isNestedDeeperThan(line, MAX_DEPTH) ? `the message is nested more than ${MAX_DEPTH} levels deep` : undefined;
}

function refusalOf(line: Buffer, message: string): string {
  const [, id = "null"] =
    ID_BEFORE_PARAMS.exec(line.subarray(0, SEARCHED_BYTES).toString()) ??
    ID_AFTER_PARAMS.exec(line.subarray(-SEARCHED_BYTES).toString()) ??
    [];
  return `{"jsonrpc":"2.0","id":${id},"error":${JSON.stringify({ code: INVALID_REQUEST, message })}}\n`;
}
