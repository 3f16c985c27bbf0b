// Redis as people run it: with logins, TLS, Sentinel and Cluster, far away, or through the app's own client.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { createClient, createCluster, RESP_TYPES } from "@redis/client";
import { Cluster, Redis } from "ioredis";
import { describe, expect, test } from "vitest";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { atOnce, TOKEN, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { freePort, ROOT, waitFor } from "../../harness/programs.js";
import { makeCertificate, OPENSSL } from "../../harness/proxies.js";
import { REDIS, redisServer, startRelay } from "../../harness/redis.js";
import { connectRedis } from "../../src/redis/index.ts";
import { limiterAt } from "./limiter.js";

const from = "203.0.113.5";
const storeOf = async (gateway) => (await gateway.api("status")).store;
const SMALLEST_ACL = /^ACL SETUSER (.*?)^```/ms
  .exec(readFileSync(join(ROOT, "docs/redis.md"), "utf8"))[1]
  .trim()
  .split(/\s+/);

/** Settings for a server that speaks TLS on `port`, with a certificate for the name localhost and for no address. */
function tlsSettings({ cert, key }, port) {
  return `tls-port ${port}\ntls-cert-file ${cert}\ntls-key-file ${key}\ntls-ca-cert-file ${cert}\ntls-auth-clients no`;
}
const certificateForName = () => makeCertificate(scratch(), "DNS:localhost");

async function clusterOfOne(settings = "") {
  const node = await redisServer(
    (port) => `cluster-enabled yes\ncluster-port ${port + 1}\ncluster-announce-ip 127.0.0.1\n${settings}`,
  );
  await node.command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383);
  await waitFor("the cluster", async () => /state:ok/.test(await node.command("CLUSTER", "INFO")));
  return node;
}

test.each([
  [undefined, {}, "is its variable set?"],
  [{ host: "127.0.0.1", password: "secret" }, {}, "go in the URL"],
  [Promise.resolve(), {}, "await the client"],
  [createClient(), {}, "call its connect() first"],
  ["redis://127.0.0.1", { tls: {}, password: "secret" }, 'unknown option "tls"'],
  ["redis://127.0.0.1", { timeoutMs: "500" }, "timeoutMs must be"],
  ["redis://127.0.0.1?prefix=a", { prefix: "b" }, "given twice"],
])("connectRedis refuses argument %#, and says why", (target, options, message) =>
  expect(connectRedis(target, options)).rejects.toThrow(message),
);

test("the probe and the manual's ACL name every command that the scripts use", () => {
  const directory = join(ROOT, "src/redis/scripts");
  const commandsIn = (files) =>
    new Set(files.flatMap((file) => readFileSync(join(directory, file), "utf8").match(/(?<=")[A-Z]{3,}(?=")/g) ?? []));
  const ARGUMENTS = ["MAXLEN", "COUNT", "LIMIT", "BYSCORE", "WITHSCORES"];
  const only = (words) => [...words].filter((word) => !ARGUMENTS.includes(word)).sort();
  const used = only(commandsIn(readdirSync(directory).filter((file) => file !== "probe.lua")));
  expect(only(commandsIn(["probe.lua"]))).toEqual(used);
  const granted = SMALLEST_ACL.filter((word) => word.startsWith("+")).map((word) => word.slice(1).toUpperCase());
  expect(granted.sort()).toEqual([...used, "EVAL", "EVALSHA"].sort());
});

describe.skipIf(!REDIS)("Redis: connecting", () => {
  test("the manual's smallest ACL is enough, and without any one permission start-up names it", async () => {
    const server = await redisServer();
    const url = `redis://gatewarden:PASSWORD@127.0.0.1:${server.port}`;
    await server.command("ACL", "SETUSER", ...SMALLEST_ACL);
    await sharesAcross(url);
    await (await limiterAt(url)).reset("10.0.0.1");
    expect(await server.command("ACL", "LOG")).toEqual([]);
    for (const grant of SMALLEST_ACL.filter((word) => word.startsWith("+"))) {
      await server.command("ACL", "SETUSER", "gatewarden", grant.replace("+", "-"));
      await expect(connectRedis(url)).rejects.toThrow(new RegExp(`refused.*\\b${grant.slice(1)}\\b`, "i"));
      await server.command("ACL", "SETUSER", "gatewarden", grant);
    }
    await expect(connectRedis(`${url}?prefix=other`)).rejects.toThrow("~other:*");
  });

  test("a permission that is taken away later is named, and Redis does not count as back", async () => {
    const server = await redisServer("user warden on >secret ~* +@all");
    const { redis, outages } = await limiterAt(`redis://warden:secret@127.0.0.1:${server.port}`);
    await server.command("ACL", "SETUSER", "warden", "-time");
    await expect.poll(() => outages.at(-1)).toContain("may not run TIME");
    expect(redis.isAvailable).toBe(false);
  });

  test("a distant server counts as down until timeoutMs allows for it", async () => {
    const relay = await startRelay((await redisServer()).port);
    relay.delayMs = 120;
    const url = `redis://127.0.0.1:${relay.port}`;
    expect((await limiterAt(url)).outages).toEqual([expect.stringContaining("raise timeoutMs")]);
    await sharesAcross(`${url}?timeoutMs=2000`);
    expect((await limiterAt(url, { timeoutMs: 2000 })).redis.isAvailable).toBe(true);
  });

  const CLIENTS = {
    ioredis: ({ url }) => new Redis(url),
    "ioredis, lazy, pipelined and with numbers as text": ({ url }) =>
      new Redis(url, { lazyConnect: true, enableAutoPipelining: true, stringNumbers: true, keyPrefix: "app:" }),
    "an ioredis cluster": ({ port }) => new Cluster([{ host: "127.0.0.1", port }]),
    "node-redis": ({ url }) => createClient({ url }).connect(),
    "node-redis with buffers": async ({ url }) =>
      (await createClient({ url }).connect()).withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }),
    "a node-redis cluster": ({ url }) => createCluster({ rootNodes: [{ url }] }).connect(),
  };

  test.each(Object.entries(CLIENTS))("through the app's own client, which stays open: %s", async (name, open) => {
    const client = await open(await (name.includes("cluster") ? clusterOfOne() : redisServer()));
    atEnd(() => (client.destroy ? client.destroy() : client.disconnect()));
    await sharesAcross(client);
    const [one, two] = await times(2, () => limiterAt(client));
    expect((await two.check("10.0.0.1")).allowed).toBe(false);
    await one.reset("10.0.0.1");
    await expect.poll(async () => (await two.check("10.0.0.1")).allowed).toBe(true);
    await one.redis.close();
    expect(one.outages).toEqual([]);
    expect(await client.exists("anything")).toEqual(expect.toBeOneOf([0, "0"]));
  });

  test("the app's own client is given up on while Redis is frozen, and used again after", async () => {
    const server = await redisServer();
    const client = new Redis(server.url);
    atEnd(() => client.disconnect());
    const limiter = await limiterAt(client);
    server.child.kill("SIGSTOP");
    expect((await limiter.attempt(from, () => false)).reason).toBe("wrong");
    expect(limiter.redis.isAvailable).toBe(false);
    server.child.kill("SIGCONT");
    await expect.poll(() => limiter.redis.isAvailable).toBe(true);
    expect((await limiter.check(from)).remaining).toBe(9);
  });

  test.skipIf(!OPENSSL)("rediss:// sends the server's name", async () => {
    const { cert, key } = certificateForName();
    const front = createTlsServer({ cert: readFileSync(cert), key: readFileSync(key) });
    const names = new Set();
    front.on("secureConnection", ({ servername }) => names.add(servername));
    const { port } = await startRelay((await redisServer()).port, front, "secureConnection");
    await sharesAcross(`rediss://localhost:${port}?ca=${cert}`);
    expect([...names]).toEqual(["localhost"]);
    expect((await limiterAt(`rediss://127.0.0.1:${port}?ca=${cert}`)).outages).toEqual([
      expect.stringContaining("does not match"),
    ]);
  });

  test.skipIf(!OPENSSL)("a Cluster that names its nodes by address, with a certificate for a name", async () => {
    const certificate = certificateForName();
    const port = await freePort();
    await clusterOfOne(
      `${tlsSettings(certificate, port)}\ntls-cluster yes\nuser ${SMALLEST_ACL.join(" ")} +cluster|slots`,
    );
    await sharesAcross(`rediss+cluster://gatewarden:PASSWORD@localhost:${port}?ca=${certificate.cert}`);
  });

  test.skipIf(!OPENSSL)("a Sentinel with a user of its own, over TLS", async () => {
    const certificate = certificateForName();
    const [masterPort, port] = await times(2, freePort);
    await redisServer(`${tlsSettings(certificate, masterPort)}\nuser warden on >secret ~* +@all`);
    const settings = [
      tlsSettings(certificate, port),
      "tls-replication yes",
      "user default off",
      "user watcher on >other allchannels +sentinel|get-master-addr-by-name +sentinel|sentinels",
      `sentinel monitor main 127.0.0.1 ${masterPort} 1`,
    ];
    await redisServer(settings.join("\n"), { args: ["--sentinel"] });
    const url = `rediss+sentinel://warden:secret@localhost:${port}/main?ca=${certificate.cert}&sentinelUsername=watcher`;
    await sharesAcross(`${url}&sentinelPassword=other`);
    await expect(connectRedis(`${url}&sentinelPassword=wrong`)).rejects.toThrow("Redis refused the login");
  });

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
