import { messageOf } from "../common/text.ts";
import type { Connection } from "./connection.ts";
import { namespaceOf } from "./keys.ts";
import { PROBE } from "./scripts/index.ts";

/** The errors that will not pass by themselves. */
const REFUSAL = /WRONGPASS|NOAUTH|NOPERM|invalid password|without any password|DB index|unknown command/i;

export class RefusedLogin extends Error {
  constructor(why: string) {
    super(`Redis refused the login: ${why}`);
  }
}

export function asRefusal(error: unknown): unknown {
  return !(error instanceof RefusedLogin) && REFUSAL.test(messageOf(error))
    ? new RefusedLogin(messageOf(error))
    : error;
}

/** Throws unless Redis runs all that we need within the timeout, so that a slow or read-only one does not count as back. */
export async function probe(connection: Connection, prefix: string, timeoutMs: number): Promise<void> {
  const keys = ["text", "hash", "set", "stream"].map((name) => `${namespaceOf(prefix)}probe:${name}`);
  keys.push(`${namespaceOf(prefix, 1)}probe`);
  await connection.ready;
  // The first call is not timed: in a cluster it also opens the connection to the node.
  const missing = (await connection.run("EVAL", PROBE.text, keys, []).catch((error) => {
    throw /NOPERM.*key/.test(messageOf(error)) ? new RefusedLogin(`this user lacks the keys ~${prefix}:*`) : error;
  })) as string[];
  if (missing.length > 0) throw new RefusedLogin(`this user may not run ${missing.join(", ")} on ${prefix}:*`);
  // The best of a few, because this process may be busy starting.
  for (let tries = 0; tries < 3; tries++) {
    const startedAt = performance.now();
    await connection.run("EVALSHA", PROBE.sha, keys, []);
    if (performance.now() - startedAt <= timeoutMs) return;
  }
  throw tooSlow(timeoutMs);
}

export function tooSlow(timeoutMs: number): Error {
  return new Error(`no answer within ${timeoutMs} ms; if Redis is only busy or far away, raise timeoutMs`);
}
