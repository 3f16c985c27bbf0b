import { randomUUID } from "node:crypto";
import { isRecord } from "../../common/json.ts";
import { formatAddress } from "../../identity/address.ts";
import { isLocalProgram } from "../../identity/client.ts";
import { invalidRequest } from "../../wire/errors.ts";
import { type HttpAnswer, json, rpcFailure } from "../../wire/http.ts";
import type { GatewayContext } from "../edge/context.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { type Exchange, readJson } from "../edge/request.ts";
import { ADMIN, type Caller } from "./access.ts";
import type { Dispatcher } from "./methods.ts";

export const RPC_PATH = "/api/v1/admin/rpc";

/** One authenticated call over HTTP. A remote caller or a page has no scopes unless the config gives them. */
export async function callOverHttp(
  context: GatewayContext,
  dispatcher: Dispatcher,
  { req, client }: Exchange,
): Promise<HttpAnswer> {
  const read = await readJson(req, INPUT_LIMITS.rpcBodyBytes, context.clock);
  if ("status" in read) return read;
  const { id: givenId, method, params } = isRecord(read.value) ? read.value : ({} as Record<string, unknown>);
  const id = typeof givenId === "string" || typeof givenId === "number" ? String(givenId) : randomUUID();
  if (typeof method !== "string" || method === "")
    return rpcFailure(id, invalidRequest("method must be a non-empty string"));

  const caller: Caller = {
    address: formatAddress(client.address),
    role: "operator",
    scopes: isLocalProgram(client) || context.settings.remoteHttpRpc ? [ADMIN] : [],
    deviceId: undefined,
    capabilities: undefined,
  };
  const reply = await dispatcher.call(method, params, caller, client);
  return dispatcher.encode(method, reply, (sent) =>
    sent.ok ? json(200, { id, ...sent }) : rpcFailure(id, sent.error),
  );
}
