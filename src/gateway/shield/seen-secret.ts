// The right secret is recorded wherever it is sent, also where nothing asks for it. No answer depends on this comparison,
// so it gives a guesser nothing.
import type { Attempt } from "../../guard/attempt.ts";
import { bearerOf, hookTokenOf } from "../../wire/http.ts";
import { type Incoming, queryOf } from "../edge/request.ts";
import type { RouteKind } from "./routes.ts";
import type { Shield } from "./shield.ts";

type Login = Pick<Attempt, "client" | "route" | "app" | "device">;

/** Leaves time to send the alert within five seconds. */
const WAIT_FOR_DEVICE_MS = 3500;

export function noteIfSecret(
  shield: Shield,
  login: Login,
  offered: readonly (string | null | undefined)[],
  kind?: RouteKind,
): void {
  const values = offered.flatMap((value) => value?.trim() || []);
  if (values.length === 0 || shield.context.guard.lockIfAllLocked(login.client, "shared-secret")) return;
  const right = values.find((value) => shield.secret.matches(value));
  if (right !== undefined) noteSecretAt(shield, login, right, kind);
}

export function noteIfSecretInRequest(shield: Shield, incoming: Incoming, route: string, kind?: RouteKind): void {
  const { authorization, "x-openclaw-token": named } = incoming.req.headers;
  const offered = [
    bearerOf(authorization),
    hookTokenOf({ "x-openclaw-token": named }),
    queryOf(incoming)?.get("token"),
  ];
  noteIfSecret(shield, { client: incoming.client, route }, offered, kind);
}

/**
 * A Control UI tab fetches its settings with the secret, and only then connects as a paired device. So on those routes a
 * new address waits a moment, in which a device that has merely moved can make it known.
 */
export function noteSecretAt({ context }: Shield, login: Login, secret: string, kind: RouteKind | undefined): void {
  const { logins, clock } = context;
  if (kind !== "ui" || logins.hasUsedSecret(login.client)) logins.noteSecret(login, secret);
  else clock.after(WAIT_FOR_DEVICE_MS, () => context.ready && logins.noteSecret(login, secret));
}
