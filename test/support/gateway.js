import { createPublicKey, sign } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { GatewayClient } from "@openclaw/gateway-client";
import { onTestFinished } from "vitest";
import { createGateway } from "../../src/server/index.ts";
import { ManualClock } from "./clock.js";
import { CLI, launch, makeDirectory, run, waitFor } from "./programs.js";
import { connect, HOOK_TOKEN, http, newDevice, Socket, TOKEN, times, tryConnect } from "./wire.js";

export function scratch() {
  const directory = makeDirectory();
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** The usual test config, with `gateway`, `gateway.auth` and top-level keys laid over it. */
export function configWith({ gateway, auth, ...rest } = {}) {
  return {
    gateway: { trustedProxies: ["127.0.0.1"], auth: { token: TOKEN, ...auth }, ...gateway },
    hooks: { enabled: true, token: HOOK_TOKEN },
    ...rest,
  };
}

/** The ways to talk to whatever listens on a port. */
export function clientsOf(port) {
  const keep = (socket) => {
    onTestFinished(() => socket.close());
    return socket;
  };
  const clients = {
    open: (options) => Socket.open(port(), options).then(keep),
    connect: (options) => connect(port(), options).then(keep),
    tryConnect: (options) => tryConnect(port(), options),
    admin: () => clients.connect({ token: TOKEN }),
    http: (path, options) => http(port(), path, options),
    rpc: (method, params, options) =>
      http(port(), "/api/v1/admin/rpc", { bearer: TOKEN, body: { id: "1", method, params }, ...options }),
    hook: (options) => http(port(), "/hooks/wake", { bearer: HOOK_TOKEN, body: { text: "hello" }, ...options }),
    api: async (action, body = {}, options) =>
      (await http(port(), `/gatewarden/api/${action}`, { bearer: TOKEN, body, ...options })).json,
    lock: (options) => times(10, (index) => tryConnect(port(), { token: `wrong-${index}`, ...options })),
    /** A device that is paired from loopback, and its token. */
    async paired(options) {
      const device = newDevice();
      const socket = await connect(port(), { token: TOKEN, device, ...options });
      socket.close();
      return { device, deviceToken: socket.hello.auth.deviceToken, ...options };
    },
  };
  return clients;
}

/** A gateway in this process, on a clock that the test moves. `config` is laid over the usual one, or is the file's text. */
export async function startGateway({ config, directory = scratch(), clock = new ManualClock(), ...options } = {}) {
  const configPath = join(directory, "openclaw.json");
  const writeConfig = (content) =>
    writeFileSync(configPath, typeof content === "string" ? content : JSON.stringify(configWith(content)), {
      mode: 0o600,
    });
  writeConfig(config);
  const [events, logs, hooks] = [[], [], []];
  const hookOutput = new PassThrough().on("data", (line) => hooks.push(JSON.parse(line)));
  const stateDir = join(directory, "state");
  const log = (level, msg, fields) => logs.push({ level, msg, ...fields });
  const gateway = await createGateway({
    config: configPath,
    stateDir,
    port: 0,
    env: {},
    clock,
    log,
    hookOutput,
    onEvent: (event) => events.push(event),
    ...options,
  });
  onTestFinished(() => gateway.close());
  /** The next look at the files sees the change, and it is taken up once they have stood still for a second. */
  const standStill = () => {
    clock.advance(250);
    clock.advance(1000);
  };
  const edit = (content) => {
    writeConfig(content);
    standStill();
  };
  const cli = (...args) => run(process.execPath, [CLI, ...args, "--state-dir", stateDir]);
  return Object.assign(
    gateway,
    clientsOf(() => gateway.port),
    { clock, events, logs, hooks, directory, stateDir, edit, standStill, cli },
  );
}

/** `gatewarden serve` in a process of its own. */
export async function serve(args = [], { directory = scratch(), config = {}, env, node = [], wrap = [] } = {}) {
  if (config) writeFileSync(join(directory, "openclaw.json"), JSON.stringify(configWith(config)), { mode: 0o600 });
  const [program, ...rest] = [...wrap, process.execPath, ...node, CLI, "serve", "--port", "0", ...args];
  const running = launch(program, rest, { cwd: directory, env: { HOME: directory, ...env } });
  onTestFinished(() => running.stop());
  const logs = () =>
    running.stderr
      .split("\n")
      .slice(0, -1)
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
  await waitFor(
    () => running.stderr,
    () => logs().some(({ msg }) => msg === "ready"),
  );
  const { port } = logs().find(({ msg }) => msg === "listening");
  const cli = (...command) => run(process.execPath, [CLI, ...command], { cwd: directory, env: { HOME: directory } });
  return Object.assign(
    running,
    clientsOf(() => port),
    { port, logs, directory, cli, stateDir: join(directory, ".gatewarden") },
  );
}

/** OpenClaw's own client. It resolves with `hello` or `error` after its first verdict. `tokens` is its token store. */
export function officialClient(port, { device, tokens = new Map(), patient, ...options } = {}) {
  const identity = device && {
    deviceId: device.id,
    privateKeyPem: device.privateKey.export({ format: "pem", type: "pkcs8" }),
    publicKeyPem: createPublicKey(device.privateKey).export({ format: "pem", type: "spki" }),
  };
  return new Promise((resolve) => {
    const result = { events: [], hellos: [] };
    const client = new GatewayClient({
      url: `ws://127.0.0.1:${port}`,
      deviceIdentity: identity ?? null,
      hostDeps: {
        signDevicePayload: (key, text) => sign(null, Buffer.from(text), key).toString("base64url"),
        publicKeyRawBase64UrlFromPem: (pem) => createPublicKey(pem).export({ format: "jwk" }).x,
        loadDeviceAuthToken: ({ role }) => tokens.get(role) ?? null,
        storeDeviceAuthToken: ({ role, token, scopes }) => tokens.set(role, { token, scopes }),
        clearDeviceAuthToken: ({ role }) => tokens.delete(role),
      },
      onEvent: (event) => result.events.push(event),
      onHelloOk: (hello) => resolve(Object.assign(result, { client, hello, hellos: [...result.hellos, hello] })),
      onConnectError: (error) => {
        if (patient || result.error) return;
        resolve(Object.assign(result, { error }));
        client.stop();
      },
      ...options,
    });
    onTestFinished(() => client.stop());
    client.start();
  });
}
