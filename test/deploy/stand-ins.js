// Stand-ins for Cloudflare, Tailscale and Docker. They give a request the addresses and headers that the real ones do.

import { createServer as createHttpServer, request } from "node:http";
import { createServer } from "node:net";

/** By Cloudflare's "HTTP headers" reference: it adds to a client's X-Forwarded-For, and passes unknown headers on. */
export function cloudflare({ "x-real-ip": _dropped, ...headers }, peer) {
  return {
    ...headers,
    "cf-connecting-ip": peer,
    "x-forwarded-for": [headers["x-forwarded-for"], peer].filter(Boolean).join(","),
    "x-forwarded-proto": "https",
    "cdn-loop": "cloudflare",
  };
}

/** By Tailscale's `ipn/ipnlocal/serve.go`: it replaces what a client sent, and adds `identity`. */
export const tailscale = (identity) => (headers, peer) => ({
  ...Object.fromEntries(Object.entries(headers).filter(([name]) => !/^(forwarded$|tailscale-)/.test(name))),
  "x-forwarded-for": peer,
  "x-forwarded-host": headers.host,
  "x-forwarded-proto": "https",
  ...identity,
});

function join(near, far) {
  near.on("error", () => {}).on("close", () => far.destroy());
  far.on("error", () => {}).on("close", () => near.destroy());
  near.pipe(far).pipe(near);
}

/** A reverse proxy. `rewrite` makes the headers that go on, and `dial` the connection that they go on by. */
export function reverseProxy(rewrite, dial) {
  const headersOf = (req) => rewrite(req.headers, req.socket.remoteAddress.replace("::ffff:", ""));
  return createHttpServer(async (req, res) => {
    const far = await dial();
    const options = { method: req.method, path: req.url, headers: headersOf(req), createConnection: () => far };
    const onward = request(options, (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers)));
    req.pipe(onward.on("error", () => res.destroy()));
  }).on("upgrade", async (req, near) => {
    const lines = Object.entries(headersOf(req)).map(([name, value]) => `${name}: ${value}\r\n`);
    const far = await dial();
    far.write(`GET ${req.url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    join(near, far);
  });
}

/** A port that Docker publishes on loopback: the same bytes, on a new connection from the network's gateway. */
export const publishedPort = (dial) => createServer(async (near) => join(near, await dial()));
