// What the shield passes on, seen by an upstream that only records and echoes.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { atEnd } from "../../../harness/cleanup.js";
import { atOnce, TOKEN, tally, times } from "../../../harness/clients.js";
import { settle } from "../../../harness/clock.js";
import { freePort, listen } from "../../../harness/programs.js";
import { startShield } from "../../../harness/shield.js";
import { newToken } from "../../../src/guard/secret.ts";
import { UNAUTHORIZED } from "../../../src/wire/http.ts";

const from = "203.0.113.5";
const MIB = 2 ** 20;

async function setUp(config) {
  const seen = [];
  const sockets = [];
  const server = createServer(async (req, res) => {
    if (req.url === "/stream") return void req.pipe(res);
    seen.push({ url: req.url, headers: req.headers, body: Buffer.concat(await req.toArray()).toString() });
    const checksSecret = req.url === "/plugin/gateway-auth" || req.url.includes("config.json");
    if (checksSecret && req.headers.authorization !== `Bearer ${TOKEN}`)
      res.writeHead(401, UNAUTHORIZED.headers).end(UNAUTHORIZED.body);
    else
      res
        .writeHead(req.url === "/plugin/refuses" ? 401 : 200, {
          "set-cookie": ["a=1", "b=2"],
          connection: "x-back",
          "x-back": "1",
        })
        .end("upstream");
  });
  const gateway = new WebSocketServer({ noServer: true });
  server.on("upgrade", (req, socket, head) => {
    seen.push({ url: req.url, headers: req.headers });
    socket.on("error", () => {});
    atEnd(() => socket.destroy());
    if (req.url === "/refused") return socket.end("HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno");
    if (req.headers.upgrade === "custom")
      return (
        socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: custom\r\nConnection: Upgrade\r\n\r\n") &&
        socket.pipe(socket)
      );
    gateway.handleUpgrade(req, socket, head, (ws) => {
      sockets.push(ws);
      ws.send('{"type":"event","event":"connect.challenge","payload":{"nonce":"n","ts":1,"novel":true}}');
      ws.once("message", (data) => {
        seen.push({ connect: JSON.parse(data) });
        ws.send(
          JSON.stringify({ type: "res", id: JSON.parse(data).id, ok: true, payload: { auth: { method: "token" } } }),
        );
      });
    });
  });
  await listen(server);
  const shield = await startShield(server.address().port, { config });
  async function raw(text) {
    const socket = connect({ port: shield.port, host: "127.0.0.1", localAddress: "127.0.0.2" });
    atEnd(() => socket.destroy());
    const result = { socket, text: "" };
    socket
      .on("data", (chunk) => (result.text += chunk))
      .write(text.replace("\r\n", `\r\nHost: x\r\nX-Forwarded-For: ${from}\r\n`));
    return result;
  }
  return { shield, seen, sockets, raw, counted: () => shield.events.filter(({ type }) => type === "failure").length };
}

test("the upstream hears of one client, whatever headers were sent, and of no credential of ours", async () => {
  const { shield, seen } = await setUp();
  const headers = {
    forwarded: "for=127.0.0.1",
    "x-real-ip": "127.0.0.1",
    "x-forwarded-port": "1",
    "tailscale-user-login": "root",
    "x-kept": "yes",
  };
  const answer = await shield.http("/any/route?a=%20b", {
    from: `127.0.0.1, ${from}`,
    headers: { ...headers, connection: "x-forwarded-for" },
  });
  await shield.connect({ from, token: TOKEN, headers: { ...headers, authorization: "Bearer guess" } });
  for (const { headers: got } of seen.slice(0, 2)) {
    expect(Object.keys(got).filter((name) => /forward|real|tailscale|authorization/.test(name))).toEqual([
      "x-forwarded-for",
    ]);
    expect(got).toMatchObject({ "x-forwarded-for": from, "x-kept": "yes", host: `127.0.0.1:${shield.port}` });
  }
  expect(seen[0].url).toBe("/any/route?a=%20b");
  expect(answer.text).toBe("upstream");
  expect(answer.headers["set-cookie"]).toEqual(["a=1", "b=2"]);
});

