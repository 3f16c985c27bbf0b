import { once } from "node:events";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import { Writable } from "node:stream";
import { expect, test } from "vitest";
import { atEnd } from "../../../harness/cleanup.js";
import { atOnce, HOOK_TOKEN, TOKEN } from "../../../harness/clients.js";
import { ManualClock, settle } from "../../../harness/clock.js";
import { startGateway } from "../../../harness/gateway.js";
import { UnauthenticatedSockets } from "../../../src/gateway/edge/unauthenticated-sockets.ts";

const MIB = 2 ** 20;

async function rawSocket(port, text, localAddress) {
  const socket = connect({ port, host: "127.0.0.1", localAddress }).on("error", () => {});
  atEnd(() => socket.destroy());
  const raw = { socket, text: "", closed: new Promise((resolve) => socket.on("close", resolve)) };
  socket.on("data", (chunk) => (raw.text += chunk));
  await once(socket, "connect");
  socket.write(text);
  return raw;
}

test("a frame may be 25 MiB after authentication, and no more", async () => {
  const gateway = await startGateway();
  const admin = await gateway.admin();
  expect((await admin.call("health", '[,\\"'.repeat(4 * MIB))).ok).toBe(true);
  admin.call("health", "x".repeat(25 * MIB));
  expect((await admin.closed).code).toBe(1009);
});

test("a frame of nothing but brackets is refused unparsed", async () => {
  const admin = await (await startGateway()).admin();
  admin.ws.send("[".repeat(2 * MIB));
  expect(await admin.closed).toEqual({ code: 1009, reason: "too many values in one frame" });
});

test("an unauthenticated socket has fifteen seconds, whatever it is doing", async () => {
  const gateway = await startGateway();
  const silent = await rawSocket(gateway.port, "");
  const dripping = await rawSocket(gateway.port, "GET / HTTP/1.1\r\nHo");
  const idle = await gateway.open();
  const admin = await gateway.admin();
  gateway.clock.advance(14_999);
  await admin.ask("health");
  expect(silent.socket.destroyed).toBe(false);
  expect(idle.ws.readyState).toEqual(idle.ws.OPEN);
  gateway.clock.advance(1);
  await Promise.all([silent.closed, dripping.closed]);
  expect(await idle.closed).toEqual({ code: 1000, reason: "" });
  expect((await admin.call("health")).ok).toBe(true);
});

test("a /64 may hold 256 unauthenticated sockets; authenticating frees a place; loopback has no cap", async () => {
  const gateway = await startGateway();
  const sockets = await atOnce(256, (index) => gateway.open({ from: `2001:db8::${index + 1}` }));
  await expect(gateway.open({ from: "2001:db8::ffff" })).rejects.toMatchObject({
    status: 503,
    headers: { "retry-after": "1" },
  });
  expect(await gateway.tryConnect({ from: "2001:db8:0:1::1", token: TOKEN })).toBe("ok");
  await sockets[0].ask("connect", {
    minProtocol: 4,
    maxProtocol: 4,
    client: { id: "cli", mode: "cli", version: "1", platform: "x" },
    auth: { token: TOKEN },
  });
  await gateway.open({ from: "2001:db8::ffff" });
  expect(await atOnce(300, () => gateway.open())).toHaveLength(300);
});

