// What the recipes' tests share: a server with the shield on it, visitors, and what every recipe must get right.

import { readFileSync, writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { expect } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { http, newDevice, TOKEN, times, tryConnect } from "../../harness/clients.js";
import { ROOT } from "../../harness/programs.js";
import { makeCertificate, NGINX } from "../../harness/proxies.js";
import { serve } from "../../harness/serve.js";

export const NAME = "gateway.example.com";
export const SERVER = "192.0.2.1";
export const [GUESSER, NEIGHBOUR] = ["203.0.113.5", "203.0.113.6"];

export const shipped = (file) => readFileSync(join(ROOT, "deploy", file), "utf8");

/** Our own gateway on 18789, and before it the shield on 18788. */
export async function startShieldOn({ wrap }, ...flags) {
  const upstream = await serve(["--port", "18789"], { wrap });
  const pair = ["--upstream", "ws://127.0.0.1:18789", "--config", join(upstream.directory, "openclaw.json")];
  return serve([...pair, "--port", "18788", "--trusted-proxy", "127.0.0.1", ...flags], { wrap, config: null });
}

/** nginx on the shipped site, changed only in where its certificate is. It gives a way to reach it from another host. */
export async function startNginxOn(host, directory = scratch()) {
  const { cert, key, ca } = makeCertificate(directory, `DNS:${NAME}`);
  const site = shipped("nginx.conf")
    .replace(/\S+fullchain\.pem/, cert)
    .replace(/\S+privkey\.pem/, key);
  writeFileSync(join(directory, "gatewarden.conf"), site);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${directory};`);
  const main = `daemon off; master_process off; pid ${directory}/pid; events {}
    http { access_log off; ${paths.join(" ")} include ${directory}/*.conf; }`;
  writeFileSync(join(directory, "main"), main);
  await host.launchServer(NGINX, ["-e", "stderr", "-c", join(directory, "main")], 443);
  return async (from, localAddress) =>
    connectTls({ socket: await from.connect({ host: SERVER, port: 443, localAddress }), servername: NAME, ca });
}

/** A client at `address`, whose connections `dial(address)` makes. */
export function visitor(address, dial) {
  const agent = new Agent();
  agent.createConnection = (_options, done) => void dial(address).then((socket) => done(null, socket), done);
  const named = (options) => ({ ...options, headers: { host: NAME, ...options?.headers } });
  return {
    address,
    connect: (options) => tryConnect(443, { ...named(options), socket: { agent } }),
    http: (path, options) => http(443, path, { ...named(options), agent }),
  };
}

const claimingToBe = (address) => ({
  "x-forwarded-for": address,
  "x-real-ip": address,
  "cf-connecting-ip": address,
  forwarded: `for=${address}`,
});

/** The guesser alone is locked, whoever it claims to be, and nobody passes for local. */
export async function expectClientsToldApart(shield, guesser, neighbour) {
  const asNeighbour = claimingToBe(neighbour.address);
  await times(10, (index) => guesser.connect({ token: `wrong-${index}`, headers: asNeighbour }));

  for (const headers of [{}, asNeighbour, claimingToBe("127.0.0.1")]) {
    expect(await guesser.connect({ token: TOKEN, headers })).toBe("AUTH_RATE_LIMITED");
    expect((await guesser.http("/tools/invoke", { bearer: TOKEN, body: {}, headers })).status).toBe(429);
  }
  const locked = () => shield.logs().flatMap(({ event, address }) => (event === "lock" ? [address] : []));
  await expect.poll(locked).toEqual([guesser.address]);

  expect(await neighbour.connect({ token: TOKEN })).toBe("ok");
  // A local device would be paired without approval.
  for (const headers of [{}, { ...claimingToBe("127.0.0.1"), host: "localhost" }])
    expect(await neighbour.connect({ token: TOKEN, device: newDevice(), headers })).toBe("PAIRING_REQUIRED");
}
