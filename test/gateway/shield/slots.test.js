// What a client can hold in a shield, before an upstream that answers only when the test says so.

import { createServer, request } from "node:http";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { atEnd } from "../../../harness/cleanup.js";
import { atOnce, connectParams, TOKEN, times } from "../../../harness/clients.js";
import { settle } from "../../../harness/clock.js";
import { listen } from "../../../harness/programs.js";
import { startShield } from "../../../harness/shield.js";
import { UNAUTHORIZED } from "../../../src/wire/http.ts";

const from = "203.0.113.5";
const UNREADABLE = { auth: { token: "$UNSET" }, hooks: { enabled: true, token: "$UNSET" } };

async function setUp(config) {
  /** The requests and connects that have reached the upstream, each with the means to answer it. */
  const reached = [];
  const server = createServer((req, res) => {
    if (req.url === "/healthz") return res.end();
    reached.push({ req, res, refuse: () => res.writeHead(401).end() });
  });
  const sockets = new WebSocketServer({ noServer: true });
  server.on("upgrade", (req, socket, head) => {
    if (req.headers.upgrade === "hang")
      reached.push({ refuse: () => socket.on("error", () => {}).end("HTTP/1.1 401 No\r\n\r\n") });
    else sockets.handleUpgrade(req, socket, head, (ws) => sockets.emit("connection", ws));
  });
  sockets.on("connection", (ws) => {
    ws.send('{"type":"event","event":"connect.challenge","payload":{"nonce":"n","ts":1}}');
    ws.once("message", (data) => {
      const error = { code: "INVALID_REQUEST", details: { code: "AUTH_TOKEN_MISMATCH" } };
      reached.push({
        refuse: () => ws.send(JSON.stringify({ type: "res", id: JSON.parse(data).id, ok: false, error })),
      });
    });
  });
  await listen(server);
  const shield = await startShield(server.address().port, { config });

  /** Sends a request's head through the trusted proxy. Its body and its end are the test's to send. */
  function begin(path, headers, method = "POST") {
    const all = { "x-forwarded-for": from, ...headers };
    const sent = request({
      host: "127.0.0.1",
      port: shield.port,
      localAddress: "127.0.0.2",
      path,
      method,
      headers: all,
      agent: false,
    });
    sent.on("error", () => {}).flushHeaders();
    atEnd(() => sent.destroy());
    return Object.assign(sent, { answered: new Promise((resolve) => sent.on("response", resolve)) });
  }
  /** Lets whatever is on its way arrive. */
  const quiet = () => times(3, () => shield.http("/gatewarden/").then(settle));
  const counted = () => shield.events.filter(({ type }) => type === "failure").length;
  return { shield, reached, begin, quiet, counted };
}

describe.each([
  ["hook token", "/hooks/wake", 20],
  ["secret", "/tools/invoke", 10],
])("a %s that the shield cannot read", (_name, path, allowance) => {
  const guess = { authorization: "Bearer wrong", "content-length": 2 };

  test("holds its slot however late its body or its verdict comes", async () => {
    const { shield, reached, begin, quiet } = await setUp(UNREADABLE);
    const first = await atOnce(allowance, () => begin(path, guess));
    await expect.poll(() => reached.length).toBe(allowance);
    shield.clock.advance(11_000);
    const second = await atOnce(allowance, () => begin(path, guess));
    for (const each of [...first, ...second]) each.end("{}");
    await quiet();
    for (const { refuse } of reached) refuse();
    for (const { answered } of second) expect((await answered).statusCode).toBe(429);
    expect(reached).toHaveLength(allowance);
  });

  test("holds its slot, and is counted, after its sender has left", async () => {
    const { shield, reached, begin, quiet, counted } = await setUp(UNREADABLE);
    await times(3, async () => {
      const guesses = await atOnce(allowance, () => begin(path, guess).end("{}"));
      await quiet();
      for (const each of guesses) each.destroy();
      await quiet();
      shield.clock.advance(11_000);
    });
    expect(reached).toHaveLength(allowance);
    for (const { refuse } of reached) refuse();
    await expect.poll(counted).toBe(allowance);
  });

  test("gets its slot back a minute after its sender left, if no verdict ever comes", async () => {
    const { shield, reached, begin, quiet } = await setUp(UNREADABLE);
    const guesses = await atOnce(allowance, () => begin(path, guess));
    await expect.poll(() => reached.length).toBe(allowance);
    for (const each of guesses) each.destroy();
    await quiet();
    shield.clock.advance(60_000);
    begin(path, guess);
    await expect.poll(() => reached.length).toBe(allowance + 1);
  });
});

test("a connect holds its slot after its client has been told to try again", async () => {
  const { shield, reached, quiet, counted } = await setUp(UNREADABLE);
  const guess = async () => {
    const socket = await shield.open({ from });
    return socket.call("connect", connectParams({ token: "wrong" }, await socket.event("connect.challenge")));
  };
  const first = await times(10, async (index) => {
    const reply = guess();
    await quiet();
    // Past the first eight, a client gets two upstream sockets a second.
    if (index >= 8) shield.clock.advance(500);
    return { reply };
  });
  await expect.poll(() => reached.length).toBe(10);
  shield.clock.advance(60_000);
  expect((await first[0].reply).error.message).toContain("gateway starting");
  const late = guess();
  await quiet();
  for (const { refuse } of reached) refuse();
  expect((await late).error.details.code).toBe("AUTH_RATE_LIMITED");
  expect(counted()).toBe(10);
  expect(reached).toHaveLength(10);
});

