// What a request's headers tell of the web page that made a browser send it.
import type { IncomingHttpHeaders } from "node:http";
import { namesHost } from "./origin.ts";

const FORM_CONTENT = /^\s*(application\/x-www-form-urlencoded|multipart\/form-data|text\/plain)\s*(;|$)/i;

interface Request {
  readonly method?: string | undefined;
  readonly headers: IncomingHttpHeaders;
}

/** The question that a browser asks before a cross-origin request. It never carries a credential. */
export function isPreflight({ method, headers }: Request): boolean {
  return method === "OPTIONS" && headers["access-control-request-method"] !== undefined;
}

/** Whether any page could have sent this, without the server agreeing to it in a preflight. */
export function needsNoPreflight({ method = "GET", headers }: Request): boolean {
  if (headers.authorization !== undefined || !["GET", "HEAD", "POST"].includes(method)) return false;
  return FORM_CONTENT.test(headers["content-type"] ?? "text/plain");
}

/** Whether the browser says that a page from another origin is behind the request. */
export function isCrossOrigin({ headers }: Request): boolean {
  const site = headers["sec-fetch-site"];
  if (site !== undefined) return site === "cross-site" || site === "same-site";
  // Chromium sends no `Sec-Fetch-Site` when it opens a WebSocket.
  return headers.upgrade !== undefined && headers.origin !== undefined && !namesHost(headers.origin, headers.host);
}

/** As `isCrossOrigin`, and also where a browser does not say: over plain HTTP it sends no `Sec-Fetch-Site`. */
export function mayBeCrossOrigin(request: Request): boolean {
  const { origin, referer, host, "sec-fetch-site": site, "user-agent": agent } = request.headers;
  if (site !== undefined) return isCrossOrigin(request);
  const isBrowser = origin !== undefined || agent?.startsWith("Mozilla/") === true;
  return isBrowser && needsNoPreflight(request) && !namesHost(origin ?? referer ?? "", host);
}
