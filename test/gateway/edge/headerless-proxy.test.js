// A real nginx that does not say who its clients are.

import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { clientsOf, http, newDevice, TOKEN, tally, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { listen } from "../../../harness/programs.js";
import { NGINX, startHeaderlessNginx } from "../../../harness/proxies.js";
import { startShield } from "../../../harness/shield.js";
import { captureWarnings } from "../../../harness/warnings.js";
import { createWarden } from "../../../src/library/adapters/node.ts";

const MISMATCH = "AUTH_TOKEN_MISMATCH";
const LOCKED = "AUTH_RATE_LIMITED";
const ONLY_HOST =
  'proxy_http_version 1.1; proxy_set_header Host gateway.example; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection "upgrade";';
const CONTROL_UI = { id: "openclaw-control-ui", mode: "ui" };
const config = {
  gateway: { trustedProxies: ["127.0.0.1"], controlUi: { allowedOrigins: ["http://gateway.example"] } },
};

describe.skipIf(!NGINX).each([
  ["a gateway", () => startGateway({ config })],
  ["a shield", async () => startShield((await startGateway({ config })).port, { config })],
])("nginx: before %s, a proxy", (_name, start) => {
  async function setUp(directives) {
    const gateway = await start();
    const { port } = await startHeaderlessNginx(gateway.port, directives);
    return { gateway, proxied: clientsOf(() => port) };
  }

  test("that passes only Host gives its clients ten guesses, though the owner logs in between them", async () => {
    const { gateway, proxied } = await setUp(ONLY_HOST);
    const codes = await times(40, async () => {
      await proxied.tryConnect({ token: TOKEN });
      return proxied.tryConnect({ token: "wrong" });
    });
    expect(tally(codes)).toEqual({ [MISMATCH]: 10, [LOCKED]: 30 });
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  });

  test("that passes only Host gives no more to a client that claims new origins, or ours", async () => {
    const { gateway, proxied } = await setUp(ONLY_HOST);
    const guess = (index) =>
      proxied.rpc("health", {}, { bearer: "wrong", origin: index % 2 ? gateway.url : `s${index}://gateway.example` });
    expect(tally((await times(40, guess)).map(({ status }) => status))).toEqual({ 401: 10, 429: 30 });
    expect((await gateway.rpc("health", {}, { origin: gateway.url })).status).toBe(200);
  });

  test("that passes only Host gives nobody a local client's rights", async () => {
    const { proxied } = await setUp(ONLY_HOST);
    const page = { token: TOKEN, device: newDevice(), client: CONTROL_UI };
    expect((await proxied.connect({ token: TOKEN })).hello.auth.scopes).toEqual([]);
    expect(await proxied.tryConnect({ token: TOKEN, device: newDevice() })).toBe("PAIRING_REQUIRED");
    expect(await proxied.tryConnect({ ...page, origin: "http://gateway.example" })).toBe("PAIRING_REQUIRED");
    expect(await proxied.tryConnect({ ...page, origin: "http://localhost" })).toBe("CONTROL_UI_ORIGIN_NOT_ALLOWED");
  });

  test("that passes nothing makes nobody local either", async () => {
    const { gateway, proxied } = await setUp("");
    expect((await proxied.rpc("status")).json.error.code).toBe("FORBIDDEN");
    const guesses = await times(12, () => proxied.rpc("health", {}, { bearer: "wrong" }));
    expect(tally(guesses.map(({ status }) => status))).toEqual({ 401: 10, 429: 2 });
    expect((await gateway.rpc("status")).status).toBe(200);
  });
});

test.skipIf(!NGINX)("nginx: behind a bare proxy_pass a warden compares ten guesses, and says why once", async () => {
  const warnings = captureWarnings();
  const server = createServer(createWarden().login({ token: TOKEN })((_req, res) => res.end("in")));
  await listen(server);
  const { port } = await startHeaderlessNginx(server.address().port);
  const statuses = await times(40, async () => {
    await http(port, "/", { bearer: TOKEN });
    return (await http(port, "/", { bearer: "wrong" })).status;
  });
  expect(tally(statuses)).toEqual({ 401: 10, 429: 30 });
  expect(warnings).toEqual([expect.stringContaining("as a bare nginx proxy_pass does")]);
});