test("a request cannot be smuggled in a body, or behind a refused upgrade", async () => {
  const { seen, raw } = await setUp();
  const hidden = "GET /as-local HTTP/1.1\r\nHost: x\r\n\r\n";
  const tries = [
    `GET /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n${hidden.length.toString(16)}\r\n${hidden}\r\n0\r\n\r\n`,
    `GET /b HTTP/1.1\r\nConnection: content-length\r\nContent-Length: ${hidden.length}\r\n\r\n${hidden}`,
    `GET /refused HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: custom\r\n\r\n${hidden}`,
  ];
  for (const text of tries)
    await expect
      .poll(
        (
          (sent) => async () =>
            (await sent).text
        )(raw(text)),
      )
      .toMatch(/upstream|no$/);
  expect(seen.map(({ url, body }) => [url, body])).toEqual([
    ["/a", hidden],
    ["/b", hidden],
    ["/refused", undefined],
  ]);
});

test("bodies stream both ways", async () => {
  const { shield } = await setUp();
  const sending = request({ port: shield.port, host: "127.0.0.1", path: "/stream", method: "POST", agent: false });
  sending.write("first");
  const [response] = await once(sending, "response");
  expect(String(await once(response, "data"))).toBe("first");
  for (const piece of ["second", "third"]) {
    shield.clock.advance(14_000);
    sending.write(piece);
    expect(String(await once(response, "data"))).toBe(piece);
  }
  response.pause();
  sending.end("last");
  expect(String(await response.toArray())).toBe("last");
});

test("unknown params, frames and close codes pass unchanged", async () => {
  const { shield, seen, sockets } = await setUp();
  const client = await shield.connect({
    from,
    token: TOKEN,
    params: { novel: 1, maxProtocol: 9 },
    client: { id: "future-app" },
  });
  expect(client.frames[0].payload.novel).toBe(true);
  expect(seen[1].connect.params.novel).toBe(1);
  sockets[0].on("message", (data, binary) => sockets[0].send(data, { binary }));
  client.ws.send(Buffer.alloc(MIB, 255));
  expect((await client.frame(({ binary }) => binary)).binary.equals(Buffer.alloc(MIB, 255))).toBe(true);
  const pongs = [];
  sockets[0].on("pong", (data) => pongs.push(String(data))).ping("alive?");
  await expect.poll(() => pongs).toContain("alive?");
  sockets[0].close(4567, "their reason");
  expect(await client.closed).toEqual({ code: 4567, reason: "their reason" });

  (await shield.admin()).ws.close(4321, "our reason");
  expect((await once(sockets[1], "close")).map(String)).toEqual(["4321", "our reason"]);
});

test("a client that does not read holds the upstream back, and loses nothing", async () => {
  const { shield, sockets } = await setUp();
  const client = await shield.admin();
  client.ws.pause();
  for (let count = 0; count < 80; count++) sockets[0].send(Buffer.alloc(MIB));
  await times(500, settle);
  expect(sockets[0].bufferedAmount).toBeGreaterThan(30 * MIB);
  client.ws.resume();
  await expect.poll(() => client.frames.length).toBe(82);
});

test.each(["/desktop/observe", "/plugins/voice/stream"])("an upgrade at %s is tunnelled as bytes", async (path) => {
  const { raw, shield } = await setUp();
  const tunnel = await raw(`GET ${path} HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: custom\r\n\r\nearly `);
  await expect.poll(() => tunnel.text).toMatch(/^HTTP\/1.1 101 .*\r\n\r\nearly $/s);
  shield.clock.advance(60_000);
  tunnel.socket.write("late");
  await expect.poll(() => tunnel.text).toMatch(/early late$/);
});

