import { once } from "node:events";
import { connect, createServer } from "node:net";
import { atEnd } from "./cleanup.js";
import { startGateway } from "./gateway.js";

/** A shield for which 127.0.0.2 is a trusted proxy. Clients with `from` come through it; those without are local. */
export async function startShield(upstreamPort, options) {
  const shield = await startGateway({
    upstream: `ws://127.0.0.1:${upstreamPort}`,
    trustedProxies: ["127.0.0.2"],
    ...options,
  });
  const routed = (given = {}) =>
    given.from
      ? { ...given, localAddress: "127.0.0.2", socket: { localAddress: "127.0.0.2", ...given.socket } }
      : given;
  for (const [name, position] of Object.entries({
    open: 0,
    connect: 0,
    tryConnect: 0,
    lock: 0,
    hook: 0,
    http: 1,
    rpc: 2,
    api: 2,
  })) {
    const plain = shield[name];
    shield[name] = (...args) =>
      plain(...Array.from({ length: position }, (_, index) => args[index]), routed(args[position]));
  }
  /** As the official client does: it comes back when told that the gateway is starting. */
  shield.persist = async (given) => {
    for (let tries = 1; ; tries++) {
      const socket = await shield.connect(given);
      if (socket.code !== "startup-sidecars" || tries === 10) return Object.assign(socket, { tries });
    }
  };
  return shield;
}

/** A shield before one of our own gateways, which reads that gateway's config file. */
export const shieldBefore = (upstream, options) =>
  startShield(upstream.port, { sharedConfig: upstream.configPath, ...options });

/** For `describe.each`: each starts the thing to test, as `gateway`, and the gateway that serves its methods. */
export const GATEWAY_AND_SHIELD = [
  ["a gateway", (options) => startGateway(options).then((gateway) => ({ gateway, upstream: gateway }))],
  [
    "a shield",
    async ({ config, ...options } = {}) => {
      const upstream = await startGateway({ config });
      return { upstream, gateway: await shieldBefore(upstream, options) };
    },
  ],
];

/** Stands before a port and counts what reaches it. `mode` can cut it off ("down") or make it hang ("frozen"). */
export async function startTap(port) {
  const sockets = new Set();
  const tap = { connections: 0, mode: "up" };
  const server = createServer({ noDelay: true }, (near) => {
    tap.connections++;
    sockets.add(near.on("error", () => {}));
    if (tap.mode === "down") near.resetAndDestroy();
    if (tap.mode !== "up") return;
    const far = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => near.destroy());
    near
      .on("close", () => far.destroy())
      .pipe(far)
      .pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  tap.set = (mode) => {
    tap.mode = mode;
    for (const socket of sockets) socket.destroy();
  };
  atEnd(() => server.close() && tap.set("down"));
  return Object.assign(tap, { port: server.address().port });
}
