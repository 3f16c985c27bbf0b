// Where OpenClaw looks at credentials over HTTP.
import type { Settings } from "../../config/settings.ts";
import { isUnder, pathOf } from "../edge/request.ts";

/**
 * What a route takes as its credential.
 * - `hook`: the hook token
 * - `former-hook`: the same, if the upstream still serves hooks where the file no longer puts them
 * - `secret`: the shared secret as a bearer
 * - `api`: the secret or a device token, as a bearer
 * - `ui`: the same, on the Control UI's routes, some of which also answer without one
 * - `media`: the same, also as `?token=`
 * - `probe`: none, but it tells more to the secret
 * - `watch-challenge`, `watch-connect`: none; a setup code or a device token in the body
 * - `other-credential`: a credential that is not the gateway's, such as a worker's
 * - `unknown`: perhaps a plugin's route, which may or may not check the secret
 */
export type RouteKind =
  | "hook"
  | "former-hook"
  | "secret"
  | "api"
  | "ui"
  | "media"
  | "probe"
  | "watch-challenge"
  | "watch-connect"
  | "other-credential"
  | "unknown";

/** OpenClaw strips this prefix and serves what is left as any other route. */
const CAPABILITY_PREFIX = /^\/__openclaw__\/cap\/[^/]+(?=\/)/;

const ROUTES: readonly (readonly [RegExp, RouteKind])[] = [
  [/^\/(ready|startup)z?$/, "probe"],
  [/^\/(v1\/(models(\/.*)?|embeddings|responses|chat\/completions)|tools\/invoke)$/, "secret"],
  [/^\/api\/(v1\/admin\/rpc|channels(\/.*)?)$/, "api"],
  [/^\/sessions\/[^/]+\/(kill|history)$/, "secret"],
  [/^\/api\/nodes\/watch\/challenge$/, "watch-challenge"],
  [/^\/api\/nodes\/watch\/connect$/, "watch-connect"],
  [/^\/(api\/nodes\/watch\/|__openclaw__\/worker(-bootstrap|-bundle|-transfer)?(\/|$))/, "other-credential"],
];

/** These are also served under the Control UI's base path. */
const UI_ROUTES: readonly (readonly [RegExp, RouteKind])[] = [
  [/^\/__openclaw__\/assistant-media$/, "media"],
  [/^\/(control-ui-config\.json$|avatar\/|api\/users\/[^/]+\/avatar|api\/chat\/media\/outgoing\/)/, "ui"],
  [
    /^\/__openclaw(__)?\/(control-ui-config\.json$|plugins\/control-ui\/|[a-z-]+-(icon|avatar|favicon|art)(\/|$))/,
    "ui",
  ],
];

export function routedPath(path: string): string {
  return path.replace(CAPABILITY_PREFIX, "");
}

export function routeKindOf(
  requestPath: string,
  { hooks, controlUiPath }: Settings,
  hookPaths: ReadonlySet<string>,
): RouteKind {
  if (hooks && isUnder(requestPath, hooks.path)) return "hook";
  // Some of OpenClaw's handlers parse the stripped path as a URL again, which can turn it into another route.
  const stripped = routedPath(requestPath);
  for (const path of new Set([stripped, pathOf(stripped) ?? stripped])) {
    if (hooks && isUnder(path, hooks.path)) return "hook";
    const uiPath = isUnder(path, controlUiPath) ? path.slice(controlUiPath.length) : path;
    const found = ROUTES.find(([pattern]) => pattern.test(path)) ?? UI_ROUTES.find(([pattern]) => pattern.test(uiPath));
    if (found) return found[1];
    for (const base of hookPaths) if (isUnder(path, base) || isUnder(requestPath, base)) return "former-hook";
  }
  return "unknown";
}
