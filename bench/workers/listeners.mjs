// What one refusal costs the guard, with or without the log, the history and the metrics listening.

import { bareContext, clientFromKey, EventLog, History, Metrics } from "../../.cache/internals.js";

const { guard } = bareContext();
if (process.argv[2] === "listening")
  for (const listener of [
    new EventLog(() => {}, guard.clock),
    new History(process.argv[3], { clock: guard.clock, log: console.error }),
    new Metrics(),
  ])
    guard.reporter.listen((event) => listener.record(event));
for (let count = 0; count < 10; count++)
  guard.attempt({ scope: "shared-secret", client: clientFromKey("203.0.113.5"), route: "rpc" }, () => false);

process.on("message", ({ count }) => {
  if (!count) return;
  const started = globalThis.cpuMicroseconds();
  for (let done = 0; done < count; done++) {
    const client = clientFromKey("203.0.113.5");
    guard.reportRefusal(guard.lockIfAllLocked(client, "shared-secret"), { client, route: "rpc" });
  }
  process.send((globalThis.cpuMicroseconds() - started) / count);
});
process.send({});