test("behind a trusted proxy one client holds 256 slow uploads and no more, and each that ends frees a place", async () => {
  const { reached, begin, quiet } = await setUp();
  const upload = (headers) => begin("/plugin/upload", { "content-length": 2, ...headers });
  const uploads = await atOnce(256, () => upload());
  for (const each of uploads) each.write("{");
  await expect.poll(() => reached.length).toBe(256);
  expect(await upload().end("{}").answered).toMatchObject({ statusCode: 503, headers: { "retry-after": "1" } });
  upload({ "x-forwarded-for": "203.0.113.6" }).end("{}");
  await expect.poll(() => reached.length).toBe(256 + 1);
  uploads[0].destroy();
  await quiet();
  upload().end("{}");
  await expect.poll(() => reached.length).toBe(256 + 2);
});

test.each([
  ["with no credential", {}],
  ["with the secret", { authorization: `Bearer ${TOKEN}` }],
])("a download %s that nobody reads for a minute is closed, and a quiet stream is not", async (_how, headers) => {
  const { shield, reached, begin, quiet } = await setUp();
  const open = async (index) => {
    const { answered } = begin("/v1/models", headers, "GET").end();
    await expect.poll(() => reached[index]).toBeDefined();
    reached[index].res.write("first");
    return [reached[index].res, await answered];
  };
  const [[unread], [silent, listener]] = await times(2, open);
  listener.resume();
  unread.write(Buffer.alloc(64 * 2 ** 20));
  await times(100, quiet);
  const wait = (seconds) => times(seconds / 5, () => shield.clock.advance(5000)).then(quiet);
  await wait(55);
  expect(unread.destroyed).toBe(false);
  await wait(15);
  await expect.poll(() => unread.destroyed).toBe(true);
  expect(silent.destroyed).toBe(false);
});

describe("a plugin's own bearer", () => {
  const own = { authorization: "Bearer the plugin's own" };

  test("keeps no slot for a long poll, and is still counted if the gateway then refuses it", async () => {
    const { shield, reached, begin, quiet, counted } = await setUp();
    await atOnce(10, () => begin("/plugin/poll", own, "GET").end());
    await expect.poll(() => reached.length).toBe(10);
    begin("/tools/invoke", { authorization: `Bearer ${TOKEN}` }).end();
    await quiet();
    shield.clock.advance(5000);
    await expect.poll(() => reached.length).toBe(11);
    reached[0].res.writeHead(401, UNAUTHORIZED.headers).end(UNAUTHORIZED.body);
    await expect.poll(counted).toBe(1);
  });

  test("of an exempt client is cancelled upstream as soon as its sender leaves", async () => {
    const { shield, reached } = await setUp();
    const sent = request({ host: "127.0.0.1", port: shield.port, path: "/plugin/poll", headers: own });
    sent.on("error", () => {}).end();
    await expect.poll(() => reached.length).toBe(1);
    sent.destroy();
    await expect.poll(() => reached[0].res.destroyed).toBe(true);
  });
});

test("a request that waits for a slot behind long jobs is not dropped as idle", async () => {
  const { shield, reached, begin, quiet } = await setUp(UNREADABLE);
  const job = () => begin("/tools/invoke", { authorization: `Bearer ${TOKEN}` }).end();
  await atOnce(10, job);
  await expect.poll(() => reached.length).toBe(10);
  job();
  await quiet();
  shield.clock.advance(20_000);
  await quiet();
  reached[0].res.end();
  await expect.poll(() => reached.length).toBe(11);
});

describe("a slow upstream", () => {
  const wait = (shield, quiet, seconds) => times(seconds / 5, () => quiet().then(() => shield.clock.advance(5000)));

  test("is given most of a minute to answer a connect", async () => {
    const { shield, reached, quiet } = await setUp();
    const connecting = shield.connect({ from, token: TOKEN });
    await expect.poll(() => reached.length).toBe(1);
    await wait(shield, quiet, 55);
    reached[0].refuse();
    expect((await connecting).code).toBe("AUTH_TOKEN_MISMATCH");
  });

  test("that is behind with an upload does not get its sender dropped as idle", async () => {
    const { shield, reached, begin, quiet } = await setUp();
    const size = 64 * 2 ** 20;
    begin("/plugin/upload", { "content-length": size }).end(Buffer.alloc(size));
    await times(100, quiet);
    await wait(shield, quiet, 30);
    expect(Buffer.concat(await reached[0].req.toArray())).toHaveLength(size);
  });

  test("is asked nothing for upgrades whose clients left while they waited in line", async () => {
    const { shield, reached, begin, quiet } = await setUp();
    const upgrade = () => begin("/desktop/observe", { connection: "Upgrade", upgrade: "hang" }, "GET").end();
    await atOnce(16, upgrade);
    await expect.poll(() => reached.length).toBe(16);
    const waiting = await atOnce(50, upgrade);
    await times(5, quiet);
    for (const each of waiting) each.socket.resetAndDestroy();
    await times(5, quiet);
    for (const { refuse } of reached) refuse();
    await times(5, quiet);
    expect(reached).toHaveLength(16);
    expect((await shield.connect({ from, token: "wrong" })).code).toBe("AUTH_TOKEN_MISMATCH");
  });

  test("has at most 1,024 authenticated requests waiting for it", async () => {
    const { reached, begin } = await setUp();
    const job = () => begin("/tools/invoke", { authorization: `Bearer ${TOKEN}` }).end();
    await times(8, async (batch) => {
      await atOnce(128, job);
      await expect.poll(() => reached.length).toBe(128 * (batch + 1));
    });
    expect((await job().answered).statusCode).toBe(503);
  });
});
