import type { z } from "zod";
import { andThen, type Eventually } from "../../common/eventually.ts";
import { describeIssue } from "../../common/schema-issue.ts";
import { originProblem } from "../../identity/origin.ts";
import { type ConnectParams, isPage, offeredBy } from "../../wire/connect.ts";
import { originRefused } from "../../wire/connect-errors.ts";
import { authRefusal, type ErrorShape, invalidRequest } from "../../wire/errors.ts";
import type { GatewayContext } from "./context.ts";
import type { Handshake } from "./handshake.ts";

export function invalidConnect(error: z.ZodError, params: unknown): ErrorShape {
  return invalidRequest(`invalid connect params: ${describeIssue(error, params)}`);
}

/**
 * Refuses a page that may not connect. Its credential is never compared, and it counts in a scope of its own,
 * so that the page shows up as a guesser but cannot lock out its visitor.
 */
export function refuseOrigin(
  context: GatewayContext,
  handshake: Handshake,
  params: ConnectParams,
): Eventually<ErrorShape> | undefined {
  const { client, headers } = handshake;
  if (headers.origin === undefined && !isPage(params)) return undefined;
  const problem = originProblem(headers.origin, headers.host, client.loopback, context.settings.origins);
  if (!problem) return undefined;

  const attempt = { scope: "refused-origin", client, route: "connect" };
  const carriesCredential = Object.values(offeredBy(params, context.settings.auth.mode)).some(Boolean);
  const counted = carriesCredential
    ? context.guard.attempt(attempt, () => false)
    : context.guard.attemptWithoutCredential(attempt);
  return andThen(counted, (outcome) =>
    !outcome.allowed && outcome.reason === "locked" ? authRefusal(outcome) : originRefused(problem),
  );
}
