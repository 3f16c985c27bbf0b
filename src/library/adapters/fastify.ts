import type { FastifyReply, FastifyRequest, RawServerBase, RouteGenericInterface } from "fastify";
import type { HttpAnswer } from "../../wire/http.ts";
import { runMiddleware } from "../middleware.ts";
import { WardenCore } from "../warden.ts";
import type { Warden, WardenOptions } from "../warden-types.ts";

export type { Check, WardenOptions } from "../warden-types.ts";

/** Generic, so that it fits an HTTP/2 server too. */
type Hook = <Server extends RawServerBase>(
  request: FastifyRequest<RouteGenericInterface, Server>,
  reply: FastifyReply<RouteGenericInterface, Server>,
  done: (error?: Error) => void,
) => void;

/**
 * Makes Fastify hooks: for `onRequest`, or for `preHandler` if the check needs the body. It ignores Fastify's
 * `trustProxy`.
 *
 * @example
 * const warden = createWarden();
 * app.post("/login", { onRequest: warden.login({ token: process.env.API_TOKEN }) }, () => "in");
 */
export function createWarden(options: WardenOptions = {}): Warden<FastifyRequest, Hook> {
  return new WardenCore(options).adapt<FastifyRequest, Hook>((middleware) => (given, givenReply, done) => {
    const [request, reply] = [given, givenReply] as unknown as [FastifyRequest, FastifyReply];
    const answer = (refusal?: HttpAnswer) =>
      refusal ? reply.code(refusal.status).headers(refusal.ownHeaders).send(refusal.body) : done();
    runMiddleware(middleware, request, request.raw, reply.raw, answer, done);
  });
}
