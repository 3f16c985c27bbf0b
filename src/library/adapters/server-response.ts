// Writes a decision to Node's own response, for the adapters that have one.
import type { ServerResponse } from "node:http";
import { hintsOf, type Quota, type RefusedRequest } from "../middleware.ts";

export function addQuota(res: ServerResponse, { policy, state }: Quota): void {
  if (res.headersSent) return;
  res.appendHeader("RateLimit-Policy", policy);
  res.appendHeader("RateLimit", state);
}

/** Sets the status and the headers, so that the app's `onRefusal` need only write a body. */
export function prepareRefusal(res: ServerResponse, { answer }: RefusedRequest): void {
  res.statusCode = answer.status;
  for (const [name, value] of hintsOf(answer)) res.setHeader(name, value);
}
