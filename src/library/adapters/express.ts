import type { NextFunction, Request, Response } from "express";
import { send } from "../../wire/http.ts";
import { runMiddleware } from "../middleware.ts";
import { WardenCore } from "../warden.ts";
import type { Warden, WardenOptions } from "../warden-types.ts";

export type { Check, WardenOptions } from "../warden-types.ts";

/** Generic, so that a route's own handlers keep the types of their params. */
type Middleware = <Params>(req: Request<Params>, res: Response, next: NextFunction) => void;

/**
 * Makes Express middleware. It ignores Express's `trust proxy`: name your proxies in `trustedProxies`.
 *
 * @example
 * const warden = createWarden();
 * app.post("/login", warden.login({ token: process.env.API_TOKEN }), (req, res) => res.send("in"));
 */
export function createWarden(options: WardenOptions = {}): Warden<Request, Middleware> {
  return new WardenCore(options).adapt<Request, Middleware>((middleware) => (req, res, next) => {
    runMiddleware(
      middleware,
      req as Request,
      req,
      res,
      (refusal) => (refusal ? send(res, refusal, refusal.ownHeaders) : next()),
      next,
    );
  });
}
