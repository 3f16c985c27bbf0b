// No Docker engine runs here. Compose reads the shipped file, and namespaces play the containers that it describes.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { newDevice, TOKEN } from "../../harness/clients.js";
import { link, NAMESPACES, startHost } from "../../harness/network.js";
import { OPENCLAW, QUIET_CONFIG } from "../../harness/openclaw.js";
import { findProgram, ROOT, run, waitFor } from "../../harness/programs.js";
import { NGINX } from "../../harness/proxies.js";
import { serve } from "../../harness/serve.js";
import { expectClientsToldApart, GUESSER, NEIGHBOUR, SERVER, shipped, startNginxOn, visitor } from "./site.js";
import { publishedPort } from "./stand-ins.js";

const COMPOSE = [join(ROOT, ".cache/compose/bin/docker-compose")].find(existsSync) ?? findProgram("docker-compose");

/** As much of OpenClaw's own compose file as ours depends on. */
const THEIRS = {
  services: {
    "openclaw-gateway": { image: "openclaw:local", ports: ["18789:18789", "18790:18790"] },
    "openclaw-cli": { image: "openclaw:local", network_mode: "service:openclaw-gateway" },
  },
};

async function compose(configDirectory) {
  const cwd = scratch();
  writeFileSync(join(cwd, "docker-compose.yml"), JSON.stringify(THEIRS));
  writeFileSync(join(cwd, "docker-compose.override.yml"), shipped("compose.yml"));
  writeFileSync(join(cwd, ".env"), `OPENCLAW_CONFIG_DIR=${configDirectory}\nOPENCLAW_GATEWAY_TOKEN=${TOKEN}\n`);
  const { stdout, stderr } = await run(COMPOSE, ["config", "--format", "json"], { cwd });
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

/** The address that the recipe tells OpenClaw to trust. */
const trustedByOpenClaw = () =>
  JSON.parse(/gateway\.trustedProxies '(\["10\..*)'/.exec(readFileSync(join(ROOT, "docs/recipes.md"), "utf8"))[1]);

/** OpenClaw in its container. It gives the command that `openclaw-cli` runs, which shares that container's network. */
async function startOpenClawOn(container, home) {
  const gateway = { mode: "local", bind: "lan", auth: { mode: "token" }, trustedProxies: trustedByOpenClaw() };
  const config = { ...QUIET_CONFIG, telemetry: { enabled: false }, gateway };
  writeFileSync(join(home, "openclaw.json"), JSON.stringify(config), { mode: 0o600 });
  const env = { HOME: home, OPENCLAW_STATE_DIR: home, OPENCLAW_GATEWAY_TOKEN: TOKEN, OPENCLAW_NO_RESPAWN: "1" };
  const script = join(ROOT, ".cache/openclaw/node_modules/openclaw/openclaw.mjs");
  const launch = (...args) => container.launch(join(ROOT, ".cache/node24/bin/node"), [script, ...args], { env });
  const running = launch("gateway", "run");
  const local = visitor("127.0.0.1", (host) => container.connect({ host, port: 18789 }));
  const isReady = async () => (await local.http("/readyz").catch(() => {}))?.status === 200;
  await waitFor(() => `OpenClaw: ${running.stdout}${running.stderr}`, isReady, 100_000);
  return (...args) => launch(...args).exited;
}

describe.skipIf(!COMPOSE)("Docker Compose", () => {
  test("only the shield is published, on loopback, and each proxy is one fixed address", async () => {
    const { services, networks } = await compose("/srv/openclaw");
    const { ports, environment, volumes, networks: own } = services.gatewarden;
    expect(Object.keys(services).filter((name) => services[name].ports?.length)).toEqual(["gatewarden"]);
    expect(ports).toMatchObject([{ host_ip: "127.0.0.1", published: "18788", target: 18788 }]);
    expect(environment.GATEWARDEN_TRUSTED_PROXY).toBe(networks.default.ipam.config[0].gateway);
    expect(trustedByOpenClaw()).toEqual([own.default.ipv4_address]);
    expect(volumes).toMatchObject([
      { type: "bind", source: "/srv/openclaw", read_only: true },
      { type: "volume", target: /GATEWARDEN_STATE_DIR=(\S+)/.exec(shipped("Dockerfile"))[1] },
    ]);
  });

  test.skipIf(!NAMESPACES || !NGINX || !OPENCLAW)(
    "namespaces, nginx and OpenClaw: clients are told apart, and a device is approved as the recipe says",
    async () => {
      const home = scratch();
      const { services, networks } = await compose(home);
      const { environment, volumes, networks: own } = services.gatewarden;
      const { gateway: bridge, ip_range: others } = networks.default.ipam.config[0];
      const [shieldAddress, openclawAddress] = [own.default.ipv4_address, others.split("/")[0]];

      const [internet, server, ours, theirs] = await Promise.all(Array.from({ length: 4 }, startHost));
      link(internet, [GUESSER, NEIGHBOUR], server, [SERVER]);
      link(server, [bridge], ours, [shieldAddress]);
      link(ours, [shieldAddress], theirs, [openclawAddress]);

      const openclaw = await startOpenClawOn(theirs, home);
      const env = {
        ...environment,
        GATEWARDEN_UPSTREAM: environment.GATEWARDEN_UPSTREAM.replace("openclaw-gateway", openclawAddress),
        GATEWARDEN_CONFIG: environment.GATEWARDEN_CONFIG.replace(volumes[0].target, volumes[0].source),
      };
      const shield = await serve(["--port", "18788"], { wrap: ours.wrap, config: null, env });
      const published = publishedPort(() => server.connect({ host: shieldAddress, port: 18788 }));
      await server.listen(published, { host: "127.0.0.1", port: 18788 });
      const toNginx = await startNginxOn(server);
      const [guesser, neighbour] = [GUESSER, NEIGHBOUR].map((at) => visitor(at, (from) => toNginx(internet, from)));
      await expectClientsToldApart(shield, guesser, neighbour);

      const inContainer = (...args) =>
        ours.run(process.execPath, [join(ROOT, "dist/cli/main.js"), ...args], {
          env: { ...env, HOME: shield.directory },
        });
      expect(await inContainer("unlock", GUESSER)).toMatchObject({ code: 0 });
      expect(await guesser.connect({ token: TOKEN })).toBe("ok");
      const { findings } = JSON.parse((await inContainer("doctor", "--json")).stdout);
      expect(
        findings.filter(({ what }) => /upstream/.test(what)).map(({ level, what }) => `${level}: ${what}`),
      ).toEqual([
        expect.stringContaining("warn: the upstream has an address of its own"),
        expect.stringContaining("ok: the upstream is reachable and trusts the shield"),
        expect.stringContaining("ok: the upstream is OpenClaw"),
      ]);
      expect((await inContainer("devices", "list")).stderr).toContain("run openclaw devices where it runs");

      const device = newDevice();
      await neighbour.connect({ token: TOKEN, device });
      const { pending } = JSON.parse((await openclaw("devices", "list", "--json")).stdout);
      const { requestId, remoteIp } = pending.find(({ deviceId }) => deviceId === device.id);
      expect(remoteIp).toBe(NEIGHBOUR);
      expect(await openclaw("devices", "approve", requestId)).toMatchObject({ code: 0 });
      expect(await neighbour.connect({ token: TOKEN, device })).toBe("ok");
    },
    180_000,
  );
});
