import { once } from "node:events";
import { type Exchange, readJson } from "../gateway/exchange.ts";
import { earlyHookAnswer, withHookToken } from "../gateway/http-auth.ts";
import { INPUT_LIMITS } from "../gateway/input-limits.ts";
import { asHttpCaller } from "../identity/client.ts";
import { GATEWAY_STARTING, hookFailure, hookTokenOf, loginFailure, send } from "../wire/http.ts";
import type { HttpPolicy, Ruling } from "./http-policy.ts";
import { relayHttp } from "./http-relay.ts";
import { type RouteKind, routeKindOf } from "./routes.ts";
import type { Shield } from "./shield.ts";

/** Refuses what the shield can refuse by itself, and relays the rest. */
export function shieldRequest(shield: Shield, policy: HttpPolicy, exchange: Exchange): unknown {
  const kind = routeKindOf(exchange.path, shield.site.settings);
  const refusal = kind === "hook" ? earlyHookAnswer(shield.site, exchange) : policy.refuseLocked(exchange, kind);
  return refusal ? send(exchange.res, refusal) : judgeAndRelay(shield, policy, exchange, kind);
}

async function judgeAndRelay(
  shield: Shield,
  policy: HttpPolicy,
  exchange: Exchange,
  kind: RouteKind,
): Promise<unknown> {
  const { site, upstream } = shield;
  const { req, res } = exchange;
  // Pipelined requests take turns, or one connection could hold hundreds of upstream sockets.
  if (!res.socket) await once(res, "socket");
  // During an outage nothing is compared, so nothing is counted and nothing is given away.
  if (!upstream.isReachable && !(await upstream.checkReachable())) return send(res, GATEWAY_STARTING);
  const follow = (ruling: Ruling, body?: string) =>
    "status" in ruling ? send(res, ruling) : relayHttp(shield, exchange, ruling, body);

  if (kind === "hook") {
    const tellsNothing = hookTokenOf(req.headers) === undefined;
    if (site.hookSecret || tellsNothing) return withHookToken(site, exchange, () => follow({ trusted: true }));
    const attempt = { scope: "webhook", client: exchange.client, route: "hooks" };
    // The upstream answers 429 only to a wrong token.
    return follow(
      await policy.byVerdict(
        attempt,
        ({ status }) => (status === 401 || status === 429 ? "wrong" : status === 200 ? "right" : "free"),
        hookFailure,
      ),
    );
  }
  const client = asHttpCaller(exchange.client, req.headers);
  if (kind === "watch-challenge") {
    const refusal =
      req.method === "GET" && (await site.guard.countRequest({ scope: "watch-challenge", client, route: "watch" }));
    return follow(refusal ? loginFailure(refusal) : {});
  }
  if (kind !== "watch-connect") return follow(await policy.rule(exchange, kind));

  const read = await readJson(req, INPUT_LIMITS.frameBytesBeforeAuth, site.clock);
  if ("status" in read) return follow(read);
  const scope = Object(Object(read.value).auth).bootstrapToken ? "bootstrap-token" : "device-token";
  const ruling = await policy.byVerdict({ scope, client, route: "watch" }, ({ status }) => {
    if (status === 200) void site.guard.reset("watch-challenge", client);
    return status === 401 ? "wrong" : status === 200 ? "right" : "free";
  });
  return follow(ruling, read.text);
}
