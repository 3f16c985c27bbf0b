import { randomUUID } from "node:crypto";
import type { Writable } from "node:stream";
import { isRecord } from "../../common/json.ts";
import { messageOf, printable } from "../../common/text.ts";
import type { HookSettings } from "../../config/settings.ts";
import { formatAddress } from "../../identity/address.ts";
import { RpcError } from "../../wire/errors.ts";
import { type HttpAnswer, json, NOT_FOUND } from "../../wire/http.ts";
import type { GatewayContext } from "../edge/context.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { type Exchange, readJson } from "../edge/request.ts";
import type { Receiver } from "./host.ts";

/** How much may wait for a consumer that has stopped reading, before senders are told to come back. */
const MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024;

/** OpenClaw's two standard hooks: the text that each needs, and what its answer holds. */
const STANDARD = new Map<string, { field: string; fields(body: Record<string, unknown>): object }>([
  [
    "wake",
    {
      field: "text",
      fields: ({ mode }) => ({ mode: mode === "next-heartbeat" ? mode : "now", eventOutcome: "queued" }),
    },
  ],
  ["agent", { field: "message", fields: () => ({ runId: randomUUID() }) }],
]);

/** Hands an authenticated webhook to its receiver, or to the output, and answers only once that is done. */
export async function deliverHook(
  context: GatewayContext,
  { req, path, client }: Exchange,
  hooks: HookSettings,
  receivers: ReadonlyMap<string, Receiver>,
  output: Writable,
): Promise<HttpAnswer> {
  const name = path.slice(hooks.path.length + 1).replace(/\/$/, "");
  const receive = receivers.get(name);
  const standard = STANDARD.get(name);
  if (!receive && !standard && !hooks.mapped.includes(name)) return NOT_FOUND;

  const read = await readJson(req, INPUT_LIMITS.webhookBodyBytes, context.clock);
  if ("status" in read) return read;
  const body = read.value;
  const given = isRecord(body) ? body : {};
  const text = standard && given[standard.field];
  if (standard && (typeof text !== "string" || text.trim() === "")) return failure(400, `${standard.field} required`);

  const fields = standard?.fields(given);
  const address = formatAddress(client.address);
  try {
    const { authorization: _bearer, "x-openclaw-token": _token, ...headers } = req.headers;
    const result = receive
      ? await receive(body, { name, address, headers })
      : await writeLine(output, { hook: name, time: new Date().toISOString(), address, ...fields }, read.text);
    return json(200, { ok: true, ...fields, ...(isRecord(result) ? result : undefined) });
  } catch (error) {
    if (error instanceof RpcError) return failure(400, error.message);
    context.log("error", "webhook not delivered", { hook: name, error: messageOf(error) });
    return failure(receive ? 500 : 503, "webhook not delivered");
  }
}

function failure(status: number, error: string): HttpAnswer {
  return json(status, { ok: false, error });
}

/** The body goes out as it was written, since parsing would round a 64-bit id. JSON has raw line breaks only between values. */
function writeLine(output: Writable, record: object, body: string): Promise<void> {
  const line = `${printable(`${JSON.stringify(record).slice(0, -1)},"body":${body.trim().replace(/[\r\n\t]/g, " ") || "{}"}}`)}\n`;
  if (output.writableLength > MAX_UNWRITTEN_BYTES) throw new Error("nothing is reading the output");
  return new Promise((resolve, reject) => output.write(line, (error) => (error ? reject(error) : resolve())));
}
