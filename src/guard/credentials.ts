import type { Client } from "../identity/client.ts";
import type { Turn } from "../limits/attempt.ts";
import type { Guard, Lock, Refusal } from "./guard.ts";
import type { ScopeName } from "./policy.ts";

/**
 * `wrong` is charged unless a later credential matches. `miss` is a free look at a value that is really meant for
 * a later scope. `narrow` is a right credential that does not cover what was asked, and is free too.
 */
export type Comparison = "match" | "wrong" | "miss" | "narrow";

export interface Credential {
  readonly scope: ScopeName;
  readonly value: string;
  compare(): Comparison;
}

export type Trial<C extends Credential> =
  | { readonly result: "admitted"; readonly by: C }
  | { readonly result: "refused"; readonly refusal: Refusal }
  | { readonly result: "failed"; readonly last: C | undefined; readonly comparison: Comparison };

/** The lock to answer with if every scope is locked, so that the caller can skip its costly checks. */
export function lockOnAll(guard: Guard, client: Client, scopes: readonly ScopeName[]): Lock | undefined {
  let longest: Lock | undefined;
  for (const scope of scopes) {
    const lock = guard.lockOn(scope, client);
    if (!lock) return undefined;
    longest = longer(longest, lock);
  }
  return longest;
}

/**
 * Tries credentials in order, skipping those whose scope is locked. The first match admits the client and nothing is
 * charged; with no match each wrong one is charged to its own scope. Callers keep one order of scopes, so two
 * connects never wait for each other's slots.
 */
export async function tryCredentials<C extends Credential>(
  guard: Guard,
  client: Client,
  route: string,
  credentials: readonly C[],
): Promise<Trial<C>> {
  const wrong: Turn[] = [];
  let skipped: Refusal | undefined;
  let last: C | undefined;
  let comparison: Comparison = "miss";
  let narrowToken: string | undefined;

  for (const credential of credentials) {
    // A value known to be a right token is no guess at a later secret.
    if (credential.value === narrowToken) continue;
    const turn = await guard.begin({ scope: credential.scope, client, route, guess: credential.value });
    if (!turn.allowed) {
      skipped =
        turn.reason === "locked" && skipped?.reason === "locked" ? longer(skipped, turn) : busyFirst(skipped, turn);
      continue;
    }
    last = credential;
    comparison = credential.compare();
    if (comparison === "match") {
      await Promise.all([turn.end("right"), ...wrong.map((earlier) => earlier.end("free"))]);
      return { result: "admitted", by: credential };
    }
    if (comparison === "narrow") narrowToken = credential.value;
    if (comparison === "wrong") wrong.push(turn);
    else await turn.end("free");
  }
  await Promise.all(wrong.map((turn) => turn.end("wrong")));
  return skipped
    ? { result: "refused", refusal: guard.refuse(skipped, client, route) }
    : { result: "failed", last, comparison };
}

function longer(a: Lock | undefined, b: Lock): Lock {
  return a && a.retryAfterMs > b.retryAfterMs ? a : b;
}

/** A credential that met a full line may be right, and a client that is told of a lock stops trying. */
function busyFirst(a: Refusal | undefined, b: Refusal): Refusal {
  return a?.reason === "busy" ? a : b;
}
