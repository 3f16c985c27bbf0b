// Relays an admitted connection both ways. Each side is read only as fast as the other takes it.
import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import type { Clock } from "../../common/clock.ts";
import { type Handshake, PING_EVERY_BYTES } from "../edge/handshake.ts";
import { CLOSE_OPCODE, PING_OPCODE, ServerFrames } from "./server-frames.ts";
import { closeIfUnread } from "./stall.ts";
import type { UpstreamSocket } from "./upstream-socket.ts";

const HIGH_WATER_BYTES = 256 * 1024;
const NO_CODE = 1005;
const ABNORMAL = 1006;

/** Sends the client `earlier`, and all that the upstream sends from now on. `onClose` hears of the upstream's close frame. */
export function relayToClient(
  upstream: UpstreamSocket,
  { ws: client, socket }: Handshake,
  earlier: readonly Buffer[],
  clock: Clock,
  onClose: (code: number, reason: string) => void,
): void {
  let bytesSincePing = 0;
  const frames = new ServerFrames({
    write(bytes) {
      if (client.readyState === client.OPEN) socket.write(bytes);
      bytesSincePing += bytes.length;
    },
    control(opcode, payload) {
      // Pings are relayed, not answered here, so that the upstream notices a dead client.
      if (opcode === PING_OPCODE) client.ping(payload);
      if (opcode !== CLOSE_OPCODE) return;
      const code = payload.length < 2 ? NO_CODE : payload.readUInt16BE();
      onClose(code, payload.toString("utf8", 2));
      passClose(client, code, payload.subarray(2));
      passClose(upstream.ws, code, payload.subarray(2));
      upstream.socket.end();
    },
  });
  const holdBack = backPressure(upstream.socket, socket, clock);
  const take = (chunk: Buffer) => {
    socket.cork();
    try {
      frames.take(chunk);
    } catch {
      // `ws` will not send a ping or a close code that the protocol forbids.
      upstream.socket.destroy();
    }
    if (bytesSincePing >= PING_EVERY_BYTES) {
      bytesSincePing = 0;
      client.ping();
    }
    socket.uncork();
    holdBack();
  };
  // From here on `ws` only writes to the upstream.
  upstream.socket.removeAllListeners("data").on("data", take);
  for (const chunk of earlier) take(chunk);
  const endClient = () => {
    if (client.readyState !== client.OPEN) return;
    // A slow reader still gets what has been written.
    socket.once("close", closeIfUnread(socket, clock)).destroySoon();
  };
  if (upstream.socket.closed) endClient();
  else upstream.socket.once("close", endClient);
}

/** Admits the client, and sends the upstream all its frames from now on. */
export function relayToUpstream(handshake: Handshake, upstream: UpstreamSocket, clock: Clock): void {
  const showLife = (data?: Buffer) => upstream.ws.bufferedAmount === 0 && upstream.ws.pong(data);
  handshake.ws.on("pong", showLife);
  // A client that is uploading a large frame cannot answer pings. Pong for it, or the upstream would take it for dead.
  let bytesSincePong = 0;
  handshake.socket.on("data", ({ length }) => {
    bytesSincePong += length;
    if (bytesSincePong < PING_EVERY_BYTES) return;
    bytesSincePong = 0;
    showLife();
  });
  const holdBack = backPressure(handshake.ws, upstream.socket, clock);
  handshake.admit((data, binary) => {
    if (upstream.ws.readyState !== upstream.ws.OPEN) return;
    upstream.ws.send(data, { binary });
    holdBack();
  });
}

/** Returns what to call after each write. If `to` is behind, that pauses `from` until it has caught up. */
function backPressure(from: { pause(): void; resume(): void }, to: Socket, clock: Clock): () => void {
  let stopWatching: (() => void) | undefined;
  const resume = () => {
    if (!stopWatching) return;
    stopWatching();
    stopWatching = undefined;
    from.resume();
  };
  to.on("drain", resume).once("close", resume);
  return () => {
    if (stopWatching || to.writableLength < HIGH_WATER_BYTES || to.destroyed) return;
    from.pause();
    stopWatching = closeIfUnread(to, clock);
  };
}

/** Closes one side as the other was closed. */
export function passClose(to: WebSocket, code: number, reason: Buffer): void {
  to.resume();
  if (code === ABNORMAL) to.terminate();
  else if (code === NO_CODE) to.close();
  else to.close(code, reason);
}
