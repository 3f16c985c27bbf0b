// Loaded into every measured process, to report on it from the inside.
import { setTimeout as sleep } from "node:timers/promises";

globalThis.cpuMicroseconds = () => {
  const { user, system } = process.cpuUsage();
  return user + system;
};

globalThis.liveBytes = async () => {
  // Array buffers are swept a moment after the collection that finds them dead.
  for (let pass = 0; pass < 2; pass++) await sleep(20, globalThis.gc());
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
};

process.on("message", async (message) => {
  if (message === "cpu") process.send(globalThis.cpuMicroseconds());
  if (message === "live bytes") process.send(await globalThis.liveBytes());
});
process.on("disconnect", () => process.exit());
