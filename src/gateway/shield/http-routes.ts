import { once } from "node:events";
import { andThen } from "../../common/eventually.ts";
import { GATEWAY_STARTING, hookTokenOf, loginFailure, send, TOO_MANY_SOCKETS } from "../../wire/http.ts";
import { earlyHookAnswer, hasRoomFor, withHookToken } from "../edge/http-auth.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { refusePage } from "../edge/refused-page.ts";
import { type Exchange, readJson } from "../edge/request.ts";
import {
  forwardInSlot,
  type HttpDecision,
  isRefusedPage,
  judgeHookToken,
  judgeRequest,
  lockOnRequest,
} from "./http-policy.ts";
import { relayHttp } from "./http-relay.ts";
import { type RouteKind, routeKindOf } from "./routes.ts";
import { noteIfSecretInRequest } from "./seen-secret.ts";
import type { Shield } from "./shield.ts";

/** Refuses what the shield can refuse by itself, and relays the rest. */
export function shieldRequest(shield: Shield, exchange: Exchange): unknown {
  const kind = routeKindOf(exchange.path, shield.context.settings, shield.hookPaths);
  if (isRefusedPage(shield, exchange, kind))
    return andThen(refusePage(shield.context, exchange, "http"), (answer) => send(exchange.res, answer));
  const refusal = kind === "hook" ? earlyHookAnswer(shield.context, exchange) : lockOnRequest(shield, exchange, kind);
  return refusal ? send(exchange.res, refusal) : judgeAndRelay(shield, exchange, kind);
}

async function judgeAndRelay(shield: Shield, exchange: Exchange, kind: RouteKind): Promise<unknown> {
  const { context, upstream } = shield;
  const { req, res, client } = exchange;
  // Pipelined requests take turns, or one connection could hold hundreds of upstream sockets.
  if (!res.socket) await once(res, "socket");
  if (!hasRoomFor(context, exchange)) return send(res, TOO_MANY_SOCKETS);
  // While the upstream is down no credential is compared, so nothing is counted and a guesser learns nothing.
  if (!upstream.isReachable && !(await upstream.checkReachable())) return send(res, GATEWAY_STARTING);
  noteIfSecretInRequest(shield, exchange, kind === "hook" ? "hooks" : kind === "unknown" ? "plugin" : "http");
  const follow = (decision: HttpDecision, body?: string) =>
    "status" in decision ? send(res, decision) : relayHttp(shield, exchange, decision, body);

  const hookToken = kind.endsWith("hook") && req.method === "POST" ? hookTokenOf(req.headers) : undefined;
  if (hookToken !== undefined) return follow(await judgeHookToken(shield, exchange, hookToken, kind));
  // A missing token gets the same refusal as on our own gateway.
  if (kind === "hook") return withHookToken(context, exchange, () => undefined);
  if (kind === "watch-challenge") {
    const refusal =
      req.method === "GET" && (await context.guard.countRequest({ scope: "watch-challenge", client, route: "watch" }));
    return follow(refusal ? loginFailure(refusal) : {});
  }
  if (kind !== "watch-connect") return follow(await judgeRequest(shield, exchange, kind));

  const read = await readJson(req, INPUT_LIMITS.frameBytesBeforeAuth, context.clock);
  if ("status" in read) return follow(read);
  const { auth, device } = Object(read.value);
  const { bootstrapToken, deviceToken } = Object(auth);
  const isGiven = (token: unknown) => typeof token === "string" && token.trim() !== "";
  // A missing credential is free.
  if (!isGiven(bootstrapToken) && !isGiven(deviceToken)) return follow({}, read.text);
  const scope = isGiven(bootstrapToken) ? "bootstrap-token" : "device-token";
  const decision = await forwardInSlot(shield, exchange, { scope, client, route: "watch" }, ({ status }) => {
    if (status === 200) {
      void context.guard.inspector.clearOwn("watch-challenge", client);
      context.logins.noteDevice({ client, route: "watch", app: "openclaw-watchos", device: device?.id });
    }
    return status === 401 ? "wrong" : status === 200 ? "right" : "free";
  });
  return follow(decision, read.text);
}
