import { atEnd } from "../harness/cleanup.js";
import { http, TOKEN } from "../harness/clients.js";
import { lock } from "../harness/load.js";
import { serveMeasured } from "../harness/measured.js";
import { waitFor } from "../harness/programs.js";
import { REDIS, startRedis } from "../harness/redis.js";
import { rounds, worker } from "./measure.mjs";
import { best, noteOf } from "./report.mjs";

const PEERS = ["ioredis", "ioredis, pipelined", "node-redis"];

/** Keeps the key by which we notice a flush, or we would spend the next round on putting our buckets back. */
const EMPTY = `for _, key in ipairs(redis.call("KEYS", "*")) do if not key:find("data%-set") then redis.call("DEL", key) end end`;
const empty = (server) => server.command("EVAL", EMPTY, 0);
const infoOf = async (server, field) => Number(new RegExp(`${field}:([\\d.]+)`).exec(await server.command("INFO"))[1]);
const cpuOf = async (server) =>
  1e6 * ((await infoOf(server, "used_cpu_sys")) + (await infoOf(server, "used_cpu_user")));

export async function* redis() {
  if (!REDIS) return console.log("Skipped: there is no redis-server.");
  const server = await startRedis();
  atEnd(server.stop);
  const workers = {};
  for (const name of ["budget", "lockout", ...PEERS]) workers[name] = await worker("redis", name, server.url);

  for (const [contender, keys, what] of [
    ["budget", "few", "a write, 5,000 keys"],
    ["lockout", "distinct", "a failure, distinct clients"],
  ]) {
    for (const [inFlight, goal] of [
      [1, 1],
      [64, 2.5],
      [640, 2],
    ]) {
      const ask = { count: inFlight === 1 ? 5000 : 40_000, inFlight, keys };
      const cpu = [];
      const measure = (name) => async () => {
        await empty(server);
        const before = await cpuOf(server);
        const rate = await workers[name].ask(ask);
        if (name === contender) cpu.push(((await cpuOf(server)) - before) / ask.count);
        return rate;
      };
      const samples = await rounds(7, Object.fromEntries([contender, ...PEERS].map((name) => [name, measure(name)])));
      const peer = best(samples, PEERS, -1);
      const work = `Redis: ${what}, ${inFlight} in flight`;
      const row = {
        work,
        unit: "a second",
        ours: samples[contender],
        theirs: samples[peer],
        kind: "timesMore",
        goal,
        note: noteOf("Redis CPU", cpu, "µs each"),
      };
      yield { ...row, peer: `rate-limiter-flexible (${peer})`, chart: inFlight === 64 && work };
    }
  }

  const bytesEach = async (name) => {
    await empty(server);
    const before = await infoOf(server, "used_memory");
    await workers[name].ask({ count: 99_000, inFlight: 64, keys: "distinct" });
    return [((await infoOf(server, "used_memory")) - before) / 99_000];
  };
  yield {
    work: "Redis: memory for a client with one failure",
    unit: "B",
    ours: await bytesEach("lockout"),
    peer: "rate-limiter-flexible",
    theirs: await bytesEach("ioredis"),
    kind: "timesLess",
  };
  yield* afterFailures(server);
  yield* promptness(server);
}

/** Each login comes from a new address, since a known one is spared the long count. */
async function* afterFailures(server) {
  for (const [kind, failures, what] of [
    ["enforce", 900, "under --strict"],
    ["observe", 900, "under --observe"],
    ["account", 99, "to an account"],
  ]) {
    const measureAfter = async (count) => {
      const logins = await worker("redis-logins", server.url, kind, count);
      return async () => {
        const before = await cpuOf(server);
        await logins.ask({ count: 2000 });
        return ((await cpuOf(server)) - before) / 2000;
      };
    };
    const samples = await rounds(5, { ours: await measureAfter(failures), theirs: await measureAfter(0) });
    const work = `Redis: its CPU for a login ${what}, after ${failures} failures`;
    yield { work, unit: "µs", ...samples, peer: "after none", kind: "share", goal: 150 };
  }
}

async function* promptness(server) {
  const gateways = [await serveMeasured(["--redis", server.url]), await serveMeasured(["--redis", server.url])];
  const login = (from) =>
    http(gateways[0].port, "/api/v1/admin/rpc", { from, bearer: TOKEN, body: { method: "health" } });
  const api = ({ port }, action, body) => http(port, `/gatewarden/api/${action}`, { bearer: TOKEN, body });
  const timed = async (task, startedAt = performance.now()) => (await task()) && performance.now() - startedAt;
  const samples = await rounds(7, {
    async unlock() {
      await lock(gateways[0].port, "203.0.113.5");
      await api(gateways[1], "unlock", { client: "203.0.113.5" });
      return timed(() => waitFor("the unlock", async () => (await login("203.0.113.5")).status === 200));
    },
    async frozen() {
      server.child.kill("SIGSTOP");
      const ms = await timed(() => login("203.0.113.6"));
      server.child.kill("SIGCONT");
      for (const gateway of gateways)
        await waitFor("Redis", async () => (await api(gateway, "status", {})).json.store === "redis");
      return ms;
    },
  });
  for (const [work, ours, limit] of [
    ["an unlock reaches another gateway", samples.unlock, 1000],
    ["the first login after it freezes", samples.frozen, 100],
  ]) {
    yield {
      work: `Redis: ${work}`,
      unit: "ms",
      ours,
      peer: "the promise",
      theirs: ours.map(() => limit),
      kind: "share",
      goal: 100,
    };
  }
}
