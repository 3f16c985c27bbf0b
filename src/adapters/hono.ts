import type { Context, MiddlewareHandler } from "hono";
import { Gates, type Warden, type WardenOptions } from "../library/gates.ts";

export type { Check, WardenOptions } from "../library/gates.ts";

/** Makes middleware for Hono on `@hono/node-server`, which is where the client's socket comes from. */
export function createWarden(options: WardenOptions = {}): Warden<Context, MiddlewareHandler> {
  return new Gates(options).warden<Context, MiddlewareHandler>((gate) => async (c, next) => {
    const { incoming, outgoing } = c.env ?? {};
    if (!incoming) throw new Error("gatewarden/hono needs the request's socket; serve the app with @hono/node-server");
    const answer = gate(c, incoming, outgoing ?? incoming.socket);
    const refusal = answer instanceof Promise ? await answer : answer;
    if (!refusal) return next();
    // Not `c.body`, which would build a `Headers` object that costs more than all the rest.
    return new Response(refusal.body, { status: refusal.status, headers: { ...refusal.headers } });
  });
}