test.each([
  "/tools/invoke",
  "/v1/models/x",
  "/api/channels/x",
  "/api/users/x/avatar/",
  "/sessions/a/history",
  "/ui/control-ui-config.json",
  "/ui/__openclaw__/plugin-icon/x",
  "/x/../v1/responses",
  "//host/tools/invoke",
  "http://host/tools/invoke",
  "/__openclaw__/cap/x/tools/invoke",
  "/hooks/wake",
  "/__openclaw__/cap/x//host/hooks/wake",
])("a guess at %s is counted, and stays here", async (path) => {
  const { shield, seen, counted } = await setUp({ gateway: { controlUi: { basePath: "/ui/" } } });
  expect(
    (await shield.http(path, { from, method: "POST", headers: { authorization: "\xa0bEARER wrong" } })).status,
  ).toBe(401);
  expect(counted()).toBe(1);
  expect(seen).toEqual([]);
});

test("so is one in the media route's query", async () => {
  const { shield, seen, counted } = await setUp();
  const statuses = await times(
    2,
    async (index) =>
      (await shield.http(`/__openclaw__/assistant-media?token=${index ? TOKEN : "wrong"}`, { from })).status,
  );
  expect(statuses).toEqual([401, 200]);
  expect(counted()).toBe(1);
  expect(seen).toHaveLength(1);
});

