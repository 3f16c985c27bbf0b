import { readFileSync } from "node:fs";
import { get } from "node:http";
import { finished } from "node:stream/promises";
import { connect, newDevice, TOKEN, times } from "../harness/clients.js";
import { connectLoad, lock } from "../harness/load.js";
import { cpuEach, serveMeasured } from "../harness/measured.js";
import { NGINX, startPlainNginx } from "../harness/proxies.js";
import { rounds, worker } from "./measure.mjs";

const from = "203.0.113.7";
const shieldFor = ({ port }) => serveMeasured(["--upstream", `ws://127.0.0.1:${port}`, "--trusted-proxy", "127.0.0.1"]);

async function download(port) {
  const options = { host: "127.0.0.1", port, path: "/download", headers: { "x-forwarded-for": from } };
  const response = await new Promise((resolve) => get(options, resolve));
  await finished(response.resume());
}

/** Makes calls on one connection, and drops all that comes but their responses. */
async function call(port, count, method, params) {
  const { ws } = await connect(port, { from, token: TOKEN });
  await times(count, async () => {
    ws.send(JSON.stringify({ type: "req", id: "2", method, params }));
    await new Promise((resolve) =>
      ws.removeAllListeners("message").on("message", (data) => data.length < 60 && resolve()),
    );
  });
  ws.terminate();
}

/** Each with what turns one round's microseconds into its unit for one item. */
const WORKS = [
  ["a 20 MB download", "ms", 10_000, (port) => times(10, () => download(port))],
  ["a 20 MB frame", "ms", 10_000, (port) => call(port, 10, "download")],
  ["a small event, 10,000 a second", "µs", 10_000, (port) => call(port, 1, "events", { count: 10_000, gapMs: 0.1 })],
  [
    "a small event, as fast as they are sent",
    "µs",
    100_000,
    (port) => call(port, 1, "events", { count: 100_000, gapMs: 0 }),
  ],
];

export async function* relay() {
  if (!NGINX) return console.log("Skipped: nginx is not installed; .ci/install does that.");
  const source = await worker("source");
  const shield = await shieldFor(source);
  const { port, pid } = await startPlainNginx(source.port);
  const nginx = { port, ask: () => Number(readFileSync(`/proc/${pid}/schedstat`, "utf8").split(" ")[0]) / 1000 };
  for (const [work, unit, divisor, load] of WORKS) {
    const measure = (server) => () => cpuEach(server, (port) => load(port).then(() => divisor));
    const samples = await rounds(7, { ours: measure(shield), theirs: measure(nginx) });
    yield { work: `Shield: CPU to relay ${work}`, unit, ...samples, peer: "nginx", kind: "share", goal: 150 };
  }

  const upstream = await serveMeasured();
  const { device, deviceToken } = await upstream.paired();
  const paired = await shieldFor(upstream);
  await paired.connect({ from, device, deviceToken });
  await lock(paired.port, from);
  const refuse = (claimed) => () =>
    cpuEach(paired, (port) => connectLoad(port, 1000, { from, token: "wrong", device: claimed }, "AUTH_RATE_LIMITED"));
  const forged = { ...device, privateKey: newDevice().privateKey };
  const samples = await rounds(7, { ours: refuse(forged), theirs: refuse(newDevice()) });
  yield {
    work: "Shield: refuse a forged claim to be a known device",
    unit: "µs",
    ...samples,
    peer: "any locked connect",
    kind: "share",
  };
}
