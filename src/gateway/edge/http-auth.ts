// The checks that stand before HTTP routes. Each either sends its refusal or runs `next`.

import { andThen, type Eventually } from "../../common/eventually.ts";
import { SECRET } from "../../guard/policy.ts";
import { originProblem } from "../../identity/origin.ts";
import { type Outcome, RIGHT, WRONG } from "../../limits/verify.ts";
import {
  bearerOf,
  HOOK_QUERY_TOKEN,
  type HttpAnswer,
  hookFailure,
  hookTokenOf,
  loginFailure,
  methodNotAllowed,
  send,
} from "../../wire/http.ts";
import type { GatewayContext } from "./context.ts";
import { isFromRefusedPage, refusePage } from "./refused-page.ts";
import { type Exchange, type Incoming, queryOf } from "./request.ts";
import { socketKeyOf } from "./unauthenticated-sockets.ts";

const POST_ONLY = methodNotAllowed("POST");

/** Judges a request's bearer as the shared secret, or as the local admin token. */
function judgeBearer(
  context: GatewayContext,
  { req, client }: Incoming,
  route: "rpc" | "operator",
): Eventually<Outcome> {
  const { guard, secret, settings } = context;
  const guess = bearerOf(req.headers.authorization);
  if (context.isAdmin(client, guess)) return RIGHT;
  if (settings.auth.mode === "none") {
    // With authentication off, only the origin check keeps another site's page from calling through the operator's
    // browser.
    const { origin = client.origin, host } = req.headers;
    const refused = origin !== undefined && originProblem(origin, host, client.loopback, settings.origins);
    return refused ? WRONG : RIGHT;
  }
  // A success on the operator's routes clears no failures. They are polled, and each poll would give a guesser at the
  // same address a fresh allowance.
  const attempt = { scope: SECRET, client, route, guess, keepsFailures: route === "operator" };
  if (guess === undefined || !secret) return guard.attemptWithoutCredential(attempt);
  return andThen(
    guard.attempt(attempt, () => secret.matches(guess)),
    (outcome) => {
      if (outcome.allowed) context.logins.noteSecret(attempt, guess);
      return outcome;
    },
  );
}

export function withSharedSecret(
  context: GatewayContext,
  exchange: Exchange,
  route: "rpc" | "operator",
  next: () => unknown,
): unknown {
  if (exchange.req.headers.authorization !== undefined && isFromRefusedPage(context, exchange))
    return andThen(refusePage(context, exchange, route), (answer) => send(exchange.res, answer));
  return andThen(judgeBearer(context, exchange, route), (outcome) => {
    if (!outcome.allowed) return send(exchange.res, loginFailure(outcome));
    context.unauthenticated.remove(exchange.req.socket);
    return next();
  });
}

/**
 * Counts a request that will take a while among its client's unauthenticated sockets, or returns false if the client
 * has its share. A trusted proxy's socket belongs to a client only for the length of one request.
 */
export function hasRoomFor({ unauthenticated, settings }: GatewayContext, { req, res, client }: Exchange): boolean {
  const { socket } = req;
  if (socket.destroyed) return false;
  if (req.headers["x-forwarded-for"] !== undefined || req.headers["x-real-ip"] !== undefined)
    res.once("close", () => unauthenticated.disown(socket));
  return unauthenticated.add(socket, socketKeyOf(client, settings.rateLimit.exemptLoopback));
}

/** The answer to a webhook that is refused before its token is looked at. These are free. */
export function earlyHookAnswer(context: GatewayContext, exchange: Exchange): HttpAnswer | undefined {
  const { req, client } = exchange;
  const lock = req.method === "POST" ? context.guard.lockIfAllLocked(client, "webhook") : undefined;
  if (lock) return hookFailure(context.guard.reportRefusal(lock, { client, route: "hooks" }));
  if (queryOf(exchange)?.has("token")) return HOOK_QUERY_TOKEN;
  return req.method === "POST" ? undefined : POST_ONLY;
}

export function withHookToken(context: GatewayContext, exchange: Exchange, next: () => unknown): unknown {
  const { req, res, client } = exchange;
  const attempt = { scope: "webhook", client, route: "hooks" };
  const token = hookTokenOf(req.headers);
  // A missing token is a failure, unless the request has an `Origin`: any web page can send one of those.
  const judged =
    token === undefined && req.headers.origin !== undefined
      ? context.guard.attemptWithoutCredential(attempt)
      : context.guard.attempt(attempt, () => token !== undefined && (context.hookSecret?.matches(token) ?? false));
  return andThen(judged, (outcome) => {
    if (!outcome.allowed) return send(res, hookFailure(outcome));
    context.logins.noteHook(client, exchange.path);
    context.unauthenticated.remove(req.socket);
    return next();
  });
}
