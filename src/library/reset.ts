// What the resets clear.
import { andThen, type Eventually } from "../common/eventually.ts";
import { accountNamed, guesserOf } from "../guard/account.ts";
import type { Guard } from "../guard/guard.ts";
import { ACCOUNT_CLIENT_KINDS } from "../guard/rule.ts";
import type { Scope } from "../guard/scope.ts";
import { Selection } from "../guard/selection.ts";
import type { Client } from "../identity/client.ts";
import type { Cleared } from "../limits/inspection.ts";
import { textKey } from "../limits/key.ts";

/** Lifts all that stands on a client in one scope. Its group keeps its count, and loses only a lock. */
export function resetClient({ store: { inspection } }: Guard, scope: Scope, client: Client): Eventually<void> {
  const key = scope.keyOf(client);
  const atAnyAccount = new Selection({ client: guesserOf(client) });
  const group = scope.claimsOf(client).find(({ lockout }) => lockout.rule.kind === "group");
  return everywhere(
    inspection.clear(scope.own, key),
    inspection.clear(scope.lockout("cross-origin"), key),
    ...ACCOUNT_CLIENT_KINDS.map((kind) => inspection.clear(scope.lockout(kind), atAnyAccount)),
    group &&
      andThen(inspection.stateOf(group.lockout, group.key), ({ waitMs }) =>
        waitMs > 0 ? inspection.clear(group.lockout, group.key) : undefined,
      ),
  );
}

/** Lifts all that stands on an account in one scope, and forgets who has logged in to it, in any spelling. */
export function resetAccount({ store: { inspection } }: Guard, scope: Scope, text: string): Eventually<void> {
  const { folded } = accountNamed(text);
  const byAnyClient = new Selection({ owner: folded });
  return everywhere(
    inspection.clear(scope.lockout("account"), textKey(folded)),
    ...ACCOUNT_CLIENT_KINDS.map((kind) => inspection.clear(scope.lockout(kind), byAnyClient)),
    inspection.clear(scope.known, textKey(folded)),
  );
}

/** Waits for the steps of a reset, and rejects if one of them reached only this process. */
export function everywhere(...steps: Eventually<Cleared | undefined>[]): Eventually<void> {
  if (!steps.some((step) => step instanceof Promise)) return undefined;
  return Promise.all(steps).then((results) => {
    if (results.some((result) => result?.everywhere === false))
      throw new Error("Redis did not answer, so the reset may hold only in this process; try again when it is back");
  });
}
