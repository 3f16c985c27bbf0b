import { describe, expect, test } from "vitest";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { atOnce, TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { freePort, waitFor } from "../../harness/programs.js";
import { makeCertificate, OPENSSL } from "../../harness/proxies.js";
import { REDIS, startRedis } from "../../harness/redis.js";
import { createWarden } from "../../src/library/adapters/node.ts";
import { connectRedis, createAuthLimiter } from "../../src/redis/index.ts";

const from = "203.0.113.5";
const MISMATCH = "AUTH_TOKEN_MISMATCH";
const LOCKED = "AUTH_RATE_LIMITED";

async function redisServer(...args) {
  const server = await startRedis(...args);
  atEnd(() => server.stop());
  return server;
}

async function limiterAt(url) {
  const redis = await connectRedis(url, { onHealth() {} });
  atEnd(() => redis.close());
  return Object.assign(createAuthLimiter({ redis }), { redis });
}

const guess = (gateway, count, address = from) =>
  times(count, () => gateway.tryConnect({ from: address, token: "wrong" }));
const storeOf = async (gateway) => (await gateway.api("status")).store;

describe.skipIf(!REDIS)("Redis: a fleet", () => {
  async function fleet(count, options) {
    const server = await redisServer();
    return { server, gateways: await times(count, () => startGateway({ redis: server.url, ...options })) };
  }

  test("three gateways compare 10 of 200 wrong secrets, and admit 200 right ones", async () => {
    const { gateways } = await fleet(3);
    const race = async (token) => tally(await atOnce(200, (index) => gateways[index % 3].tryConnect({ from, token })));
    expect(await race(TOKEN)).toEqual({ ok: 200 });
    expect(await race("wrong")).toEqual({ [MISMATCH]: 10, [LOCKED]: 190 });
    expect(gateways.flatMap(({ events }) => events).filter(({ type }) => type === "lock")).toHaveLength(1);
  });

  test("webhook locks and write buckets are shared, and outlive a process; the restart cooldown is not", async () => {
    const { server, gateways } = await fleet(2);
    await times(20, (index) => gateways[index % 2].hook({ bearer: "wrong" }));
    await times(30, (index) => gateways[index % 2].rpc("update.run"));
    expect(gateways.map((gateway) => gateway.restart("test").delayMs)).toEqual([0, 0]);
    const fresh = await startGateway({ redis: server.url });
    expect((await fresh.hook()).status).toBe(429);
    expect((await fresh.rpc("update.run")).status).toBe(503);
  });

  test.each([{ client: from }, { client: "203.0.113.0/24" }, { all: true }])(
    "one gateway sees another's limits, and unlock %j reaches it",
    async (target) => {
      const {
        gateways: [here, there],
      } = await fleet(2, { config: { plugins: { entries: { "admin-http-rpc": { enabled: true } } } } });
      await times(30, () => there.rpc("update.run", {}, { from }));
      await guess(there, 10);
      await guess(there, 6, "192.0.2.1");
      expect(await here.api("status")).toMatchObject({
        store: "redis",
        locks: { total: 1, entries: [{ key: from }] },
        nearLocks: { entries: [{ key: "192.0.2.1", failures: 6 }] },
        writeBuckets: { entries: [{ key: from, used: 30 }] },
      });
      expect(await here.api("explain", { client: from })).toMatchObject({
        limited: true,
        writeBuckets: [{ used: 30 }],
      });
      expect(await here.api("unlock", target)).toMatchObject({ released: 2, everywhere: true });
      await expect.poll(async () => (await there.rpc("update.run", {}, { from })).status).toBe(400);
    },
  );

  test("strict mode's rules are shared too", async () => {
    const { gateways } = await fleet(2, { strict: true, config: { auth: { rateLimit: { maxAttempts: 1000 } } } });
    const codes = await times(101, (index) => gateways[index % 2].tryConnect({ from, token: `wrong-${index}` }));
    expect(tally(codes)).toEqual({ [MISMATCH]: 100, [LOCKED]: 1 });
  });

  test("an adapter shares them", async () => {
    const { server, gateways } = await fleet(1);
    await guess(gateways[0], 10);
    const warden = createWarden({ redis: (await limiterAt(server.url)).redis });
    const req = { socket: { remoteAddress: from, destroyed: false }, headers: {} };
    expect((await warden.loginMessage(req, () => true)).error.details.code).toBe(LOCKED);
  });

  test.each(["stopped", "frozen"])(
    "when Redis is %s each gateway counts alone, says so once, and recovers counting nothing twice",
    async (how) => {
      const {
        server,
        gateways: [gateway],
      } = await fleet(1);
      await guess(gateway, 10, "192.0.2.1");
      await guess(gateway, 3);
      if (how === "stopped") await server.stop();
      else server.child.kill("SIGSTOP");

      expect(await gateway.tryConnect({ from: "192.0.2.2", token: TOKEN })).toBe("ok");
      expect(await guess(gateway, 1, "192.0.2.1")).toEqual([LOCKED]);
      expect(await guess(gateway, 3)).toEqual(Array(3).fill(MISMATCH));
      await guess(gateway, 10, "192.0.2.3");
      expect(await storeOf(gateway)).toBe("redis (unavailable)");
      expect((await gateway.http("/gatewarden/metrics", { bearer: TOKEN })).text).toContain("redis_up 0");
      expect((await gateway.api("unlock", { client: "192.0.2.9" })).everywhere).toBe(false);

      if (how === "stopped") await redisServer("", { port: server.port });
      else server.child.kill("SIGCONT");
      await expect.poll(() => storeOf(gateway)).toBe("redis");
      expect(await guess(gateway, 5)).toEqual([...Array(4).fill(MISMATCH), LOCKED]);
      expect((await gateway.api("status")).locks.entries.map(({ key }) => key)).toContain("192.0.2.3");
      expect(gateway.logs.filter(({ msg }) => msg.startsWith("Redis")).map(({ level }) => level)).toEqual([
        "error",
        "info",
      ]);
    },
  );

  test.each(["during", "after"])(
    "a success %s a freeze clears the failures from before it, and leaves no slot held",
    async (when) => {
      const {
        server,
        gateways: [here, there],
      } = await fleet(2);
      await guess(here, 9);
      server.child.kill("SIGSTOP");
      if (when === "during") expect(await here.tryConnect({ from, token: TOKEN })).toBe("ok");
      await expect.poll(() => storeOf(here)).not.toBe("redis");
      server.child.kill("SIGCONT");
      for (const gateway of [here, there]) await expect.poll(() => storeOf(gateway)).toBe("redis");
      const scriptCalls = async () =>
        Number(/cmdstat_evalsha:calls=(\d+)/.exec(await server.command("INFO", "commandstats"))[1]);
      const before = await scriptCalls();
      if (when === "after") expect(await there.tryConnect({ from, token: TOKEN })).toBe("ok");
      expect(await guess(here, 1)).toEqual([MISMATCH]);
      expect(await here.tryConnect({ from, token: TOKEN })).toBe("ok");
      expect((await scriptCalls()) - before).toBeLessThan(10);
    },
  );

  test("a login that cannot run scripts, or a database that does not exist, stops start-up", async () => {
    const { port } = await redisServer("user limited on >secret ~* +@all -@scripting");
    for (const url of [`limited:secret@127.0.0.1:${port}`, `127.0.0.1:${port}/99`])
      await expect(connectRedis(`redis://${url}`)).rejects.toThrow("Redis refused");
  });

  test("a gateway starts while Redis is down, but not with a wrong password", async () => {
    const port = await freePort();
    const gateway = await startGateway({ redis: `redis://:p%40ss@127.0.0.1:${port}` });
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
    await redisServer("requirepass p@ss", { port });
    await expect.poll(() => storeOf(gateway)).toBe("redis");
    for (const login of [":wrong@", ""])
      await expect(startGateway({ redis: `redis://${login}127.0.0.1:${port}` })).rejects.toThrow(
        "Redis refused the login",
      );
  });

  /** Two limiters see each other's lock, before and after `failOver`. */
  async function sharesAcross(url, failOver) {
    const a = await limiterAt(url);
    const b = await limiterAt(url);
    let host = 0;
    const shares = async () => {
      const client = `10.0.${++host >> 8}.${host & 255}`;
      await atOnce(10, () => a.recordFailure(client));
      return !(await b.check(client)).allowed;
    };
    expect(await shares()).toBe(true);
    if (!failOver) return;
    await failOver();
    expect(await a.attempt("192.0.2.1", () => true)).toEqual({ allowed: true });
    await expect.poll(shares, { timeout: 40_000, interval: 100 }).toBe(true);
    expect((await (await limiterAt(url)).check("10.0.0.1")).allowed).toBe(false);
  }
  const inStep = (master) =>
    waitFor("a replica", async () => /state=online/.test(await master.command("INFO", "replication")));
  const caughtUp = (master) =>
    waitFor("the replica to catch up", async () => {
      const info = await master.command("INFO", "replication");
      return /state=online,offset=(\d+)/.exec(info)?.[1] === /master_repl_offset:(\d+)/.exec(info)[1];
    });

  test.skipIf(!OPENSSL)("over TLS, with a user and a password", async () => {
    const { cert, key } = makeCertificate(scratch());
    const port = await freePort();
    await redisServer(
      `tls-port ${port}\ntls-cert-file ${cert}\ntls-key-file ${key}\ntls-auth-clients no\nuser default off\nuser warden on >secret ~gatewarden:* +@all`,
    );
    await sharesAcross(`rediss://warden:secret@127.0.0.1:${port}?ca=${cert}`);
    expect((await limiterAt(`rediss://warden:secret@127.0.0.1:${port}`)).redis.isAvailable).toBe(false);
  });

  test("through a Sentinel failover", { timeout: 60_000 }, async () => {
    const login = "requirepass secret\nmasterauth secret\nrepl-diskless-sync-delay 0";
    const master = await redisServer(login, { login: { password: "secret" } });
    await redisServer(`${login}\nreplicaof 127.0.0.1 ${master.port}`);
    await inStep(master);
    const watch = [
      `monitor main 127.0.0.1 ${master.port} 1`,
      "auth-pass main secret",
      "down-after-milliseconds main 500",
      "failover-timeout main 2000",
    ];
    const sentinel = await redisServer(watch.map((line) => `sentinel ${line}`).join("\n"), { args: ["--sentinel"] });
    await waitFor("the sentinel to know the replica", async () =>
      (await sentinel.command("SENTINEL", "REPLICAS", "main"))[0]?.includes("ok"),
    );
    await sharesAcross(`redis+sentinel://:secret@127.0.0.1:${await freePort()},127.0.0.1:${sentinel.port}/main`, () =>
      caughtUp(master).then(() => master.stop()),
    );
  });

  test("through a Cluster failover", { timeout: 90_000 }, async () => {
    const nodes = await times(4, () =>
      redisServer(
        (port) =>
          `cluster-enabled yes\ncluster-port ${port + 1}\ncluster-node-timeout 1000\nrepl-diskless-sync-delay 0`,
      ),
    );
    for (const [index, node] of nodes.slice(0, 3).entries())
      await node.command("CLUSTER", "ADDSLOTSRANGE", index * 5462, Math.min(16_383, index * 5462 + 5461));
    for (const node of nodes.slice(1))
      await node.command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, nodes[0].port + 1);
    await waitFor("the cluster", async () =>
      (await Promise.all(nodes.map((node) => node.command("CLUSTER", "INFO")))).every((info) =>
        /state:ok.*known_nodes:4/s.test(info),
      ),
    );
    const owner = nodes[Math.floor((await nodes[0].command("CLUSTER", "KEYSLOT", "gatewarden")) / 5462)];
    await nodes[3].command("CLUSTER", "REPLICATE", await owner.command("CLUSTER", "MYID"));
    await inStep(owner);
    await sharesAcross(`redis+cluster://${nodes.map(({ port }) => `127.0.0.1:${port}`)}`, () =>
      caughtUp(owner).then(() => owner.stop()),
    );
  });
});
