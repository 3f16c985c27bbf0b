import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { newDevice, TOKEN, times } from "../../../harness/clients.js";
import { settle } from "../../../harness/clock.js";
import { startGateway } from "../../../harness/gateway.js";
import { freePort, listen } from "../../../harness/programs.js";
import { REDIS, redisServer } from "../../../harness/redis.js";
import { serve } from "../../../harness/serve.js";
import { shieldBefore } from "../../../harness/shield.js";

const THIEF = "203.0.113.5";
const PATH = "/hooks/a-private-path";
const DIGEST_MS = 600_000;

/** A receiver that answers with `status`, or never if that is 0. */
async function startReceiver(status = 204) {
  const posts = [];
  const server = createServer(async (req, res) => {
    posts.push({ headers: req.headers, body: await json(req) });
    if (status) res.writeHead(status).end();
  });
  const url = `http://127.0.0.1:${await listen(server)}${PATH}`;
  return { url, posts, texts: () => posts.map(({ body }) => body.text) };
}

describe.each([
  ["a gateway", (options) => startGateway(options).then((gateway) => ({ gateway, upstream: gateway }))],
  [
    "a shield",
    (options) =>
      startGateway().then(async (upstream) => ({ upstream, gateway: await shieldBefore(upstream, options) })),
  ],
])("on %s", (_kind, start) => {
  test("the secret from a new address is told once, and again after the secret has changed", async () => {
    const { url, texts } = await startReceiver();
    const { gateway, upstream } = await start({ notify: [url] });
    await gateway.api("allow", { client: THIEF });
    await times(3, () => gateway.rpc("health", {}, { from: THIEF }));
    await expect.poll(texts).toEqual([expect.stringContaining(`used from a new address, ${THIEF}`)]);

    upstream.edit({ auth: { token: `${TOKEN}-new` } });
    gateway.standStill();
    await gateway.connect({ from: THIEF, token: `${TOKEN}-new` });
    gateway.clock.advance(3000);
    await expect.poll(texts).toHaveLength(2);
    expect(texts()[1]).toContain(`${THIEF}, by the CLI`);
  });

  test("a thief is told of before his device is approved, and the device when it gets in", async () => {
    // Shaped like a device token, so that a shield leaves the verdict to its upstream.
    const token = "a".repeat(43);
    const { url, texts } = await startReceiver();
    const { gateway, upstream } = await start({ notify: [url] });
    upstream.edit({ auth: { token } });
    gateway.standStill();
    const thief = { from: THIEF, token, device: newDevice() };
    const { requestId } = (await gateway.connect(thief)).error.details;
    await expect.poll(texts).toEqual([expect.stringContaining("new address")]);
    await upstream.rpc("device.pair.approve", { requestId }, { bearer: token });
    await times(2, () => gateway.connect(thief));
    gateway.clock.advance(3000);
    await expect.poll(texts).toHaveLength(2);
    expect(texts()[1].match(/A new device got in from 203\.0\.113\.5/g)).toHaveLength(1);
  });
});

test("a login that is still waiting for its message is told at a stop", async () => {
  const { url, texts } = await startReceiver();
  const gateway = await startGateway({ notify: [url] });
  await gateway.rpc("health", {}, { from: "192.0.2.1" });
  await expect.poll(texts).toHaveLength(1);
  await gateway.rpc("health", {}, { from: THIEF });
  await gateway.close();
  expect(texts()[1]).toContain(THIEF);
});

test("an IPv6 host that changes its address within its /64 is not new", async () => {
  const gateway = await startGateway();
  await times(3, (host) => gateway.rpc("health", {}, { from: `2001:db8::${host + 1}` }));
  expect(gateway.events.filter(({ type }) => type === "login")).toHaveLength(1);
});

