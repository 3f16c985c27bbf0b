import { andThen, type Eventually } from "../../common/eventually.ts";
import { asPage } from "../../identity/client.ts";
import { originProblem } from "../../identity/origin.ts";
import { mayBeCrossOrigin } from "../../identity/pages.ts";
import { type HttpAnswer, loginFailure, ORIGIN_NOT_ALLOWED } from "../../wire/http.ts";
import type { GatewayContext } from "./context.ts";
import type { Incoming } from "./request.ts";

/**
 * OpenClaw admits its browser extension by a pairing that we cannot see, so it is left to OpenClaw. No web page can
 * send such an origin.
 */
export function isBrowserExtension(origin: string | undefined): boolean {
  return origin?.startsWith("chrome-extension://") ?? false;
}

/** Whether a page that is not allowed here may have made its visitor's browser send this HTTP request. */
export function isFromRefusedPage({ settings }: GatewayContext, { req, client }: Incoming): boolean {
  const { origin, host } = req.headers;
  if (!mayBeCrossOrigin(req) || isBrowserExtension(origin)) return false;
  return originProblem(origin, host, client.loopback, settings.origins) !== undefined;
}

/**
 * Answers a refused page without comparing its credential. It counts under `refused-origin`, so its visitor is not
 * locked.
 */
export function refusePage({ guard }: GatewayContext, { client }: Incoming, route: string): Eventually<HttpAnswer> {
  // An <img> sends no `Origin`, and must not pass for an exempt local program.
  const page = client.name === undefined ? asPage(client, client.origin ?? "null") : client;
  return andThen(guard.countRequest({ scope: "refused-origin", client: page, route }), (refusal) =>
    refusal ? loginFailure(refusal) : ORIGIN_NOT_ALLOWED,
  );
}
