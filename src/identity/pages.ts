// What a request's headers tell of the web page that made a browser send it.
import type { IncomingHttpHeaders } from "node:http";
import { namesHost } from "./origin.ts";

/** What a form, `<a ping>` or a policy's report is sent as. */
const UNASKED_CONTENT =
  /^\s*(application\/(x-www-form-urlencoded|csp-report|reports\+json)|multipart\/form-data|text\/(plain|ping))\s*(;|$)/i;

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
  return UNASKED_CONTENT.test(headers["content-type"] ?? "text/plain");
}

/** Whether a page from another origin is behind the request, or may be for all that the browser says. */
export function mayBeCrossOrigin(request: Request): boolean {
  const { headers } = request;
  const site = headers["sec-fetch-site"];
  // `none` is the address bar, but also a prefetch that any page can ask for.
  if (site !== undefined) return site === "none" ? headers["sec-purpose"] !== undefined : site !== "same-origin";
  // Browsers leave that header out over plain HTTP, and Chromium does when it opens a WebSocket.
  const { origin } = headers;
  if (origin === undefined && !headers["user-agent"]?.startsWith("Mozilla/")) return false;
  return needsNoPreflight(request) && !namesHost(origin ?? headers.referer ?? "", headers.host);
}