test("locks come in one digest in ten minutes, in which a page's origin makes no link or mention", async () => {
  const { url, posts, texts } = await startReceiver();
  const gateway = await startGateway({ notify: [url.replace("//", "//user:pass@")] });
  await gateway.lock({ from: THIEF });
  await expect.poll(texts).toEqual([expect.stringContaining(`1 lock started: ${THIEF}.`)]);
  await gateway.lock({ origin: "app://@everyone <!channel> [x](https://evil.example)" });
  await gateway.lock({ from: "192.0.2.1" });
  gateway.clock.advance(DIGEST_MS - 1);
  await settle();
  expect(posts).toHaveLength(1);
  gateway.clock.advance(1);
  await expect.poll(texts).toHaveLength(2);

  const { headers, body } = posts[1];
  expect(body.text).toContain("2 locks started");
  expect(body.text).not.toMatch(/[@<>[\]]|:\/\/|evil\.example/);
  expect(body).toMatchObject({ content: body.text, allowed_mentions: { parse: [] }, mrkdwn: false });
  expect(headers).toMatchObject({ authorization: `Basic ${btoa("user:pass")}`, "x-message": "{{.text}}" });
});

test("an outage is told once it has lasted a minute", async () => {
  const { url, texts } = await startReceiver();
  const upstream = await startGateway();
  const shield = await shieldBefore(upstream, { notify: [url] });
  await upstream.close();
  await expect.poll(() => shield.events.at(-1)?.type).toBe("outage");
  shield.clock.advance(59_999);
  await settle();
  expect(texts()).toEqual([]);
  shield.clock.advance(1);
  await expect.poll(texts).toEqual([expect.stringContaining("OpenClaw has not answered for 1m")]);
});

test.skipIf(!REDIS)("Redis: a fleet tells of an address once, and of a Redis that stays down", async () => {
  const { url, texts } = await startReceiver();
  const server = await redisServer();
  const gateways = await times(2, () => startGateway({ redis: server.url, notify: [url] }));
  for (const gateway of gateways) {
    await gateway.rpc("health", {}, { from: THIEF });
    await expect.poll(() => gateway.events.length).toBe(1);
  }
  expect(gateways.map(({ events }) => events[0].isNew)).toEqual([true, false]);
  await server.stop();
  await expect.poll(() => gateways[0].events.at(-1).type).toBe("outage");
  gateways[0].clock.advance(60_000);
  await expect.poll(() => texts().at(-1)).toContain("Redis has not answered");
});

test("receivers that hang, fail or are gone hold up nobody, get four tries, and are logged without their URL", async () => {
  const [hanging, failing, refusing, good] = await Promise.all([0, 500, 404, 200].map(startReceiver));
  const gone = `http://127.0.0.1:${await freePort()}${PATH}`;
  const gateway = await startGateway({ notify: [hanging.url, failing.url, refusing.url, gone, good.url] });
  expect((await gateway.rpc("health", {}, { from: THIEF })).status).toBe(200);
  await expect.poll(() => [good, hanging, refusing].map(({ posts }) => posts.length)).toEqual([1, 1, 1]);
  const undelivered = () => gateway.logs.filter(({ msg }) => msg === "an alert was not delivered");
  await expect.poll(() => gateway.clock.advance(1000) ?? undelivered().length).toBe(4);
  expect([failing, refusing, good].map(({ posts }) => posts.length)).toEqual([4, 1, 1]);
  expect(JSON.stringify(gateway.logs)).not.toContain(PATH);
});

test("the command sends, and does not repeat a bad URL", async () => {
  const { url, texts } = await startReceiver();
  const gateway = await serve(["--notify", `${url}?tags=a,b`]);
  await gateway.rpc("health", {}, { from: THIEF });
  await expect.poll(texts).toHaveLength(1);
  const { stderr } = await gateway.cli("serve", "--state-dir", "other", "--notify", `ntfy.example${PATH}`);
  expect(stderr).toContain("--notify must be");
  expect(stderr).not.toContain(PATH);
  await expect(startGateway({ notify: [url.replace("//", "//me:100%sure@")] })).rejects.toThrow("%25");
});
