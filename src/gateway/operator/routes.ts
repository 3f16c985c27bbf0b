import PAGE from "inline:page";
import * as z from "zod";
import { formatAddress } from "../../identity/address.ts";
import { RpcError } from "../../wire/errors.ts";
import {
  answer,
  type HttpAnswer,
  json,
  methodNotAllowed,
  NO_STORE,
  NOT_FOUND,
  problem,
  send,
} from "../../wire/http.ts";
import { readParams } from "../../wire/params.ts";
import { withSharedSecret } from "../edge/http-auth.ts";
import { INPUT_LIMITS } from "../edge/input-limits.ts";
import { type Exchange, queryOf, readJson } from "../edge/request.ts";
import { OPERATOR_PATH } from "../edge/router.ts";
import { explain, type OperatorContext, status } from "./inspector.ts";
import { METRICS_TYPE, type Metrics } from "./metrics.ts";
import { ALL, parseTarget } from "./target.ts";
import { unlock } from "./unlock.ts";

const PAGE_HEADERS = {
  ...NO_STORE,
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "Cross-Origin-Opener-Policy": "same-origin",
};
const pageAnswer = (type: string, text: string) => answer(200, `${type}; charset=utf-8`, text, PAGE_HEADERS);
const PAGE_FILES = new Map([
  ["/", pageAnswer("text/html", PAGE.html)],
  ["/style.css", pageAnswer("text/css", PAGE.style)],
  ["/icon.svg", pageAnswer("image/svg+xml", PAGE.icon)],
  ["/page/app.js", pageAnswer("text/javascript", PAGE.script)],
]);

const statusParams = z.object({
  page: z.coerce.number().int().min(1).default(1),
  limit: z.coerce.number().int().min(1).max(1000).default(50),
});
const clientParams = z.object({ client: z.string() });
const unlockParams = z.object({
  client: z.string().optional(),
  all: z.union([z.boolean(), z.stringbool()]).optional(),
});

type Action = (params: object, exchange: Exchange) => Promise<HttpAnswer>;

/** The page, which is open to all, and the API and metrics, which are behind the shared secret. */
export function operatorRoutes(operator: OperatorContext, metrics: Metrics): (exchange: Exchange) => unknown {
  const { context } = operator;
  const reply = (value: unknown) => json(200, value, NO_STORE);
  const actions = new Map<string, Action>([
    ["/metrics", async () => answer(200, METRICS_TYPE, metrics.render(await status(operator, 1, 1)), NO_STORE)],
    [
      "/api/status",
      async (params) => {
        const { page, limit } = readParams("status", statusParams, params);
        return reply(await status(operator, page, limit));
      },
    ],
    [
      "/api/explain",
      async (params) => reply(await explain(operator, parseTarget(readParams("explain", clientParams, params).client))),
    ],
    [
      "/api/unlock",
      async (params, { client: caller }) => {
        const { client = "", all } = readParams("unlock", unlockParams, params);
        return reply(await unlock(operator, parseTarget(all ? ALL : client), formatAddress(caller.address)));
      },
    ],
  ]);

  async function run(action: Action, exchange: Exchange): Promise<HttpAnswer> {
    const read = await readJson(exchange.req, INPUT_LIMITS.rpcBodyBytes, context.clock);
    if ("status" in read) return read;
    try {
      return await action({ ...Object.fromEntries(queryOf(exchange) ?? []), ...Object(read.value) }, exchange);
    } catch (error) {
      if (error instanceof RpcError) return problem(400, "invalid_request", error.message);
      throw error;
    }
  }

  function pageFile(route: string): HttpAnswer {
    // Relative, so that it also works where a proxy serves us under a longer path.
    if (route === "") return answer(308, "text/plain", "", { Location: `${OPERATOR_PATH.slice(1)}/` });
    return PAGE_FILES.get(route) ?? NOT_FOUND;
  }

  return (exchange) => {
    const { req, res, path } = exchange;
    const route = path.slice(OPERATOR_PATH.length);
    const action = actions.get(route);
    const methods = !action ? ["GET", "HEAD"] : route === "/api/unlock" ? ["POST"] : ["GET", "POST"];
    if (!methods.includes(req.method ?? "")) return send(res, methodNotAllowed(methods.join(", ")));
    if (!action) return send(res, pageFile(route));
    return withSharedSecret(context, exchange, "operator", async () => send(res, await run(action, exchange)));
  };
}
