import { GatewayContext } from "../src/gateway/edge/context.ts";
import { ServedSecrets } from "../src/gateway/edge/served-secrets.ts";
import { DEFAULT_RATE_LIMIT } from "../src/guard/policy.ts";

/** A gateway's guard and logins, with no socket and no file. */
export function bareContext({ auth = {}, rateLimit = DEFAULT_RATE_LIMIT, ...options } = {}) {
  const defaults = { strict: "off", secrets: new ServedSecrets(undefined, () => {}), isAllowed: () => false, log() {} };
  return new GatewayContext({ auth, origins: { allowedOrigins: [] }, rateLimit }, { ...defaults, ...options });
}
