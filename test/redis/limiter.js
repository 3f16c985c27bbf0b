import { atEnd } from "../../harness/cleanup.js";
import { connectRedis, createAuthLimiter } from "../../src/redis/index.ts";

/** An auth limiter on a connection of its own, with the causes of the outages that it has had. */
export async function limiterAt(target, options) {
  const outages = [];
  const redis = await connectRedis(target, { onHealth: (error) => error && outages.push(error.message), ...options });
  atEnd(() => redis.close());
  return Object.assign(createAuthLimiter({ redis }), { redis, outages });
}
