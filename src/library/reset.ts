// What `reset` and `resetAccount` clear.
import { andThen, type Eventually } from "../common/eventually.ts";
import { accountNamed, guesserOf } from "../guard/account.ts";
import type { Guard } from "../guard/guard.ts";
import type { Scope } from "../guard/scope.ts";
import { Selection } from "../guard/selection.ts";
import type { Client } from "../identity/client.ts";
import { textKey } from "../limits/key.ts";

/** Lifts all that stands on a client in one scope. Its group keeps its count, and loses only a lock. */
export function resetClient({ store: { inspection } }: Guard, scope: Scope, client: Client): Eventually<void> {
  const key = scope.keyOf(client);
  const group = scope.claimsOf(client).find(({ lockout }) => lockout.rule.kind === "group");
  return allDone([
    inspection.clear(scope.own, key),
    inspection.clear(scope.lockout("cross-origin"), key),
    inspection.clear(scope.lockout("account-client"), new Selection({ client: guesserOf(client) })),
    group &&
      andThen(inspection.stateOf(group.lockout, group.key), ({ waitMs }) =>
        waitMs > 0 ? inspection.clear(group.lockout, group.key) : [],
      ),
  ]);
}

/** Lifts all that stands on an account in one scope, and forgets who has logged in to it. */
export function resetAccount({ store: { inspection } }: Guard, scope: Scope, text: string): Eventually<void> {
  const { folded, exact } = accountNamed(text);
  return allDone([
    inspection.clear(scope.lockout("account"), textKey(folded)),
    inspection.clear(scope.lockout("account-client"), new Selection({ owner: folded })),
    inspection.clear(scope.known, textKey(exact)),
  ]);
}

function allDone(steps: readonly unknown[]): Eventually<void> {
  return steps.some((step) => step instanceof Promise) ? Promise.all(steps).then(() => {}) : undefined;
}
