// Good logins through Redis, one at a time, after so many failures that count for everyone or for one account.
import { bareContext, clientFromKey, createAuthLimiter, RedisFleet } from "../../.cache/internals.js";
import { ipv4 } from "../../harness/addresses.js";

const [url, kind, failures] = process.argv.slice(2);
const shared = await RedisFleet.connect(`${url}?prefix=${kind}-${failures}&timeoutMs=2000`, (error) => {
  throw error;
});
const { guard } = bareContext({ shared, strict: kind === "account" ? "off" : kind });
const limiter = createAuthLimiter({ redis: shared });
const logIn = (address, verify) =>
  kind === "account"
    ? limiter.attempt(address, verify, { account: "alice" })
    : guard.attempt({ scope: "shared-secret", route: "bench", client: clientFromKey(address), guess: "x" }, verify);
let index = 0;

async function attempts(count, isRight) {
  for (let left = count; left > 0; left--) {
    const { reason } = await logIn(ipv4(index++), () => isRight);
    if (reason !== (isRight ? undefined : "wrong")) throw new Error(`an attempt ended as ${reason}`);
  }
}

await attempts(Number(failures), false);
process.on("message", ({ count }) => count && attempts(count, true).then(() => process.send({})));
process.send({});