test("a probe loses any bearer but the secret, and under a lock that too", async () => {
  const { shield, seen, counted } = await setUp();
  for (const bearer of [TOKEN, ...Array(10).fill("wrong"), TOKEN])
    expect((await shield.http("/readyz", { from, bearer })).status).toBe(200);
  expect(seen.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${TOKEN}`, ...Array(11).fill(undefined)]);
  expect(counted()).toBe(10);
});

test("polling a probe with the secret clears nothing", async () => {
  const { shield } = await setUp();
  const statuses = await times(11, async () => {
    await shield.http("/readyz", { from, bearer: TOKEN });
    return (await shield.http("/v1/models", { from, bearer: "wrong" })).status;
  });
  expect(tally(statuses)).toEqual({ 401: 10, 429: 1 });
});

test("what could be a device token is counted from the verdict, and not forwarded under a lock", async () => {
  const { shield, seen } = await setUp();
  const answers = await times(12, () => shield.http("/control-ui-config.json", { from, bearer: newToken() }));
  expect(tally(answers.map(({ status }) => status))).toEqual({ 401: 10, 429: 2 });
  expect(seen).toHaveLength(10);
});

test("a plugin's own bearer passes free; one that the gateway refuses is counted; under a lock only the first goes up", async () => {
  const { shield, seen, counted } = await setUp();
  const status = async (path, bearer) => (await shield.http(`/plugin/${path}`, { from, bearer })).status;
  expect(await status("accepts", "own")).toBe(200);
  expect(await status("refuses", "own")).toBe(401);
  expect(await status("gateway-auth", TOKEN)).toBe(200);
  expect(counted()).toBe(0);
  expect(seen[0].headers.authorization).toBe("Bearer own");
  await times(10, () => status("gateway-auth", "wrong"));
  expect(counted()).toBe(10);
  const seenBefore = seen.length;
  expect(await status("gateway-auth", TOKEN)).toBe(429);
  expect(await status("gateway-auth", "wrong")).toBe(429);
  expect(await status("accepts", "own")).toBe(200);
  const sinceTheLock = seen.slice(seenBefore).filter(({ headers }) => headers.authorization);
  expect(sinceTheLock).toMatchObject([{ url: "/plugin/accepts" }]);
});

test("a bearer of Unicode white space is a guess, as it is upstream", async () => {
  const { shield, seen, counted } = await setUp();
  expect((await shield.http("/v1/models", { from, bearer: "\xe2\x80\x83" })).status).toBe(401);
  expect(counted()).toBe(1);
  expect(seen).toEqual([]);
});

test("twenty upgrades at once to a new plugin path are all tunnelled", async () => {
  const { raw } = await setUp();
  const tunnels = await atOnce(20, (index) =>
    raw(`GET /calls/${index} HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: custom\r\n\r\nhello`),
  );
  await expect.poll(() => tunnels.filter(({ text }) => text.endsWith("hello")).length).toBe(20);
});

test("a locked client can still load open routes, and open a plugin's socket", async () => {
  const { shield, raw } = await setUp();
  await shield.lock({ from });
  const statuses = await times(400, async () => (await shield.http("/assets/app.js", { from })).status);
  expect(tally(statuses)).toEqual({ 200: 400 });
  const tunnel = await raw("GET /calls HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: custom\r\n\r\nhello");
  await expect.poll(() => tunnel.text).toMatch(/hello$/);
});

test("a locked client's upgrades at new paths reach the upstream twice a second", async () => {
  const { shield, seen } = await setUp();
  await shield.lock({ from });
  const codes = await times(20, (index) => shield.tryConnect({ from, token: "wrong", path: `/new/${index}` }));
  expect(tally(codes)).toEqual({ AUTH_RATE_LIMITED: 20 });
  expect(seen.filter(({ url }) => url?.startsWith("/new/"))).toHaveLength(2);
});

test("a trusted proxy's protocol and host are passed on, and headers that Connection names are not", async () => {
  const { shield, seen } = await setUp();
  const publicUrl = { "x-forwarded-proto": "https", "x-forwarded-host": "gateway.example" };
  const headers = { ...publicUrl, connection: "X-Hop, authorization", "x-hop": "1" };
  const answer = await shield.http("/v1/models", { from, bearer: TOKEN, headers });
  expect(seen[0].headers).toMatchObject({ ...publicUrl, authorization: `Bearer ${TOKEN}` });
  expect(seen[0].headers).not.toHaveProperty("x-hop");
  expect(answer.headers).not.toHaveProperty("x-back");
});

test("a slow reader's progress reaches the upstream as pongs, and so does a slow sender's", async () => {
  const { shield, sockets } = await setUp();
  const client = await shield.admin();
  let pongs = 0;
  sockets[0].on("pong", () => pongs++);
  // Neither of these frames is ever finished.
  sockets[0]._socket.write(Buffer.concat([Buffer.from([0x82, 127, 0, 0, 0, 0, 1, 0, 0, 0]), Buffer.alloc(MIB)]));
  await expect.poll(() => pongs).toBeGreaterThanOrEqual(3);
  pongs = 0;
  client.ws._socket.write(Buffer.concat([Buffer.from([0x82, 255, 0, 0, 0, 0, 1, 0, 0, 0]), Buffer.alloc(MIB)]));
  await expect.poll(() => pongs).toBeGreaterThanOrEqual(3);
});

test("a reader that is behind gets all that a crashed upstream had sent", async () => {
  const { shield, sockets } = await setUp();
  const client = await shield.admin();
  client.ws.pause();
  await new Promise((resolve) => sockets[0].send(Buffer.alloc(100_000), resolve));
  sockets[0].terminate();
  await times(50, settle);
  client.ws.resume();
  expect((await client.frame(({ binary }) => binary)).binary).toHaveLength(100_000);
  expect((await client.closed).code).toBe(1006);
});

test("a close frame that the protocol forbids ends that connection only", async () => {
  const { shield, sockets } = await setUp();
  const client = await shield.admin();
  sockets[0]._socket.write(Buffer.from([0x88, 2, 0, 1]));
  await client.closed;
  expect(await shield.tryConnect({ token: TOKEN })).toBe("ok");
});

test("a tunnel whose far end turns out to be the gateway is cut before it can answer", async () => {
  const { raw } = await setUp();
  const tunnel = await raw("GET /slow HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: custom\r\n\r\n");
  await expect.poll(() => tunnel.text).toContain("101");
  // The upstream echoes, so this comes back as if it had sent it.
  tunnel.socket.write('{"type":"event","event":"connect.challenge"}');
  await once(tunnel.socket, "close");
  expect(tunnel.text).not.toContain("challenge");
});

test("an upgrade's query reaches the upstream whole", async () => {
  const { shield, seen } = await setUp();
  await shield.connect({ token: TOKEN, path: "/?next=/a?b=1" });
  expect(seen.map(({ url }) => url)).toContain("/?next=/a?b=1");
});

test.each([
  ["127.0.0.1", "127.0.0.1"],
  ["127.0.0.1", "localhost"],
  ["0.0.0.0", "127.0.0.1"],
])("a shield on %s does not start with its own port at %s as the upstream", async (bind, host) => {
  const port = await freePort();
  await expect(startShield(port, { bind, port, upstream: `ws://${host}:${port}` })).rejects.toThrow("own address");
});
