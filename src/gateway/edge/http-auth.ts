// The checks that stand before HTTP routes. Each either sends its refusal or runs `next`.

import { andThen, type Eventually } from "../../common/eventually.ts";
import { attemptWebhook } from "../../guard/guard.ts";
import { originProblem } from "../../identity/origin.ts";
import { type Outcome, WRONG } from "../../limits/attempt.ts";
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
import type { Site } from "./context.ts";
import { isFromRefusedPage, refusePage } from "./refused-page.ts";
import { type Exchange, queryOf, type Visit } from "./request.ts";
import { lobbyKey } from "./unauthenticated-sockets.ts";

const ADMITTED: Outcome = { allowed: true };
const POST_ONLY = methodNotAllowed("POST");

/** Judges a request's bearer as the shared secret, or as the local admin token. */
function judgeBearer(site: Site, { req, client }: Visit, route: "rpc" | "operator"): Eventually<Outcome> {
  const { guard, secret, settings } = site;
  const guess = bearerOf(req.headers.authorization);
  if (site.isAdmin(client, guess)) return ADMITTED;
  if (settings.auth.mode === "none") {
    // With no secret to stop it, a stranger's page could post to us from the operator's own browser.
    const { origin = client.origin, host } = req.headers;
    const refused = origin !== undefined && originProblem(origin, host, client.loopback, settings.origins);
    return refused ? WRONG : ADMITTED;
  }
  // The operator's routes are polled, and each poll would give whoever shares the address a fresh allowance.
  const attempt = { scope: "shared-secret", client, route, guess, keepsFailures: route === "operator" };
  if (guess === undefined || !secret) return guard.attemptWithNothing(attempt);
  return guard.attempt(attempt, () => secret.matches(guess));
}

export function withSharedSecret(
  site: Site,
  exchange: Exchange,
  route: "rpc" | "operator",
  next: () => unknown,
): unknown {
  if (exchange.req.headers.authorization !== undefined && isFromRefusedPage(site, exchange))
    return andThen(refusePage(site, exchange, route), (answer) => send(exchange.res, answer));
  return andThen(judgeBearer(site, exchange, route), (outcome) => {
    if (!outcome.allowed) return send(exchange.res, loginFailure(outcome));
    site.lobby.leave(exchange.req.socket);
    return next();
  });
}

/**
 * Counts a request that will take a while among its client's unauthenticated sockets, or returns false if the client
 * has its share. A trusted proxy's socket belongs to a client only for the length of one request.
 */
export function hasRoomFor({ lobby, settings }: Site, { req, res, client }: Exchange): boolean {
  const { socket } = req;
  if (socket.destroyed) return false;
  if (req.headers["x-forwarded-for"] !== undefined || req.headers["x-real-ip"] !== undefined)
    res.once("close", () => lobby.disown(socket));
  return lobby.enter(socket, lobbyKey(client, settings.rateLimit.exemptLoopback));
}

/** The answer to a webhook that is refused before its token is looked at. These are free. */
export function earlyHookAnswer(site: Site, exchange: Exchange): HttpAnswer | undefined {
  const { req, client } = exchange;
  const lock = req.method === "POST" ? site.guard.lockOn("webhook", client) : undefined;
  if (lock) return hookFailure(site.guard.refuse(lock, client, "hooks"));
  if (queryOf(exchange)?.has("token")) return HOOK_QUERY_TOKEN;
  return req.method === "POST" ? undefined : POST_ONLY;
}

export function withHookToken(site: Site, exchange: Exchange, next: () => unknown): unknown {
  const { req, res, client } = exchange;
  const attempt = { scope: "webhook", client, route: "hooks" };
  const verify = (token: string) => site.hookSecret?.matches(token) ?? false;
  const judged = attemptWebhook(
    site.guard,
    attempt,
    hookTokenOf(req.headers),
    req.headers.origin !== undefined,
    verify,
  );
  return andThen(judged, (outcome) => {
    if (!outcome.allowed) return send(res, hookFailure(outcome));
    site.lobby.leave(req.socket);
    return next();
  });
}
