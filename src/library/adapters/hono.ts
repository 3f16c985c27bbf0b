import type { Context, MiddlewareHandler, Next } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Eventually } from "../../common/eventually.ts";
import { DepartureOnClose, departureOnAbort } from "../../limits/departure.ts";
import { type CoreMiddleware, hintsOf, type RefusedRequest, type RequestDecision } from "../middleware.ts";
import { headOf } from "../request.ts";
import { WardenCore } from "../warden.ts";
import type { CommonOptions, Refusal, Warden } from "../warden-types.ts";
import { withHints, withQuota } from "./response.ts";
import { addQuota } from "./server-response.ts";

export type { Check, LimitOptions, Refusal, WardenEvent } from "../warden-types.ts";

export interface WardenOptions extends CommonOptions<Context> {
  /** Makes the response to a refusal, whose status is already set, or throws to `app.onError`. */
  readonly onRefusal?: (refusal: Refusal, c: Context) => Response | undefined | Promise<Response | undefined>;
}

/**
 * Makes Hono middleware. It finds the client's address on Node's server and on Bun; elsewhere, give `clientAddress`.
 *
 * @example
 * const warden = createWarden();
 * app.post("/login", warden.login({ token: process.env.API_TOKEN }), (c) => c.text("in"));
 */
export function createWarden(options: WardenOptions = {}): Warden<Context, MiddlewareHandler> {
  const core = new WardenCore<Context>(options);
  const { onRefusal } = options;

  async function refuseAsTheAppDoes(c: Context, { refusal, answer }: RefusedRequest): Promise<Response> {
    c.status(answer.status as ContentfulStatusCode);
    for (const [name, value] of hintsOf(answer)) c.header(name, value);
    const own = await onRefusal?.(refusal, c);
    return own ? withHints(own, answer) : refuse(c, { refusal, answer });
  }

  function carryOut(decision: RequestDecision, c: Context, next: Next) {
    if (!decision.refusal) return next();
    return onRefusal ? refuseAsTheAppDoes(c, decision) : refuse(c, decision);
  }

  return core.adapt<MiddlewareHandler>((middleware) => async (c, next) => {
    const pending = decide(middleware, c);
    const decision = pending instanceof Promise ? await pending : pending;
    const { quota } = decision;
    if (!quota) return carryOut(decision, c, next);
    // Node's own response takes headers for a tenth of what a `Response` does.
    if (c.env?.outgoing) {
      addQuota(c.env.outgoing, quota);
      return carryOut(decision, c, next);
    }
    if (decision.refusal) return withQuota(await refuseAsTheAppDoes(c, decision), quota);
    // Added afterwards, because a handler that makes its own `Response` would lose them.
    await next();
    c.header("RateLimit-Policy", quota.policy, { append: true });
    c.header("RateLimit", quota.state, { append: true });
    return undefined;
  });
}

function decide(middleware: CoreMiddleware<Context>, c: Context): Eventually<RequestDecision> {
  const { incoming, outgoing, server = c.env } = c.env ?? {};
  if (incoming) return middleware(c, incoming, new DepartureOnClose(outgoing ?? incoming.socket));
  const request = c.req.raw;
  return middleware(c, headOf(request, server?.requestIP?.(request)?.address), departureOnAbort(request.signal));
}

function refuse(c: Context, { answer }: RefusedRequest): Response {
  return c.body(answer.body, answer.status as ContentfulStatusCode, answer.frameworkHeaders);
}
