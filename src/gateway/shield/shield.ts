import type { GatewayContext } from "../edge/context.ts";
import type { KnownDevices, KnownTokens } from "./known.ts";
import type { Upstream } from "./upstream.ts";
import type { UpstreamSecret } from "./upstream-secret.ts";

/** What the parts of the shield share. */
export interface Shield {
  readonly context: GatewayContext;
  readonly upstream: Upstream;
  readonly secret: UpstreamSecret;
  readonly hookToken: UpstreamSecret;
  readonly tokens: KnownTokens;
  readonly devices: KnownDevices;
}