test("a direct peer's cap counts sockets that have sent nothing", async () => {
  const gateway = await startGateway({
    config: { gateway: { trustedProxies: [] }, auth: { rateLimit: { exemptLoopback: false } } },
  });
  await atOnce(256, () => rawSocket(gateway.port, ""));
  const extra = await rawSocket(gateway.port, "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
  await extra.closed;
  expect(extra.text).toMatch(/^HTTP\/1.1 503 .*Too many unauthenticated sockets$/s);
});

test("past the cap on all of them, the oldest is dropped", () => {
  const unauthenticated = new UnauthenticatedSockets(new ManualClock());
  const sockets = Array.from({ length: unauthenticated.capacity + 2 }, () => new Writable());
  for (const socket of sockets) unauthenticated.add(socket, undefined);
  expect(unauthenticated.size).toBe(unauthenticated.capacity);
  expect(sockets.filter(({ destroyed }) => destroyed)).toHaveLength(2);
  expect(sockets.findIndex(({ destroyed }) => !destroyed)).toBe(2);
  expect(unauthenticated.capacity).toBeLessThanOrEqual(8192);
});

test("a client that never reads is closed as a slow consumer", async () => {
  let calls = 0;
  const gateway = await startGateway({ modules: [(host) => host.method("big", {}, () => ++calls && "x".repeat(MIB))] });
  const admin = await gateway.admin();
  admin.ws.pause();
  for (let count = 0; count < 100; count++) admin.call("big");
  await expect.poll(() => calls).toBeGreaterThan(50);
  await settle();
  admin.ws.resume();
  expect(await admin.closed).toEqual({ code: 1008, reason: "slow consumer" });
  expect(admin.frames.length).toBeLessThan(70);
});

test("a reader that falls behind and catches up gets every reply, in order", async () => {
  let calls = 0;
  const gateway = await startGateway({
    modules: [(host) => host.method("count", {}, () => `${++calls}\né`.padEnd(500))],
  });
  const admin = await gateway.admin();
  admin.ws.pause();
  for (let id = 1; id <= 40_000; id++) admin.ws.send(`{"type":"req","id":"${id}","method":"count"}`);
  await expect.poll(() => calls).toBe(40_000);
  admin.ws.resume();
  const handshakeFrames = 2;
  await expect.poll(() => admin.frames.length).toBe(handshakeFrames + 40_000);
  expect(
    admin.frames
      .slice(handshakeFrames)
      .filter(({ id, payload }, index) => id !== String(index + 1) || payload.trim() !== `${id}\né`),
  ).toEqual([]);
});

test("a frame in hundreds of fragments is refused before authentication, and taken after", async () => {
  const gateway = await startGateway();
  const stranger = await gateway.open();
  const admin = await gateway.admin();
  for (const { ws } of [stranger, admin]) {
    for (let count = 0; count < 200; count++) ws.send(" ", { fin: false });
    ws.send('{"type":"req","id":"pieces","method":"health"}');
  }
  expect((await stranger.closed).code).toBe(1008);
  expect((await admin.frame(({ id }) => id === "pieces")).ok).toBe(true);
});

test("a stranger's pings are answered, but not for ever", async () => {
  const stranger = await (await startGateway()).open();
  stranger.ws.ping();
  await once(stranger.ws, "pong");
  for (let count = 0; count < 64; count++) stranger.ws.ping();
  expect((await stranger.closed).code).toBe(1006);
});

test("requests may be pipelined, up to a limit", async () => {
  const gateway = await startGateway();
  const request = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n";
  const modest = await rawSocket(gateway.port, "");
  for (let round = 1; round <= 25; round++) {
    modest.socket.write(request.repeat(200));
    await expect.poll(() => modest.text.split("200 OK").length - 1).toBe(200 * round);
  }
  const greedy = await rawSocket(gateway.port, request.repeat(1000));
  await greedy.closed;
  expect(greedy.text.split("200 OK").length).toBeLessThan(300);
});

test("bodies stop at 256 KiB and 1 MiB, declared or chunked", async () => {
  const gateway = await startGateway();
  const sized = (bytes, object) => JSON.stringify(object).padEnd(bytes);
  for (const headers of [{}, { "transfer-encoding": "chunked", connection: "keep-alive" }]) {
    for (const [extra, status] of [
      [0, 200],
      [1, 413],
    ]) {
      expect((await gateway.hook({ headers, body: sized(MIB / 4 + extra, { text: "x" }) })).status).toBe(status);
      expect(
        (
          await gateway.rpc(
            "health",
            {},
            { headers: { connection: "keep-alive", ...headers }, body: sized(MIB + extra, { method: "health" }) },
          )
        ).status,
      ).toBe(status);
    }
  }
});

test("a body has thirty seconds, and a refused one is not waited for", async () => {
  const gateway = await startGateway();
  const start = (token) =>
    rawSocket(
      gateway.port,
      `POST /hooks/wake HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\nContent-Length: 99\r\n\r\n{`,
    );
  const slow = await start(HOOK_TOKEN);
  const wrong = await start("wrong");
  await expect.poll(() => wrong.text).toContain("401");
  gateway.clock.advance(30_000);
  await slow.closed;
  expect(slow.text).toMatch(/408.*request body timeout/s);
});

test("a hook is not acknowledged while its output is stuck or broken", async () => {
  const callbacks = [];
  const hookOutput = new Writable({ write: (_chunk, _encoding, done) => callbacks.push(done) }).on("error", () => {});
  const gateway = await startGateway({ hookOutput });
  const answer = gateway.hook();
  await expect.poll(() => callbacks.length).toBe(1);
  callbacks[0](new Error("EPIPE"));
  expect((await answer).status).toBe(503);
});

test("garbage and disconnects at every byte cause no fault", async () => {
  const gateway = await startGateway();
  const upgrade =
    "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
  const scripts = [
    `${upgrade}\r\n\xff\xff\xff\xff`,
    `${upgrade}X-Forwarded-For: nobody\r\n\r\n`,
    `POST /hooks/wake HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${HOOK_TOKEN}\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n{"tex\r\nzz`,
    "GET //[ HTTP/1.1\r\nHost: x\r\n\r\nCONNECT a:1 HTTP/1.1\r\n\r\n",
  ];
  for (const script of scripts) {
    for (let length = 0; length <= script.length; length++) {
      const { socket } = await rawSocket(gateway.port, script.slice(0, length));
      await settle();
      socket.resetAndDestroy();
    }
  }
  expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  expect(gateway.logs.filter(({ level }) => level === "error")).toEqual([]);
});

test("each request gives a keep-alive socket its fifteen seconds again", async () => {
  const gateway = await startGateway();
  const probe = await rawSocket(gateway.port, "");
  for (let round = 1; round <= 3; round++) {
    probe.socket.write("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
    await expect.poll(() => probe.text.split("200 OK").length - 1).toBe(round);
    gateway.clock.advance(14_999);
  }
  gateway.clock.advance(1);
  await probe.closed;
  expect(Number(/Keep-Alive: timeout=(\d+)/.exec(probe.text)[1])).toBeLessThan(15);
});

test("a proxy's idle connection is kept for longer than the 60 seconds for which nginx pools it", async () => {
  const gateway = await startGateway();
  const request = "GET /healthz HTTP/1.1\r\nHost: x\r\nX-Forwarded-For: 203.0.113.5\r\n\r\n";
  const proxy = await rawSocket(gateway.port, request);
  const answers = () => proxy.text.split("200 OK").length - 1;
  await expect.poll(answers).toBe(1);
  gateway.clock.advance(64_999);
  proxy.socket.write(request);
  await expect.poll(answers).toBe(2);
  gateway.clock.advance(65_000);
  await proxy.closed;
});

test("a slow reader of a large reply answers pings as it reads, and is not dropped", async () => {
  const reply = "é".repeat(10 * 2 ** 20);
  const gateway = await startGateway({ modules: [(host) => host.method("large", {}, () => reply)] });
  const admin = await gateway.admin();
  const reading = admin.ask("large");
  // The client stops after each 4 MiB, and a ping interval passes.
  for (let part = 1; part <= 4; part++) {
    await new Promise((resolve) => {
      const stop = () => admin.ws._socket.bytesRead > part * 4 * 2 ** 20 && resolve(admin.ws.off("ping", stop).pause());
      admin.ws.on("ping", stop).resume();
    });
    await gateway.http("/healthz");
    gateway.clock.advance(25_000);
  }
  admin.ws.resume();
  expect((await reading) === reply).toBe(true);
  expect((await admin.call("health")).ok).toBe(true);
});

const HAS_IPV6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === "::1");

test.skipIf(!HAS_IPV6)(
  "IPv6: it listens on both loopback addresses, and a proxy that is trusted at one is trusted at the other",
  async () => {
    const gateway = await startGateway();
    const headers = { "x-forwarded-for": "203.0.113.5" };
    expect((await fetch(`http://[::1]:${gateway.port}/readyz`, { headers })).status).toBe(200);
  },
);
