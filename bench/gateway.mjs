import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { cleanUp, scratch } from "../harness/cleanup.js";
import { connect, http, newDevice, TOKEN, times } from "../harness/clients.js";
import { banMany, connectLoad, countOf, healthCalls, hookRequest, httpLoad, lock } from "../harness/load.js";
import { cpuEach, median, serveMeasured } from "../harness/measured.js";
import { listen } from "../harness/programs.js";
import { rounds, worker } from "./measure.mjs";

const from = "203.0.113.5";
const REQUEST = hookRequest(from);

const lockWebhooks = (port) => times(20, () => http(port, "/hooks/wake", { from, bearer: "wrong", body: {} }));

const WORKS = [
  [
    "Refuse a locked webhook sender",
    "node:http",
    10,
    (sockets) => async (port) => countOf(429, await httpLoad(port, () => REQUEST, { count: 20_000, sockets })),
    lockWebhooks,
  ],
  [
    "Refuse a locked WebSocket connect",
    "ws",
    15,
    (sockets) => (port) => connectLoad(port, 1500, { from, token: "wrong" }, "AUTH_RATE_LIMITED", sockets),
    (port) => lock(port, from),
  ],
  [
    "Authenticated health call",
    "ws",
    10,
    (sockets) => async (port) => (await healthCalls(port, { count: 30_000, sockets })).length,
  ],
];

export async function* gateway() {
  let refusalCpu;
  for (const [work, floor, goal, loadWith, prepare] of WORKS) {
    for (const sockets of [16, 160]) {
      const receiver = `http://127.0.0.1:${await listen(createServer((_req, res) => res.end()))}/`;
      const [bare, ours] = [await worker("bare"), await serveMeasured(["--notify", receiver])];
      await banMany(ours.api, 100_000);
      await prepare?.(ours.port);
      const load = loadWith(sockets);
      for (const server of [bare, ours]) await times(3, () => load(server.port));
      const samples = await rounds(15, { bare: () => cpuEach(bare, load), ours: () => cpuEach(ours, load) });
      await cleanUp();
      refusalCpu ??= median(samples.ours);
      yield {
        work: `${work}, ${sockets} sockets`,
        unit: "µs",
        ours: samples.ours,
        peer: `bare ${floor}`,
        theirs: samples.bare,
        kind: "extraShare",
        goal,
      };
    }
  }

  const [silent, listening] = [await worker("listeners", "silent"), await worker("listeners", "listening", scratch())];
  const samples = await rounds(7, {
    silent: () => silent.ask({ count: 500_000 }),
    listening: () => listening.ask({ count: 500_000 }),
  });
  const ours = samples.listening.map((sample, round) => sample - samples.silent[round]);
  yield {
    work: "Events, log, history and metrics, for one refusal",
    unit: "µs",
    ours,
    peer: "a whole refused webhook",
    theirs: ours.map(() => refusalCpu),
    kind: "share",
    goal: 5,
  };
}

export async function* devices() {
  const device = newDevice();
  const first = await serveMeasured();
  const { deviceToken } = (await connect(first.port, { token: TOKEN, device })).hello.auth;
  const stored = JSON.parse(readFileSync(join(first.directory, "devices.json"), "utf8"));
  await first.stop();

  const contenders = {};
  for (const count of [10, 10_000]) {
    const directory = scratch();
    const others = Array.from({ length: count - 1 }, (_, index) => ({
      ...stored.devices[0],
      deviceId: index.toString(16).padStart(64, "0"),
    }));
    writeFileSync(
      join(directory, "devices.json"),
      JSON.stringify({ ...stored, devices: [...others, ...stored.devices] }),
    );
    const server = await serveMeasured([], { directory });
    const load = (port) => connectLoad(port, 600, { from, device, deviceToken }, "ok");
    await times(4, () => load(server.port));
    contenders[count] = () => cpuEach(server, load);
  }
  const samples = await rounds(11, contenders);
  yield {
    work: "Device handshake, 10,000 paired devices",
    unit: "µs",
    ours: samples[10_000],
    peer: "10 paired devices",
    theirs: samples[10],
    kind: "extraShare",
    goal: 5,
  };
}
