// What the resets clear. Of the rules for accounts, the one on all strangers is keyed by the account, and the others by
// `account@client`.
import { andThen, type Eventually } from "../common/eventually.ts";
import { accountNamed, guesserOf } from "../guard/account.ts";
import type { Guard } from "../guard/guard.ts";
import type { ScopeName } from "../guard/policy.ts";
import type { Rule } from "../guard/rule.ts";
import { Selection } from "../guard/selection.ts";
import type { Client } from "../identity/client.ts";
import type { Cleared } from "../limits/inspection.ts";
import { textKey } from "../limits/key.ts";
import { knownClients, type LibrarySettings } from "./rules.ts";

/** Lifts all that stands on a client in one scope. Its group keeps its count, and loses only a lock. */
export function resetClient({ inspector }: Guard, scope: ScopeName, client: Client): Eventually<void> {
  const clear = ({ kind, keyOf, needsAccount, sparesKnown, countsNetworks }: Rule) => {
    if (sparesKnown) return undefined;
    if (needsAccount) return inspector.clearIn(scope, kind, new Selection({ client: guesserOf(client) }));
    const key = keyOf({ scope, client, route: "reset" });
    if (!key || !countsNetworks) return key && inspector.clearIn(scope, kind, key);
    return andThen(inspector.stateIn(scope, kind, key), ({ waitMs }) =>
      waitMs > 0 ? inspector.clearIn(scope, kind, key) : undefined,
    );
  };
  return everywhere(...inspector.rulesOf(scope).map(clear));
}

/** Lifts all that stands on an account in one scope, and forgets who has logged in to it, in any spelling. */
export function resetAccount(
  guard: Guard,
  settings: LibrarySettings,
  scope: ScopeName,
  text: string,
): Eventually<void> {
  const { inspector } = guard;
  const { folded } = accountNamed(text);
  const clear = ({ kind, needsAccount, sparesKnown }: Rule) =>
    needsAccount
      ? inspector.clearIn(scope, kind, sparesKnown ? textKey(folded) : new Selection({ owner: folded }))
      : undefined;
  const known = guard.knownSet(knownClients(scope, settings));
  return everywhere(...inspector.rulesOf(scope).map(clear), inspector.clear(known, textKey(folded)));
}

/** Waits for the steps of a reset, and rejects if one of them reached only this process. */
export function everywhere(...steps: Eventually<Cleared | undefined>[]): Eventually<void> {
  if (!steps.some((step) => step instanceof Promise)) return undefined;
  return Promise.all(steps).then((results) => {
    if (results.some((result) => result?.everywhere === false))
      throw new Error("Redis did not answer, so the reset may hold only in this process; try again when it is back");
  });
}
