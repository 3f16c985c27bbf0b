import type { Socket } from "node:net";
import { type Clock, every } from "../../common/clock.ts";

/** A peer that reads nothing for this long is disconnected. Its sender is paused meanwhile, and would never notice. */
const STALL_MS = 60_000;
const LOOK_MS = 5000;

/** Destroys a socket whose peer has stopped reading, until the returned function is called. */
export function closeIfUnread(socket: Socket, clock: Clock): () => void {
  let taken = -1;
  let movedAt = clock.now();
  return every(clock, LOOK_MS, () => {
    const takenNow = socket.bytesWritten - socket.writableLength;
    if (socket.writableLength === 0 || takenNow !== taken) [taken, movedAt] = [takenNow, clock.now()];
    else if (clock.now() - movedAt >= STALL_MS) socket.destroy();
  });
}
