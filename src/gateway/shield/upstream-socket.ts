import type { Socket } from "node:net";
import { WebSocket } from "ws";
import { parseJson } from "../../common/json.ts";
import { DepartureOnClose } from "../../limits/departure.ts";
import type { Challenge } from "../../wire/device-proof.ts";
import type { Incoming } from "../edge/request.ts";
import type { Shield } from "./shield.ts";
import { UPSTREAM_PATIENCE_MS } from "./upstream.ts";

/** An upstream socket that has sent its challenge and has had no connect yet. */
export interface UpstreamSocket {
  readonly ws: WebSocket;
  /** The connection under `ws`. */
  readonly socket: Socket;
  readonly challenge: Challenge;
  /** The challenge as it came, with any fields that we do not know. */
  readonly challengeFrame: string;
  /** Stops counting it among its client's unauthenticated sockets. */
  release(): void;
}

/** Opens a socket for a client. `undefined` means that the upstream is down or not ready, or that the client has left. */
export function openUpstreamSocket(
  { context, upstream }: Shield,
  incoming: Incoming,
  release: () => void,
): Promise<UpstreamSocket | undefined> {
  const headers = upstream.headersFor(incoming);
  // The gateway protocol ignores a bearer on the upgrade, but a plugin on this path might check it.
  for (const name in headers) if (name === "authorization" || name.startsWith("sec-websocket-")) delete headers[name];
  const target = new URL(upstream.origin);
  target.pathname = incoming.path;
  target.search = /\?.*/.exec(incoming.req.url ?? "")?.[0] ?? "";

  return new Promise((resolve) => {
    const ws = new WebSocket(target, { headers, perMessageDeflate: false, autoPong: false, skipUTF8Validation: true });
    const giveUp = () => ws.terminate();
    const cancelTimeout = context.clock.after(UPSTREAM_PATIENCE_MS, giveUp);
    const stopListening = new DepartureOnClose(incoming.req.socket).onLeave(giveUp);
    let socket: Socket;
    ws.once("upgrade", (response) => (socket = response.socket));
    const fail = () => {
      cancelTimeout();
      stopListening();
      void upstream.probe();
      resolve(undefined);
    };
    ws.on("error", () => {}).once("close", fail);
    ws.on("unexpected-response", (_request, { statusCode }) => {
      if (statusCode === 403) upstream.noteDistrust();
      ws.terminate();
    });
    ws.once("message", (data: Buffer) => {
      const challengeFrame = data.toString();
      const { event, payload } = Object(parseJson(challengeFrame));
      if (event !== "connect.challenge" || typeof payload?.nonce !== "string") return ws.terminate();
      cancelTimeout();
      stopListening();
      ws.off("close", fail);
      resolve({
        ws,
        socket,
        release,
        challengeFrame,
        challenge: { nonce: payload.nonce, ts: Number(payload.ts ?? Date.now()) },
      });
    });
  });
}
