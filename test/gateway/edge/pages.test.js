// A page that its visitor happens to open must not be able to lock that visitor out.

import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser } from "../../../harness/browser.js";
import { atEnd } from "../../../harness/cleanup.js";
import { http, TOKEN, tally, times } from "../../../harness/clients.js";
import { watchChallenge } from "../../../harness/devices.js";
import { startGateway } from "../../../harness/gateway.js";
import { listen } from "../../../harness/programs.js";
import { startShield } from "../../../harness/shield.js";
import { captureWarnings } from "../../../harness/warnings.js";
import { createWarden } from "../../../src/library/adapters/node.ts";

const from = "203.0.113.5";
const MEDIA = "/__openclaw__/assistant-media";
const scopesCounted = ({ events }) => [
  ...new Set(events.filter(({ type }) => type === "failure").map(({ scope }) => scope)),
];

/** A shield whose upstream answers everything with 200, and lists what reached it. */
async function recordingShield(config) {
  const reached = [];
  const port = await listen(
    createServer((req, res) => {
      if (req.url !== "/healthz") reached.push(req.url);
      res.end();
    }),
  );
  return { reached, shield: await startShield(port, { config }) };
}

describe("a gateway credential over HTTP", () => {
  const config = { gateway: { controlUi: { allowedOrigins: ["https://ui.example"] } } };

  test.each([
    ["a cross-site page", { "sec-fetch-site": "cross-site" }],
    ["a same-site page", { "sec-fetch-site": "same-site", origin: "https://blog.example" }],
    ["a page's prefetch", { "sec-fetch-site": "none", "sec-purpose": "prefetch" }],
    ["a policy's report over plain HTTP", { origin: "http://evil.example", "content-type": "application/csp-report" }],
    ["a page over plain HTTP", { origin: "http://evil.example" }],
    ["an <img> over plain HTTP", { "user-agent": "Mozilla/5.0" }],
  ])("from %s is neither compared nor forwarded, and locks only such pages", async (_who, headers) => {
    const { shield, reached } = await recordingShield(config);
    const answers = await times(11, () => shield.http(`${MEDIA}?token=${TOKEN}`, { from, headers }));
    expect(tally(answers.map(({ status }) => status))).toEqual({ 403: 10, 429: 1 });
    expect(reached).toEqual([]);
    expect((await shield.http(`${MEDIA}?token=${TOKEN}`, { from })).status).toBe(200);
  });

  test.each([
    ["an allowed page", { "sec-fetch-site": "cross-site", origin: "https://ui.example" }],
    ["our own page", { "sec-fetch-site": "same-origin", "user-agent": "Mozilla/5.0" }],
    ["the address bar", { "sec-fetch-site": "none", "user-agent": "Mozilla/5.0" }],
    ["our own page over plain HTTP", { "user-agent": "Mozilla/5.0", host: "nas.local", referer: "http://nas.local/" }],
  ])("from %s passes", async (_who, headers) => {
    const { shield } = await recordingShield(config);
    expect((await shield.http(`${MEDIA}?token=${TOKEN}`, { from, headers })).status).toBe(200);
  });

  test("is refused from a cross-site page as a bearer too, by the embedded gateway as well", async () => {
    const page = { from, bearer: TOKEN, origin: "https://evil.example", headers: { "sec-fetch-site": "cross-site" } };
    for (const gateway of [await startGateway(), (await recordingShield()).shield]) {
      expect((await gateway.rpc("health", {}, page)).json.error.type).toBe("origin_not_allowed");
      expect((await gateway.http("/gatewarden/api/status", page)).status).toBe(403);
    }
  });
});

test("share links, media tickets and plugins' own tokens pass from any page", async () => {
  const { shield, reached } = await recordingShield();
  const page = { from, headers: { "sec-fetch-site": "cross-site" } };
  const paths = ["/share/session?token=own", `${MEDIA}?mediaTicket=own`, "/plugin/x?token=own"];
  for (const path of paths) await shield.http(path, page);
  await shield.http("/plugin/bearer", { ...page, bearer: "own" });
  expect(reached).toEqual([...paths, "/plugin/bearer"]);
});

test("a watch connect without a credential is free in a shield", async () => {
  const shield = await startShield((await startGateway()).port);
  await times(11, () => shield.http("/api/nodes/watch/connect", { from, body: "" }));
  expect(scopesCounted(shield)).toEqual([]);
});

describe.skipIf(!CHROMIUM).each([
  ["loopback, where it says who asks", "127.0.0.1"],
  ["a plain HTTP name, where it does not", "gateway.example"],
])("Chromium, at %s", (_where, host) => {
  /** Opens a stranger's page, which sends each path all that it can without a preflight. */
  async function visitEvilPage(port, paths) {
    const browser = await launchBrowser("--host-resolver-rules=MAP *.example 127.0.0.1");
    atEnd(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`http://evil.example:${await listen(createServer((_req, res) => res.end("hello")))}/`);
    const send = async (urls) => {
      for (const url of urls) {
        for (let count = 0; count < 21; count++) {
          const image = Object.assign(new Image(), { referrerPolicy: "no-referrer", src: `${url}${count}` });
          await image.decode().catch(() => {});
          Object.assign(document.body.appendChild(document.createElement("a")), { href: "#", ping: url }).click();
          await fetch(url, { method: "POST", mode: "no-cors", body: '{"auth":{"deviceToken":"x"}}' });
        }
      }
    };
    await page.evaluate(
      send,
      paths.map((path) => `http://${host}:${port}${path}`),
    );
  }

  test.each(["gateway", "shield"])("a page spends none of its visitor's allowances at a %s", async (role) => {
    const config = { auth: { rateLimit: { exemptLoopback: false } } };
    const upstream = await startGateway({ config });
    const target = role === "shield" ? await startShield(upstream.port, { config }) : upstream;
    const paths = [
      `${MEDIA}?token=`,
      "/api/nodes/watch/challenge?",
      "/api/nodes/watch/connect?",
      "/hooks/wake?",
      "/api/v1/admin/rpc?",
    ];
    await visitEvilPage(target.port, paths);
    expect(scopesCounted(target)).toEqual(["refused-origin"]);
    expect(await target.tryConnect({ token: TOKEN })).toBe("ok");
    expect((await watchChallenge(target)).status).toBe(200);
  });

  test("a page does not lock its visitor out of a warden", async () => {
    captureWarnings();
    const login = createWarden().login({ verify: (req) => req.headers.password === "right" });
    const port = await listen(createServer(login((_req, res) => res.end("in"))));
    await visitEvilPage(port, ["/login?"]);
    expect((await http(port, "/login", { headers: { password: "right" } })).text).toBe("in");
  });
});
