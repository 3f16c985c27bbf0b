import { parseJson } from "../common/json.ts";
import { messageOf } from "../common/text.ts";
import { retry } from "../library/retry/retry.ts";
import { wholeSeconds } from "../wire/errors.ts";
import { retryAfterMs } from "../wire/retry-after.ts";
import { endpointFor, type RemoteOptions } from "./endpoint.ts";

/** A command waits out a restart or a busy moment, but reports a long lock. */
export const COMMAND_PATIENCE_MS = 5000;
const TIMEOUT_MS = 60_000;

/** The gateway will do it only if it is asked again, with `confirm`. */
export class NeedsConfirmation extends Error {}

/** The address of the operator's page. */
export function operatorUrl(options: RemoteOptions): URL {
  const { url } = endpointFor(options, "operator");
  return new URL(`${url.pathname.replace(/\/$/, "")}/gatewarden/`, url);
}

/** Calls one of the operator's routes. */
export async function callOperatorApi<Result>(options: RemoteOptions, action: string, params: object): Promise<Result> {
  const { url, token } = endpointFor(options, "operator");
  const target = new URL(`api/${action}`, operatorUrl(options));
  const headers =
    token === undefined ? undefined : { Authorization: `Bearer ${Buffer.from(token).toString("latin1")}` };
  const call = () =>
    fetch(target, {
      method: "POST",
      headers,
      body: JSON.stringify(params),
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  const response = await retry(call, { deadlineMs: COMMAND_PATIENCE_MS }).catch((error) => {
    // Only the cause is quoted: the error itself can repeat the header that it was given.
    throw new Error(`cannot reach the gateway at ${url.host}${error.cause ? `: ${messageOf(error.cause)}` : ""}`);
  });
  const body = parseJson(await response.text());
  if (response.ok && body !== undefined) return body as Result;
  if (response.status === 401)
    throw new Error("the gateway refused the token; give its operator-token with --token or --token-file");
  const waitMs = retryAfterMs(response);
  const message =
    Object(Object(body).error).message ?? `${url.host} answered HTTP ${response.status}; is it gatewarden?`;
  if (response.status === 409) throw new NeedsConfirmation(message);
  throw new Error(waitMs === undefined ? message : `${message} (retry after ${wholeSeconds(waitMs)}s)`);
}
