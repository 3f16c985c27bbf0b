import { connectParams, newDevice, TOKEN } from "./clients.js";

export const NODE = { role: "node", scopes: [], client: { id: "node-host", mode: "node" } };
export const WATCH = {
  role: "node",
  scopes: [],
  client: { id: "openclaw-watchos", mode: "node", platform: "watchOS 11.5", deviceFamily: "Apple Watch" },
  params: { commands: ["device.info"] },
};

export async function bootstrapToken(admin, params) {
  const { setupCode } = await admin.ask("device.pair.setupCode", params);
  return JSON.parse(Buffer.from(setupCode, "base64url")).bootstrapToken;
}

/** A node that is paired, and approved for `commands`. */
export async function approvedNode(gateway, admin, commands = ["a"]) {
  const device = newDevice();
  const { hello } = await gateway.connect({ ...NODE, token: TOKEN, device, params: { commands } });
  const { requestId } = (await admin.ask("node.pair.list")).pending.find(({ nodeId }) => nodeId === device.id);
  await admin.ask("node.pair.approve", { requestId });
  return { ...NODE, device, deviceToken: hello.auth.deviceToken };
}

export const watchChallenge = (gateway, from) => gateway.http("/api/nodes/watch/challenge", { from });

export function watchConnect(gateway, challenge, { from, ...options }) {
  return gateway.http("/api/nodes/watch/connect", {
    from,
    body: connectParams({ ...WATCH, ...options }, challenge.json),
  });
}
