import type { IncomingMessage } from "node:http";
import type { Eventually } from "../common/eventually.ts";
import type { Closable } from "../limits/departure.ts";
import type { HttpAnswer } from "../wire/http.ts";

/**
 * Middleware that knows no framework. `request` is the framework's own, for the app's callbacks, and `raw` is Node's.
 * It gives the answer that refuses the request, or nothing to let it through.
 */
export type CoreMiddleware<Request> = (
  request: Request,
  raw: IncomingMessage,
  connection: Closable,
) => Eventually<HttpAnswer | undefined>;

/** Calls exactly one of the two callbacks: at once if it can, so that most requests cost no promise. */
export function runMiddleware<Request>(
  middleware: CoreMiddleware<Request>,
  request: Request,
  raw: IncomingMessage,
  connection: Closable,
  onAnswer: (refusal: HttpAnswer | undefined) => void,
  onError: (error: Error) => void,
): void {
  let answer: ReturnType<CoreMiddleware<Request>>;
  try {
    answer = middleware(request, raw, connection);
  } catch (error) {
    return onError(asError(error));
  }
  if (answer instanceof Promise) answer.then(onAnswer, (error) => onError(asError(error)));
  else onAnswer(answer);
}

/** Express would take a falsy error, or the word "route", as no error, and go on to a handler. */
function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error("the verifier failed", { cause: thrown });
}
