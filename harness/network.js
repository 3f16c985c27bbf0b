// Hosts on one machine: each is a network namespace without a name, so tests that run side by side share no address or
// port. A host reaches only the hosts that it is linked to, and never anything outside the machine.

import { execFileSync, fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer, isIPv6 } from "node:net";
import { fileURLToPath } from "node:url";
import { atEnd } from "./cleanup.js";
import { findProgram, launch, waitFor } from "./programs.js";

const [IP, UNSHARE, NSENTER] = ["ip", "unshare", "nsenter"].map((name) => findProgram(name));
const SELF = fileURLToPath(import.meta.url);
const isKeeper = process.argv[1] === SELF;

/** Hosts need root and iproute2. */
export const NAMESPACES =
  !isKeeper &&
  Boolean(IP && UNSHARE && NSENTER) &&
  spawnSync(UNSHARE, ["--net", IP, "link", "add", "type", "veth"]).status === 0;

/**
 * A host that has only loopback, until the end. It gives this process sockets of its own, so that clients and stand-ins
 * need no process.
 *
 *     const [server, visitor] = await Promise.all([startHost(), startHost()]);
 *     link(server, ["192.0.2.1"], visitor, ["203.0.113.5"]);
 *     await server.launchServer("nginx", args, 443);
 *     const socket = await visitor.connect({ host: "192.0.2.1", port: 443 });
 */
export async function startHost() {
  const keeper = fork(SELF, { execPath: UNSHARE, execArgv: ["--net", process.execPath], stdio: "inherit" });
  atEnd(() => keeper.kill("SIGKILL"));
  await once(keeper, "message");

  const waiting = new Map();
  let asked = 0;
  keeper.on("message", ({ id, done, error }, handle) => {
    const request = waiting.get(id);
    request.handle ??= handle;
    if (!done) return;
    waiting.delete(id);
    if (error) request.reject(new Error(error));
    else request.resolve(request.handle);
  });
  const ask = (action, options) =>
    new Promise((resolve, reject) => {
      waiting.set(++asked, { resolve, reject });
      keeper.send({ id: asked, action, options });
    });

  const enter = ["--target", String(keeper.pid), "--net"];
  const host = {
    pid: keeper.pid,
    /** Put before a command, it runs that command on this host. `serve` takes it as `wrap`. */
    wrap: [NSENTER, ...enter],
    ip: (...commands) => execFileSync(NSENTER, [...enter, IP, "-batch", "-"], { input: commands.join("\n") }),
    launch(program, args, options) {
      const running = launch(NSENTER, [...enter, program, ...args], options);
      atEnd(() => running.stop());
      return running;
    },
    run: (program, args, options) => host.launch(program, args, options).exited,
    async launchServer(program, args, port, options) {
      const running = host.launch(program, args, options);
      await waitFor(
        () => `${program}: ${running.stdout}${running.stderr}`,
        () => host.isListening(port),
      );
      return running;
    },
    isListening: (port) =>
      host.connect({ host: "127.0.0.1", port }).then(
        (socket) => Boolean(socket.destroy()),
        () => false,
      ),
    /** A connection from this host, with the options of `net.connect`. */
    connect: (options) => ask("connect", options),
    /** Makes a server of this process listen on this host. */
    async listen(server, options) {
      await once(server.listen(await ask("listen", options)), "listening");
      atEnd(() => server.close());
    },
  };
  host.ip("link set lo up");
  return host;
}

let links = 0;

/** Joins two hosts by a veth pair. Each gets its addresses, and a route to the other's and to nothing else. */
export function link(near, nearAddresses, far, farAddresses) {
  const device = `link${links++}`;
  near.ip(`link add ${device} type veth peer name ${device} netns ${far.pid}`);
  const setUp = (host, own, others) =>
    host.ip(
      `link set ${device} up`,
      ...own.map((address) => `address add ${address} dev ${device} ${isIPv6(address) ? "nodad" : ""}`),
      ...others.map((address) => `route add ${address} dev ${device}`),
    );
  setUp(near, nearAddresses, farAddresses);
  setUp(far, farAddresses, nearAddresses);
}

/** Holds a namespace open for as long as its parent lives. A socket stays in its namespace when it is handed over. */
function keepNamespace() {
  process.on("disconnect", () => process.exit());
  process.on("message", async ({ id, action, options }) => {
    const isServer = action === "listen";
    // Both processes hold the socket for a moment, in which this one must neither read nor accept.
    const handle = isServer ? createServer().listen(options) : connect(options).pause();
    try {
      await once(handle, isServer ? "listening" : "connect");
      await new Promise((sent) => process.send({ id }, handle, sent));
      if (isServer) handle.close();
      process.send({ id, done: true });
    } catch (error) {
      process.send({ id, done: true, error: error.message });
    }
  });
  process.send("ready");
}

if (isKeeper) keepNamespace();
