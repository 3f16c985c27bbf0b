import type { GatewayContext } from "../edge/context.ts";
import type { KnownTokens } from "./known-tokens.ts";
import type { Upstream } from "./upstream.ts";

/** What the parts of the shield share. */
export interface Shield {
  readonly context: GatewayContext;
  readonly upstream: Upstream;
  readonly tokens: KnownTokens;
}
