// Good logins through Redis, one at a time, after so many failures that count for everyone or for one account.
import { accountNamed, clientFromKey, Guard, RedisFleet, textKey } from "../../.cache/internals.js";
import { ipv4 } from "../../harness/addresses.js";

const [url, kind, failures] = process.argv.slice(2);
const shared = await RedisFleet.connect(`${url}?prefix=${kind}-${failures}&timeoutMs=2000`, (error) => {
  throw error;
});
const guard = new Guard({ shared, strict: kind === "account" ? "off" : kind });
const about = kind === "account" ? { account: accountNamed("alice"), subject: textKey("alice") } : {};
let index = 0;

async function attempts(count, isRight) {
  for (let left = count; left > 0; left--) {
    const attempt = {
      scope: "shared-secret",
      route: "bench",
      client: clientFromKey(ipv4(index++)),
      guess: "x",
      ...about,
    };
    const { reason } = await guard.attempt(attempt, () => isRight);
    if (reason !== (isRight ? undefined : "wrong")) throw new Error(`an attempt ended as ${reason}`);
  }
}

await attempts(Number(failures), false);
process.on("message", ({ count }) => count && attempts(count, true).then(() => process.send({})));
process.send({});
