// One limiter, recording failures from fresh address strings. Each peer derives its key as it does by default.
import { createRequire } from "node:module";
import { among, fresh, ipv4, ipv6 } from "../../harness/addresses.js";

const require = createRequire(import.meta.url);
const [contender, workload, sizeText] = process.argv.slice(2);
const size = Number(sizeText);
const maxKeys = Math.max(100_000, workload.startsWith("flood") ? size : 0);
const maxAttempts = workload === "counting" ? 10_000 : 10;
const BATCH = 5000;

const CONTENDERS = {
  async gatewarden() {
    const limiter = (await import("gatewarden")).createAuthLimiter({ maxKeys, maxAttempts });
    return (address) => limiter.recordFailure(address);
  },
  "@fastify/rate-limit"() {
    const { normalizeIP } = require("@fastify/rate-limit");
    const store = new (require("@fastify/rate-limit/store/LocalStore.js"))(false, false, maxKeys);
    const done = () => {};
    return (address) => store.incr(normalizeIP(address), done, 60_000, maxAttempts);
  },
  async "express-rate-limit"() {
    const { MemoryStore, ipKeyGenerator } = await import("express-rate-limit");
    const store = new MemoryStore();
    store.init({ windowMs: 60_000 });
    return (address) => store.increment(ipKeyGenerator(address));
  },
  "rate-limiter-flexible"() {
    const limiter = new (require("rate-limiter-flexible").RateLimiterMemory)({ points: maxAttempts, duration: 60 });
    return (address) => limiter.penalty(address);
  },
  /** No bound, no window and no address parsing: the obvious alternative. */
  "a plain Map"() {
    const seen = new Map();
    return (address) => seen.set(address, Date.now());
  },
  /** What any exact limiter must do: read the clock, and look at each character once. */
  floor() {
    let sum = 0;
    return (address) => {
      sum = process.hrtime()[1];
      for (let at = 0; at < address.length && workload !== "hot"; at++) sum ^= address.charCodeAt(at);
      return sum;
    };
  },
};

let index = 0;
const next = {
  hot: () => "203.0.113.77",
  keys: among(size),
  counting: among(size),
  "flood-ipv4": () => ipv4(index++),
  "flood-ipv6": ipv6,
}[workload];
const before = await globalThis.liveBytes();
const record = await CONTENDERS[contender]();
const loaded = await globalThis.liveBytes();

function recordAll(addresses) {
  for (let at = 0; at < addresses.length; at++) record(addresses[at]);
}

async function nanosecondsEach(count) {
  let spent = 0;
  for (let done = 0; done < count; done += BATCH) {
    const addresses = fresh(BATCH, next);
    const started = globalThis.cpuMicroseconds();
    recordAll(addresses);
    await undefined;
    spent += globalThis.cpuMicroseconds() - started;
  }
  return (spent * 1000) / count;
}

process.on("message", async ({ count, weigh }) => {
  if (!count) return;
  const each = await nanosecondsEach(count);
  process.send(weigh ? ((await globalThis.liveBytes()) - Math.max(before, loaded)) / count : each);
});
process.send({});
