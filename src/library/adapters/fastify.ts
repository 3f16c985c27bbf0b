import type { FastifyReply, FastifyRequest, RawServerBase, RouteGenericInterface } from "fastify";
import { DepartureOnClose } from "../../limits/departure.ts";
import { type Decision, hintsOf, runMiddleware, runOnRefusal } from "../middleware.ts";
import { WardenCore } from "../warden.ts";
import type { CommonOptions, Refusal, Warden } from "../warden-types.ts";

export type { Check, LimitOptions, Refusal, WardenEvent } from "../warden-types.ts";

type Done = (error?: Error) => void;

export interface WardenOptions extends CommonOptions<FastifyRequest> {
  /** Answers a refusal, whose status and headers are already set. `done` leads to the error handler, never to the route. */
  readonly onRefusal?: (
    refusal: Refusal,
    request: FastifyRequest,
    reply: FastifyReply,
    done: (error?: object) => void,
  ) => unknown;
}

/** Generic, so that it fits an HTTP/2 server too. */
type Hook = <Server extends RawServerBase>(
  request: FastifyRequest<RouteGenericInterface, Server>,
  reply: FastifyReply<RouteGenericInterface, Server>,
  done: Done,
) => void;

/**
 * Makes Fastify hooks: for `onRequest`, or for `preHandler` if the check needs the body. To follow Fastify's `trustProxy`,
 * pass `clientAddress: (request) => request.ip`.
 *
 * @example
 * const warden = createWarden();
 * app.post("/login", { onRequest: warden.login({ token: process.env.API_TOKEN }) }, () => "in");
 */
export function createWarden(options: WardenOptions = {}): Warden<FastifyRequest, Hook> {
  const core = new WardenCore<FastifyRequest>(options);
  const { onRefusal } = options;

  function carryOut(decision: Decision, request: FastifyRequest, reply: FastifyReply, done: Done): unknown {
    const { refusal, quota } = decision;
    if (quota) {
      append(reply, "ratelimit-policy", quota.policy);
      append(reply, "ratelimit", quota.state);
    }
    if (!refusal) return done();
    const { answer } = decision;
    reply.code(answer.status);
    if (!onRefusal) return reply.headers(answer.frameworkHeaders).send(answer.body);
    reply.headers(Object.fromEntries(hintsOf(answer)));
    return runOnRefusal(() => onRefusal(refusal, request, reply, (error) => done((error || refusal) as Error)), done);
  }

  return core.adapt<Hook>((middleware) => (givenRequest, givenReply, done) => {
    const request = givenRequest as unknown as FastifyRequest;
    const reply = givenReply as unknown as FastifyReply;
    const onDecision = (decision: Decision) => carryOut(decision, request, reply, done);
    runMiddleware(middleware, request, request.raw, new DepartureOnClose(reply.raw), onDecision, done);
  });
}

function append(reply: FastifyReply, name: string, value: string): void {
  const earlier = reply.getHeader(name);
  reply.header(name, earlier === undefined ? value : `${earlier}, ${value}`);
}
