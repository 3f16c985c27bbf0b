// One framework with no limiter, its usual one, or ours. All three check the same header, and either admit or refuse everyone.
// The peers run as they come, with their rate-limit headers. rate-limiter-flexible has none, so beside `limit` it gets ours.
import { createServer } from "node:http";

const [framework, limiter, method, outcome] = process.argv.slice(2);
const refuses = outcome === "refused";
const limit = refuses ? 1 : 1e9;
const WINDOW_MS = 3_600_000;
const isRight = (header) => !refuses && header === "right";
const status = (header) => (isRight(header) ? 200 : 429);

async function ours(header) {
  const { createWarden } = await import(`gatewarden/${framework}`);
  if (method === "limit") return createWarden().limit("all", { maxRequests: limit, windowMs: WINDOW_MS });
  return createWarden({ exemptLoopback: false, maxAttempts: refuses ? 1 : 10, lockoutMs: WINDOW_MS }).login({
    verify: (req) => isRight(header(req)),
  });
}

const SERVERS = {
  async node() {
    const handle = (req, res) => res.writeHead(status(req.headers.authorization)).end("done");
    if (limiter !== "peer")
      return createServer(limiter === "none" ? handle : (await ours((req) => req.headers.authorization))(handle));
    const peer = new (await import("rate-limiter-flexible")).RateLimiterMemory({
      points: limit,
      duration: WINDOW_MS / 1000,
    });
    const policy = `"all";q=${limit};w=${WINDOW_MS / 1000}`;
    const withQuota = (res, { remainingPoints, msBeforeNext }) =>
      method === "limit"
        ? res
            .setHeader("RateLimit-Policy", policy)
            .setHeader("RateLimit", `"all";r=${remainingPoints};t=${Math.ceil(msBeforeNext / 1000)}`)
        : res;
    return createServer((req, res) =>
      peer.consume(req.socket.remoteAddress).then(
        (spent) => handle(req, withQuota(res, spent)),
        (spent) =>
          withQuota(res, spent)
            .writeHead(429, { "Retry-After": Math.ceil(spent.msBeforeNext / 1000) })
            .end("Too Many Requests"),
      ),
    );
  },
  async express() {
    const guards = {
      none: async () => [],
      peer: async () => (await import("express-rate-limit")).rateLimit({ limit, windowMs: WINDOW_MS }),
      ours: () => ours((req) => req.headers.authorization),
    };
    const app = (await import("express")).default();
    return createServer(
      app.post("/", await guards[limiter](), (req, res) => res.status(status(req.headers.authorization)).send("done")),
    );
  },
  async fastify() {
    const app = (await import("fastify")).default();
    if (limiter === "peer") await app.register(import("@fastify/rate-limit"), { max: limit, timeWindow: WINDOW_MS });
    const onRequest = limiter === "ours" ? await ours((req) => req.headers.authorization) : [];
    app.post("/", { onRequest }, (req, reply) => void reply.code(status(req.headers.authorization)).send("done"));
    return (await app.ready()).server;
  },
  async hono() {
    const app = new (await import("hono")).Hono();
    const keyGenerator = (c) => c.env.incoming.socket.remoteAddress;
    if (limiter === "peer")
      app.use((await import("hono-rate-limiter")).rateLimiter({ limit, windowMs: WINDOW_MS, keyGenerator }));
    if (limiter === "ours") app.use(await ours((c) => c.req.header("authorization")));
    return (await import("@hono/node-server")).createAdaptorServer(
      app.post("/", (c) => c.text("done", status(c.req.header("authorization")))),
    );
  },
};

const server = await SERVERS[framework]();
server.listen(0, "127.0.0.1", () => process.send({ port: server.address().port }));
