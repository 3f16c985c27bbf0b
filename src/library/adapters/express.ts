import type { NextFunction, Request, Response } from "express";
import { send } from "../../wire/http.ts";
import { Gates, passGate, type Warden, type WardenOptions } from "../warden.ts";

export type { Check, WardenOptions } from "../warden.ts";

/** Generic, so that a route's own handlers keep the types of their params. */
type Middleware = <Params>(req: Request<Params>, res: Response, next: NextFunction) => void;

/** Makes middleware. It ignores Express's `trust proxy`: name your proxies in `trustedProxies`. */
export function createWarden(options: WardenOptions = {}): Warden<Request, Middleware> {
  return new Gates(options).warden<Request, Middleware>((gate) => (req, res, next) => {
    passGate(
      gate,
      req as Request,
      req,
      res,
      (refusal) => (refusal ? send(res, refusal, refusal.ownHeaders) : next()),
      next,
    );
  });
}
