import type { Context, MiddlewareHandler } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { Gates, type Warden, type WardenOptions } from "../warden.ts";

export type { Check, WardenOptions } from "../warden.ts";

/** Makes middleware for Hono on `@hono/node-server`, which is where the client's socket comes from. */
export function createWarden(options: WardenOptions = {}): Warden<Context, MiddlewareHandler> {
  return new Gates(options).warden<Context, MiddlewareHandler>((gate) => async (c, next) => {
    const { incoming, outgoing } = c.env ?? {};
    if (!incoming) throw new Error("gatewarden/hono needs the request's socket; serve the app with @hono/node-server");
    const answer = gate(c, incoming, outgoing ?? incoming.socket);
    const refusal = answer instanceof Promise ? await answer : answer;
    return refusal ? c.body(refusal.body, refusal.status as ContentfulStatusCode, refusal.ownHeaders) : next();
  });
}
