// What the workers measure and the package does not export. run.mjs bundles it, because Node cannot import src/.

export { keepTicksFast } from "../src/common/keep-ticks-fast.ts";
export { EventLog } from "../src/gateway/operator/event-log.ts";
export { History } from "../src/gateway/operator/history/history.ts";
export { Metrics } from "../src/gateway/operator/metrics.ts";
export { accountNamed } from "../src/guard/account.ts";
export { Guard } from "../src/guard/guard.ts";
export { clientFromKey } from "../src/identity/client.ts";
export { textKey } from "../src/limits/key.ts";
export { RedisFleet } from "../src/redis/fleet.ts";
export { authRefusal } from "../src/wire/errors.ts";
export { hookFailure } from "../src/wire/http.ts";
