// Plain clients that send exactly what they are told to. `from` plays a remote client behind a trusted loopback proxy.
import { createHash, createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { request as requestOverTls } from "node:https";
import { buildDeviceAuthPayloadV3 } from "@openclaw/gateway-client";
import { WebSocket } from "ws";
import { atEnd } from "./cleanup.js";

export const TOKEN = "b7Qm2xVd9KfLw4RtYc8ZpHn3";
export const HOOK_TOKEN = "Gu6Ne1sJq5XaTk0WvBy7MrDo";
export const ADMIN = ["operator.admin"];

const headersFor = ({ from, origin, headers }) => ({
  ...(from && { "x-forwarded-for": from }),
  ...(origin !== undefined && { origin }),
  ...headers,
});

export function http(port, path, { method, body, bearer, agent = false, localAddress, socketPath, ca, ...rest } = {}) {
  const text = body === undefined || typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const headers = { ...(bearer !== undefined && { authorization: `Bearer ${bearer}` }), ...headersFor(rest) };
  return new Promise((resolve, reject) => {
    const options = {
      host: "127.0.0.1",
      port,
      path,
      method: method ?? (text === undefined ? "GET" : "POST"),
      headers,
      agent,
      localAddress,
      socketPath,
      ca,
    };
    (ca ? requestOverTls : request)(options, async (response) => {
      const text = Buffer.concat(await response.toArray().catch(() => [])).toString();
      const json = response.headers["content-type"]?.includes("json") && text ? JSON.parse(text) : undefined;
      resolve({ status: response.statusCode, headers: response.headers, text, json });
    })
      .on("error", reject)
      .end(text);
  });
}

export function newDevice() {
  const { privateKey } = generateKeyPairSync("ed25519");
  const publicKey = createPublicKey(privateKey).export({ format: "jwk" }).x;
  return { privateKey, publicKey, id: createHash("sha256").update(Buffer.from(publicKey, "base64url")).digest("hex") };
}

/** Connect params, signed by the official client's own recipe if there is a device. */
export function connectParams(
  { token, password, deviceToken, bootstrapToken, device, client, role, scopes = ADMIN, params },
  challenge,
) {
  const made = {
    minProtocol: 4,
    maxProtocol: 4,
    client: { id: "cli", mode: "cli", version: "1", platform: "linux", ...client },
    role,
    scopes,
    auth: { token, password, deviceToken, bootstrapToken },
    ...params,
  };
  if (!device) return made;
  const { id, mode, platform, deviceFamily } = made.client;
  const claim = { signedAt: challenge.ts, nonce: challenge.nonce, ...device.claim };
  const text = buildDeviceAuthPayloadV3({
    deviceId: device.id,
    clientId: id,
    clientMode: mode,
    role: role ?? "operator",
    scopes,
    platform,
    deviceFamily,
    signedAtMs: claim.signedAt,
    nonce: claim.nonce,
    token: token ?? deviceToken ?? bootstrapToken,
  });
  const signature = sign(null, Buffer.from(text), device.privateKey).toString("base64url");
  return { ...made, device: { id: device.id, publicKey: device.publicKey, signature, ...claim } };
}

export class Socket {
  frames = [];
  #waiting = new Set();
  #ids = 0;

  /** Rejects with `status` if the upgrade is refused. */
  static async open(port, options = {}) {
    const ws = new WebSocket(`${options.scheme ?? "ws"}://127.0.0.1:${port}${options.path ?? ""}`, {
      headers: headersFor(options),
      ...options.socket,
    });
    const socket = new Socket(ws);
    ws.on("unexpected-response", (_request, { statusCode, headers }) => {
      ws.emit("error", Object.assign(new Error(`HTTP ${statusCode}`), { status: statusCode, headers }));
      ws.terminate();
    });
    await once(ws, "open");
    return socket;
  }

  constructor(ws) {
    this.ws = ws;
    this.closed = new Promise((resolve) =>
      ws.on("close", (code, reason) => resolve({ code, reason: reason.toString() })),
    );
    ws.on("error", () => {});
    ws.on("message", (data, isBinary) => {
      const frame = isBinary ? { binary: data } : JSON.parse(data);
      this.frames.push(frame);
      for (const look of this.#waiting) look(frame);
    });
  }

  /** The first frame, past or future, that passes `test`; or nothing if the socket closes without one. */
  frame(test) {
    return new Promise((resolve) => {
      const look = (frame) => test(frame) && this.#waiting.delete(look) && resolve(frame);
      this.#waiting.add(look);
      this.frames.some(look);
      this.closed.then(() => resolve(undefined));
    });
  }

  async event(name) {
    return (await this.frame((frame) => frame.event === name))?.payload;
  }

  call(method, params) {
    const id = String(++this.#ids);
    this.ws.send(JSON.stringify({ type: "req", id, method, params }));
    return this.frame((frame) => frame.type === "res" && frame.id === id);
  }

  /** The payload of a call that must succeed. */
  async ask(method, params) {
    const reply = await this.call(method, params);
    if (!reply?.ok) throw new Error(`${method}: ${JSON.stringify(reply?.error)}`);
    return reply.payload;
  }

  close() {
    this.ws.terminate();
  }
}

/** Connects. `code` is "ok", or the most specific code of the error. */
export async function connect(port, options = {}) {
  const socket = await Socket.open(port, options);
  const reply = await socket.call("connect", connectParams(options, await socket.event("connect.challenge")));
  const { payload: hello, error } = reply ?? {};
  return Object.assign(socket, {
    hello,
    error,
    code: reply?.ok ? "ok" : (error?.details?.code ?? error?.details?.reason ?? error?.code),
  });
}

/** Connects, hangs up, and gives the code. */
export async function tryConnect(port, options) {
  const socket = await connect(port, options);
  socket.close();
  return socket.code;
}

export async function times(count, task) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await task(index));
  return results;
}

export const atOnce = (count, task) => Promise.all(Array.from({ length: count }, (_, index) => task(index)));

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** The ways to talk to whatever listens on a port. */
export function clientsOf(port) {
  const keep = (socket) => {
    atEnd(() => socket.close());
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
    /** Starts strict mode's lock on everyone. */
    lockEveryone() {
      const guess = (index) => ({ from: `198.18.${index >> 8}.${index & 255}`, bearer: "wrong" });
      return times(1000, (index) => this.rpc("health", {}, guess(index)));
    },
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
