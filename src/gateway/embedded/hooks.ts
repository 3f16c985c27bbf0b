import { hash, randomUUID } from "node:crypto";
import type { Writable } from "node:stream";
import { ExpiringMap } from "../../common/expiring-map.ts";
import { isNestedDeeperThan, isRecord } from "../../common/json.ts";
import { messageOf, printable } from "../../common/text.ts";
import type { HookSettings } from "../../config/settings.ts";
import { formatAddress } from "../../identity/address.ts";
import { RpcError } from "../../wire/errors.ts";
import { type HttpAnswer, json, NOT_FOUND } from "../../wire/http.ts";
import type { GatewayContext } from "../edge/context.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { type Body, type Exchange, readJson } from "../edge/request.ts";
import type { Receiver } from "./host.ts";

/** How much may wait for a consumer that has stopped reading, before senders are told to come back. */
const MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024;

/** `JSON.stringify` overflows the stack at some thousands of levels. */
const DEEPEST_STRINGIFIED = 256;

// OpenClaw's numbers for idempotency keys.
const LONGEST_KEY = 256;
const MAX_REMEMBERED = 1000;
const REMEMBERED_MS = 300_000;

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

/** Hands authenticated webhooks to their receivers, or to the output, and answers only once that is done. */
export class HookDelivery {
  readonly #context: GatewayContext;
  readonly #output: Writable;
  /** The answers to webhooks that had an idempotency key: those under way, and those that were delivered. */
  readonly #pending = new Map<string, Promise<HttpAnswer>>();
  readonly #delivered: ExpiringMap<HttpAnswer>;

  constructor(context: GatewayContext, output: Writable) {
    this.#context = context;
    this.#output = output;
    this.#delivered = new ExpiringMap(context.clock, MAX_REMEMBERED, REMEMBERED_MS);
  }

  async answer(exchange: Exchange, hooks: HookSettings, receivers: ReadonlyMap<string, Receiver>): Promise<HttpAnswer> {
    const name = exchange.path.slice(hooks.path.length + 1).replace(/\/$/, "");
    const receive = receivers.get(name);
    if (!receive && !STANDARD.has(name) && !hooks.mapped.includes(name)) return NOT_FOUND;
    const body = await readJson(exchange.req, INPUT_LIMITS.webhookBodyBytes, this.#context.clock);
    if ("status" in body) return body;

    const id = retryIdOf(exchange, name, body);
    if (id === undefined) return this.#deliver(exchange, name, body, receive);
    const earlier = this.#delivered.get(id) ?? this.#pending.get(id);
    if (earlier) return earlier;
    const delivery = this.#deliver(exchange, name, body, receive);
    this.#pending.set(id, delivery);
    const answer = await delivery.finally(() => this.#pending.delete(id));
    // One that failed may be tried again.
    if (answer.status === 200) this.#delivered.set(id, answer);
    return answer;
  }

  async #deliver(
    { req, client }: Exchange,
    name: string,
    body: Body,
    receive: Receiver | undefined,
  ): Promise<HttpAnswer> {
    const standard = STANDARD.get(name);
    const given = isRecord(body.value) ? body.value : {};
    const text = standard && given[standard.field];
    if (standard && (typeof text !== "string" || text.trim() === "")) return failure(400, `${standard.field} required`);

    const fields = standard?.fields(given);
    const address = formatAddress(client.address);
    try {
      const { authorization: _bearer, "x-openclaw-token": _token, ...headers } = req.headers;
      const result = receive
        ? await receive(body.value, { name, address, headers })
        : await writeLine(this.#output, { hook: name, time: new Date().toISOString(), address, ...fields }, body.text);
      return json(200, { ok: true, ...fields, ...(isRecord(result) ? result : undefined) });
    } catch (error) {
      if (error instanceof RpcError) return failure(400, error.message);
      this.#context.log("error", "webhook not delivered", { hook: name, error: messageOf(error) });
      return failure(receive ? 500 : 503, "webhook not delivered");
    }
  }
}

/** What a webhook shares with its retries, if it has an idempotency key. With another body it is a new webhook. */
function retryIdOf({ req: { headers } }: Exchange, name: string, { text, value }: Body): string | undefined {
  const {
    idempotencyKey,
    waitForCompletion: _wait,
    ...fields
  } = isRecord(value) ? value : ({ value } as Record<string, unknown>);
  const key = [headers["idempotency-key"], headers["x-openclaw-idempotency-key"], idempotencyKey]
    .map((given) => (typeof given === "string" ? given.trim() : ""))
    .find(({ length }) => length > 0 && length <= LONGEST_KEY);
  if (key === undefined) return undefined;
  const isTooDeep = isNestedDeeperThan(Buffer.from(text), DEEPEST_STRINGIFIED);
  const inOrder = Object.keys(fields)
    .sort()
    .map((field) => [field, fields[field]]);
  return hash("sha256", JSON.stringify([name, key, isTooDeep ? text : inOrder]));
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
