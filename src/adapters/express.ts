import type { Request, RequestHandler } from "express";
import { Gates, passGate, type Warden, type WardenOptions } from "../library/gates.ts";
import { send } from "../wire/http.ts";

export type { Check, WardenOptions } from "../library/gates.ts";

/** Makes middleware. It ignores Express's `trust proxy`: name your proxies in `trustedProxies`. */
export function createWarden(options: WardenOptions = {}): Warden<Request, RequestHandler> {
  return new Gates(options).warden<Request, RequestHandler>((gate) => (req, res, next) => {
    passGate(gate, req, req, res, (refusal) => (refusal ? send(res, refusal) : next()), next);
  });
}
