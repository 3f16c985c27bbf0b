import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { TOKEN, times } from "../../harness/clients.js";
import { link, NAMESPACES, startHost } from "../../harness/network.js";
import { ROOT, run } from "../../harness/programs.js";
import { NGINX } from "../../harness/proxies.js";
import {
  expectClientsToldApart,
  GUESSER,
  NEIGHBOUR,
  SERVER,
  shipped,
  startNginxOn,
  startShieldOn,
  visitor,
} from "./site.js";
import { cloudflare, reverseProxy } from "./stand-ins.js";

const [EDGE, EDGE_V6] = ["198.51.100.7", "2001:db8:cf::7"];
const [GUESSER_V6, NEIGHBOUR_V6] = ["2001:db8:1::5", "2001:db8:2::6"];
const LISTS = { V4: "198.51.100.0/25\n198.51.100.128/25", V6: "2001:db8:cf::/48" };

/** Cloudflare's edge, which reaches the server by `dial(edge)`. It gives a way to make visitors. */
async function startEdge(dial) {
  const [edge, internet] = await Promise.all([startHost(), startHost()]);
  link(edge, [EDGE, EDGE_V6], internet, [GUESSER, NEIGHBOUR, GUESSER_V6, NEIGHBOUR_V6]);
  await edge.listen(
    reverseProxy(cloudflare, () => dial(edge)),
    { port: 443 },
  );
  const toEdge = (from) =>
    internet.connect({ host: from.includes(":") ? EDGE_V6 : EDGE, port: 443, localAddress: from });
  return { edge, internet, at: (address) => visitor(address, toEdge) };
}

/** Runs the shipped script. The programs that it calls are stand-ins, and `env` says what they answer. */
function fetchRanges(file, env) {
  const bin = scratch();
  const programs = {
    curl: 'case "$*" in *-v4) printf %s "$V4";; *-v6) printf %s "$V6";; esac; exit "${CURL_EXIT:-0}"',
    nginx: 'exit "${NGINX_EXIT:-0}"',
    systemctl: 'echo "$@"',
  };
  for (const [name, code] of Object.entries(programs))
    writeFileSync(join(bin, name), `#!/bin/sh\n${code}\n`, { mode: 0o755 });
  return run(join(ROOT, "deploy/nginx-cloudflare.sh"), [file], {
    env: { PATH: `${bin}:${process.env.PATH}`, ...LISTS, ...env },
  });
}

describe.skipIf(!NAMESPACES)("namespaces: a Cloudflare tunnel", () => {
  test.each([
    [GUESSER, NEIGHBOUR],
    [GUESSER_V6, NEIGHBOUR_V6],
  ])("%s is told from %s", async (guesser, neighbour) => {
    const server = await startHost();
    const shield = await startShieldOn(server);
    const { hostname, port } = new URL(/service: (http:\S+)/.exec(shipped("cloudflared.yml"))[1]);
    const { at } = await startEdge(() => server.connect({ host: hostname, port }));
    await expectClientsToldApart(shield, at(guesser), at(neighbour));
  });
});

describe.skipIf(!NAMESPACES || !NGINX)("namespaces and nginx: Cloudflare's CDN", () => {
  async function startSite({ withRanges, flags = [] }) {
    const directory = scratch();
    if (withRanges) await fetchRanges(join(directory, "cloudflare.conf"));
    const server = await startHost();
    const shield = await startShieldOn(server, ...flags);
    const toNginx = await startNginxOn(server, directory);
    const outside = await startEdge(toNginx);
    link(server, [SERVER], outside.edge, [EDGE]);
    return { ...outside, server, shield, toNginx };
  }

  test.each([
    [GUESSER, NEIGHBOUR],
    [GUESSER_V6, NEIGHBOUR_V6],
  ])("%s is told from %s", async (guesser, neighbour) => {
    const { shield, at } = await startSite({ withRanges: true });
    await expectClientsToldApart(shield, at(guesser), at(neighbour));
  });

  test("a client that goes around Cloudflare cannot send its header", async () => {
    const { server, internet, shield, toNginx, at } = await startSite({ withRanges: true });
    link(server, [SERVER], internet, [GUESSER]);
    const direct = visitor(GUESSER, (from) => toNginx(internet, from));
    await expectClientsToldApart(shield, direct, at(NEIGHBOUR));
  });

  test("without the ranges, one guesser locks everyone out", async () => {
    const { at } = await startSite({ withRanges: false });
    await times(10, (index) => at(GUESSER).connect({ token: `wrong-${index}` }));
    expect(await at(NEIGHBOUR).connect({ token: TOKEN })).toBe("AUTH_RATE_LIMITED");
  });

  test("to trust Cloudflare in the shield instead gives everyone 403", async () => {
    const { at } = await startSite({ withRanges: false, flags: ["--trusted-proxy", "198.51.100.0/24"] });
    await expect(at(NEIGHBOUR).connect({ token: TOKEN })).rejects.toMatchObject({ status: 403 });
  });
});

describe("the script that fetches Cloudflare's ranges", () => {
  test("it writes both lists, and reloads nginx", async () => {
    const file = join(scratch(), "cloudflare.conf");
    expect(await fetchRanges(file)).toMatchObject({ code: 0, stdout: "reload nginx\n" });
    expect(readFileSync(file, "utf8").match(/^set_real_ip_from \S+;$/gm)).toHaveLength(3);
  });

  test.each([
    ["a failed download", { CURL_EXIT: "22" }],
    ["an empty first list", { V4: "" }],
    ["an empty second list", { V6: "" }],
    ["a web page", { V6: "<html>" }],
    ["a range that holds everyone", { V4: "0.0.0.0/0" }],
    ["a config that nginx refuses", { NGINX_EXIT: "1" }],
  ])("%s changes nothing", async (_what, env) => {
    const file = join(scratch(), "cloudflare.conf");
    writeFileSync(file, "as it was");
    const { code, stdout } = await fetchRanges(file, env);
    expect([code > 0, stdout, readFileSync(file, "utf8")]).toEqual([true, "", "as it was"]);
  });
});
