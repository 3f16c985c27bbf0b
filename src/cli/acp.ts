import { Readable, Writable } from "node:stream";
import { ndJsonStream } from "@agentclientprotocol/sdk";
import { screenLines } from "../acp/lines.ts";
import { translate } from "../acp/translator.ts";
import { printable } from "../common/text.ts";
import { endpointFor, type RemoteOptions } from "../gateway-client/endpoint.ts";

export async function acp(flags: RemoteOptions): Promise<void> {
  // Bad flags end the command now, and not the first prompt.
  endpointFor({ ...flags, stateDir: undefined }, "protocol");
  const lines = Readable.from(screenLines(process.stdin, (line) => process.stdout.write(line)));
  const stream = ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(lines) as ReadableStream<Uint8Array>);
  await translate(stream, { ...flags, warn: (message) => process.stderr.write(`gatewarden: ${printable(message)}\n`) });
  if (!process.stdin.readableEnded) throw new Error("the connection to the editor failed before its input ended");
}
