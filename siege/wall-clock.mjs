// Loaded into a gateway: its wall clock jumps a year each way, and its monotonic clock leaps to an uptime of 60 days.
import { syncBuiltinESMExports } from "node:module";

const [realNow, realHrtime] = [Date.now, process.hrtime];
const YEAR_MS = 365 * 86_400_000;
let reads = 0;

Date.now = () => realNow() + [0, YEAR_MS, -YEAR_MS][Math.floor(realNow() / 30) % 3];
// The first reading is the one that uptime is counted from.
process.hrtime = Object.assign(() => {
  const [seconds, nanoseconds] = realHrtime();
  return [seconds - (reads++ === 0 ? 60 * 86_400 : 0), nanoseconds];
}, realHrtime);
syncBuiltinESMExports();
