// Decisions through Redis, about 5,000 keys that stay within their allowance, so that every one makes the trip.
import { among, ipv4 } from "../../harness/addresses.js";

const [contender, url] = process.argv.slice(2);

async function flexible(storeClient, more) {
  const limiter = new (await import("rate-limiter-flexible")).RateLimiterRedis({
    storeClient,
    points: 1e9,
    duration: 60,
    ...more,
  });
  return (key) => limiter.consume(key);
}

const CONTENDERS = {
  async budget() {
    const { connectRedis, createBudget } = await import("gatewarden/redis");
    return createBudget({
      redis: await connectRedis(url, { onHealth: fail, timeoutMs: 2000 }),
      name: "bench",
      maxRequests: 1e9,
      windowMs: 60_000,
    }).spend;
  },
  async lockout() {
    const { connectRedis, createAuthLimiter } = await import("gatewarden/redis");
    return createAuthLimiter({ redis: await connectRedis(url, { onHealth: fail, timeoutMs: 2000 }) }).recordFailure;
  },
  ioredis: async () => flexible(new (await import("ioredis")).Redis(url)),
  "ioredis, pipelined": async () => flexible(new (await import("ioredis")).Redis(url, { enableAutoPipelining: true })),
  "node-redis": async () =>
    flexible(
      await (await import("@redis/client"))
        .createClient({ url, RESP: 2, commandOptions: { timeout: undefined } })
        .connect(),
      { useRedisPackage: true },
    ),
};

/** Deciding alone would be faster, and would not be the thing measured. */
function fail(error) {
  throw error;
}

const decide = await CONTENDERS[contender]();
let index = 0;
const KEYS = { few: among(5000), distinct: () => ipv4(index++) };

process.on("message", async ({ count, inFlight, keys }) => {
  if (!count) return;
  let left = count;
  const started = performance.now();
  await Promise.all(
    Array.from({ length: inFlight }, async () => {
      while (left-- > 0) await decide(KEYS[keys]());
    }),
  );
  process.send((count * 1000) / (performance.now() - started));
});
process.send({});
