import type { WebSocket } from "ws";
import type { Clock } from "../../common/clock.ts";
import type { FrameListener } from "../edge/handshake.ts";
import { STALL_MS } from "./stall.ts";

const HIGH_WATER_BYTES = 256 * 1024;

/** Passes frames on unchanged, and stops reading from one side while the other is behind. */
export function forwarder(from: WebSocket, to: WebSocket, clock: Clock): FrameListener {
  let cancelStall: (() => void) | undefined;
  const resume = () => {
    cancelStall?.();
    cancelStall = undefined;
    from.resume();
  };
  return (data, binary) => {
    if (to.readyState !== to.OPEN) return;
    if (cancelStall || to.bufferedAmount + data.length < HIGH_WATER_BYTES) return to.send(data, { binary });
    from.pause();
    cancelStall = clock.after(STALL_MS, () => to.terminate());
    to.send(data, { binary }, resume);
  };
}

/** Closes one side as the other was closed. */
export function passClose(to: WebSocket, code: number, reason: Buffer): void {
  to.resume();
  if (code === 1006) to.terminate();
  else if (code === 1005) to.close();
  else to.close(code, reason);
}
