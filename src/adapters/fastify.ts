import type { FastifyReply, FastifyRequest } from "fastify";
import { Gates, passGate, type Warden, type WardenOptions } from "../library/gates.ts";
import type { HttpAnswer } from "../wire/http.ts";

export type { Check, WardenOptions } from "../library/gates.ts";

type Hook = (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void;

/** Makes hooks: for `onRequest`, or for `preHandler` if the check needs the body. It ignores Fastify's `trustProxy`. */
export function createWarden(options: WardenOptions = {}): Warden<FastifyRequest, Hook> {
  return new Gates(options).warden<FastifyRequest, Hook>((gate) => (request, reply, done) => {
    const answer = (refusal?: HttpAnswer) =>
      refusal ? reply.code(refusal.status).headers(refusal.headers).send(refusal.body) : done();
    passGate(gate, request, request.raw, reply.raw, answer, done);
  });
}
