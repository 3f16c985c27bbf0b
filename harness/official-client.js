import { createPublicKey, sign } from "node:crypto";
import { GatewayClient } from "@openclaw/gateway-client";
import { atEnd } from "./cleanup.js";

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
    atEnd(() => client.stop());
    client.start();
  });
}
