// A set-up means to us what it means to the real OpenClaw: the same file, port, secret and trusted proxies.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { http } from "../../harness/clients.js";
import { OPENCLAW, QUIET_CONFIG, runOpenClaw } from "../../harness/openclaw.js";
import { freePort } from "../../harness/programs.js";
import { ConfigFile } from "../../src/config/config-file.ts";
import { locateConfig } from "../../src/config/locate.ts";
import { parseAddress } from "../../src/identity/address.ts";
import { anyContains } from "../../src/identity/range.ts";
import { StateDirectory } from "../../src/storage/state-directory.ts";

const SECRETS = ["first", "second", "third", "fourth"].map((name) => `the-${name}-secret-0123456789`);
const [FIRST, SECOND, THIRD, FOURTH] = SECRETS;
const PEERS = ["127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.1.1"];
const USUAL = ".openclaw/openclaw.json";
const GATEWAY_ENV = ".config/openclaw/gateway.env";

const config = (gateway, rest) => ({
  ...QUIET_CONFIG,
  gateway: { mode: "local", ...gateway, auth: { rateLimit: { exemptLoopback: false }, ...gateway.auth } },
  ...rest,
});

/** From OpenClaw's pages on the environment and on secrets. Starting it is slow, so each holds several cases. */
const SET_UPS = {
  "odd proxies, a host before the port, and a password in the environment beside a token": (port) => ({
    files: {
      [USUAL]: config({
        auth: { token: FIRST },
        trustedProxies: [
          "*",
          "localhost",
          "127.0.0.2, 127.0.0.3",
          " 127.0.0.4 ",
          "${UNSET}",
          "127.0.1.0/24",
          "10.0.0.0/99",
        ],
      }),
    },
    env: { OPENCLAW_GATEWAY_PORT: `127.0.0.1:${port}`, OPENCLAW_GATEWAY_PASSWORD: SECOND },
  }),
  "gateway.env behind .env, a service's URL as the port, and a profile that has no directory": (port) => ({
    files: {
      [USUAL]: config({ port, auth: { token: "${A}${B}" } }, { env: { vars: { A: "no", B: "no" } } }),
      ".openclaw/.env": `export A="${FIRST.slice(0, 9)}" # a comment\r\n`,
      [GATEWAY_ENV]: `A=no\nB='${FIRST.slice(9)}'\n`,
    },
    env: { OPENCLAW_GATEWAY_PORT: "tcp://10.96.0.7:18789", OPENCLAW_PROFILE: "work" },
  }),
  "a home and a state directory with ~, and a default file provider": (port) => ({
    files: {
      "service/state/openclaw.json": config(
        { port, auth: { token: { source: "file", provider: "disk", id: "/gateway" } } },
        { secrets: { defaults: { file: "disk" }, providers: { disk: { source: "file", path: "~/secrets.json" } } } },
      ),
      "service/secrets.json": { gateway: THIRD },
      "secrets.json": { gateway: FOURTH },
    },
    env: { OPENCLAW_HOME: "~/service", OPENCLAW_STATE_DIR: " ~/state " },
  }),
  "a profile, whose .env holds both secrets and the port": (port) => ({
    files: {
      ".openclaw-work/openclaw.json": config({}),
      ".openclaw-work/.env": `OPENCLAW_GATEWAY_TOKEN=${FIRST}\nOPENCLAW_GATEWAY_PASSWORD=${SECOND}\nOPENCLAW_GATEWAY_PORT=[::1]:${port}`,
      [USUAL]: config({ auth: { token: THIRD } }),
    },
    env: { OPENCLAW_PROFILE: "work" },
    flags: ["--profile", "work"],
  }),
  "a config path with ~, an include root with ~, and the secret in the usual state directory": (port) => ({
    files: {
      "etc/claw.json5": { ...config({ port }), hooks: { $include: "../more/hooks.json" } },
      "more/hooks.json": { enabled: false },
      ".openclaw/.env": `OPENCLAW_GATEWAY_TOKEN=${SECOND}`,
      "etc/.env": `OPENCLAW_GATEWAY_TOKEN=${THIRD}`,
      [GATEWAY_ENV]: `OPENCLAW_GATEWAY_TOKEN=${FOURTH}`,
    },
    env: { OPENCLAW_CONFIG_PATH: "~/etc/claw.json5", OPENCLAW_INCLUDE_ROOTS: "~/more", OPENCLAW_HOME: "undefined" },
  }),
};

describe.skipIf(!OPENCLAW)("OpenClaw reads alike", { timeout: 120_000 }, () => {
  test.each(Object.entries(SET_UPS))("%s", async (_name, make) => {
    const home = scratch();
    const port = await freePort();
    const setUp = make(port);
    atEnd((await runOpenClaw({ ...setUp, home, port })).stop);
    const theirs = { port, secrets: [], trusted: [] };
    for (const bearer of SECRETS)
      if ((await http(port, "/tools/invoke", { bearer, body: {} })).status !== 401) theirs.secrets.push(bearer);
    for (const localAddress of PEERS)
      if ((await http(port, "/readyz", { localAddress, from: "203.0.113.1" })).status !== 403)
        theirs.trusted.push(localAddress);

    const env = { HOME: home, ...setUp.env };
    const state = new StateDirectory(join(home, ".gatewarden"));
    const ours = new ConfigFile(locateConfig(undefined, env, state, "shield").path, env, state.path, {
      role: "shield",
    }).load();
    const trusted = PEERS.filter((peer) => anyContains(ours.trust.trustedProxies, parseAddress(peer)));
    expect({ port: ours.port, secrets: [ours.auth.secret], trusted }).toEqual(theirs);
  });
});
