// What the resets clear.
import { andThen, type Eventually } from "../common/eventually.ts";
import { accountNamed, guesserOf } from "../guard/account.ts";
import type { Guard } from "../guard/guard.ts";
import type { ScopeName } from "../guard/policy.ts";
import { Selection } from "../guard/selection.ts";
import type { Client } from "../identity/client.ts";
import type { Cleared } from "../limits/inspection.ts";
import { type Key, textKey } from "../limits/key.ts";
import { knownClients, type LibrarySettings } from "./rules.ts";

/** The rules whose keys are `account@client`. */
const BY_ACCOUNT_AND_CLIENT = ["account-client", "account-cross-origin"];

/** Lifts all that stands on a client in one scope. Its group keeps its count, and loses only a lock. */
export function resetClient({ inspector }: Guard, scope: ScopeName, client: Client): Eventually<void> {
  const [own, group] = [inspector.keyIn(scope, "client", client) as Key, inspector.keyIn(scope, "group", client)];
  const atAnyAccount = new Selection({ client: guesserOf(client) });
  return everywhere(
    ...["client", "cross-origin"].map((kind) => inspector.clearIn(scope, kind, own)),
    ...BY_ACCOUNT_AND_CLIENT.map((kind) => inspector.clearIn(scope, kind, atAnyAccount)),
    group &&
      andThen(inspector.stateIn(scope, "group", group), ({ waitMs }) =>
        waitMs > 0 ? inspector.clearIn(scope, "group", group) : undefined,
      ),
  );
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
  return everywhere(
    inspector.clearIn(scope, "account", textKey(folded)),
    ...BY_ACCOUNT_AND_CLIENT.map((kind) => inspector.clearIn(scope, kind, new Selection({ owner: folded }))),
    inspector.clear(guard.knownSet(knownClients(scope, settings)), textKey(folded)),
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
