// A flood of wrong webhooks from a process of its own, so that it does not delay the client being timed.
import { hookRequest, httpLoad } from "../../harness/load.js";

process.on("message", async ({ port, ms, perSecond }) => {
  if (!port) return;
  const request = hookRequest("203.0.113.66");
  process.send(await httpLoad(port, () => request, { count: 5e6, ms, perSecond }));
});
process.send({});
