import { request } from "node:https";
import { describe, expect, test } from "vitest";
import { HOOK_TOKEN, newDevice, TOKEN, times, tryConnect } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { CADDY, NGINX, startCaddy, startNginx } from "../../../harness/proxies.js";

for (const [name, program, start] of [
  ["nginx", NGINX, startNginx],
  ["Caddy", CADDY, startCaddy],
]) {
  describe.skipIf(!program)(`${name}, with TLS`, () => {
    async function setUp() {
      const gateway = await startGateway();
      const { port, ca } = await start(gateway.port);
      const connect = (host, options) =>
        tryConnect(port, { scheme: "wss", socket: { ca, localAddress: `127.0.0.${host}` }, ...options });
      const hook = (token) =>
        new Promise((resolve, reject) => {
          const options = {
            host: "127.0.0.1",
            port,
            ca,
            path: "/hooks/wake",
            method: "POST",
            headers: { authorization: `Bearer ${token}` },
            agent: false,
          };
          request(options, (response) => resolve(response.resume()))
            .on("error", reject)
            .end('{"text":"x"}');
        });
      return { gateway, connect, hook };
    }

    test("locks the real client, whatever it claims to be, and nobody else", async () => {
      const { gateway, connect } = await setUp();
      await times(10, (index) =>
        connect(2, { token: "wrong", from: `198.51.100.${index}`, headers: { "x-real-ip": "127.0.0.1" } }),
      );
      expect(await connect(2, { token: TOKEN })).toBe("AUTH_RATE_LIMITED");
      expect(await connect(3, { token: TOKEN })).toBe("ok");
      expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
      expect(gateway.events.find(({ type }) => type === "lock").key).toBe("203.0.113.2");
    });

    test("makes nobody local", async () => {
      const { connect } = await setUp();
      expect(await connect(1, { token: TOKEN, device: newDevice(), from: "127.0.0.1" })).toBe("PAIRING_REQUIRED");
    });

    test("carries webhooks and their lock", async () => {
      const { hook } = await setUp();
      expect((await hook(HOOK_TOKEN)).statusCode).toBe(200);
      await times(20, () => hook("wrong"));
      expect(await hook(HOOK_TOKEN)).toMatchObject({ statusCode: 429, headers: { "retry-after": "60" } });
    });
  });
}
