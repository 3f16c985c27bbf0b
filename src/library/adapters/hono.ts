import type { Context, MiddlewareHandler } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { WardenCore } from "../warden.ts";
import type { Warden, WardenOptions } from "../warden-types.ts";

export type { Check, WardenOptions } from "../warden-types.ts";

/**
 * Makes Hono middleware. It needs `@hono/node-server`, which is where the client's socket comes from.
 *
 * @example
 * const warden = createWarden();
 * app.post("/login", warden.login({ token: process.env.API_TOKEN }), (c) => c.text("in"));
 */
export function createWarden(options: WardenOptions = {}): Warden<Context, MiddlewareHandler> {
  return new WardenCore(options).adapt<Context, MiddlewareHandler>((middleware) => async (c, next) => {
    const { incoming, outgoing } = c.env ?? {};
    if (!incoming) throw new Error("gatewarden/hono needs the request's socket; serve the app with @hono/node-server");
    const answer = middleware(c, incoming, outgoing ?? incoming.socket);
    const refusal = answer instanceof Promise ? await answer : answer;
    return refusal ? c.body(refusal.body, refusal.status as ContentfulStatusCode, refusal.ownHeaders) : next();
  });
}
