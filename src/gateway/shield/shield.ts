import type { GatewayContext } from "../edge/context.ts";
import type { Upstream } from "./upstream.ts";
import type { UpstreamSecret } from "./upstream-secret.ts";

/** What the parts of the shield share. */
export interface Shield {
  readonly context: GatewayContext;
  readonly upstream: Upstream;
  readonly secret: UpstreamSecret;
  readonly hookToken: UpstreamSecret;
  /** Wherever the file has put the hooks. An upstream that has not reloaded it still serves them there. */
  readonly hookPaths: Set<string>;
  /** Each records a use of the secret that has been put off for a moment. */
  readonly waitingLogins: Set<() => void>;
}
