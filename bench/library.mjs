import { cleanUp } from "../harness/cleanup.js";
import { rounds, worker } from "./measure.mjs";
import { best, noteOf } from "./report.mjs";

const PEERS = ["@fastify/rate-limit", "express-rate-limit", "rate-limiter-flexible"];

const WORKLOADS = [
  { work: "one hot key", workload: "hot", size: 1, goal: 2, charted: true },
  { work: "5,000 keys", workload: "keys", size: 5000, goal: 2, charted: true },
  { work: "50,000 keys", workload: "keys", size: 50_000, goal: 2 },
  { work: "5,000 keys that never lock", workload: "counting", size: 5000, goal: 2 },
  { work: "a flood of IPv4 addresses", workload: "flood-ipv4", size: 100_000, goal: 5, charted: true },
  { work: "the same, tables of a million", workload: "flood-ipv4", size: 1_000_000, goal: 5 },
  { work: "a flood of IPv6 addresses", workload: "flood-ipv6", size: 100_000, goal: 6, charted: true },
  { work: "the same, tables of a million", workload: "flood-ipv6", size: 1_000_000, goal: 6 },
];

export async function* library() {
  for (const { work, workload, size, goal, charted } of WORKLOADS) {
    const contenders = {};
    for (const name of ["gatewarden", ...PEERS, "a plain Map", "floor"]) {
      const { ask } = await worker("limiter", name, workload, size);
      // Each starts with its table full, or its keys past their allowance.
      await ask({ count: workload.startsWith("flood") ? size : 500_000 });
      contenders[name] = () => ask({ count: 100_000 });
    }
    const samples = await rounds(7, contenders);
    await cleanUp();
    const peer = best(samples, PEERS);
    const note = `${noteOf("floor", samples.floor, "ns")}; ${noteOf("plain Map", samples["a plain Map"], "ns")}`;
    const label = `Record a failure: ${work}`;
    yield {
      work: label,
      unit: "ns",
      ours: samples.gatewarden,
      peer,
      theirs: samples[peer],
      kind: "timesLess",
      goal,
      note,
      chart: charted && label,
    };
  }
}

export async function* memory() {
  const weigh = async (name, workload, size) => [
    await (await worker("limiter", name, workload, size)).ask({ count: size, weigh: true }),
  ];
  for (const [workload, size, work] of [
    ["flood-ipv4", 100_000, "IPv4, a full table"],
    ["flood-ipv4", 1_000_000, "IPv4, a table of a million"],
    ["flood-ipv6", 100_000, "IPv6, each in a /64 of its own"],
  ]) {
    const samples = {};
    for (const name of ["gatewarden", ...PEERS]) samples[name] = await weigh(name, workload, size);
    await cleanUp();
    const peer = best(samples, PEERS);
    const note =
      workload === "flood-ipv6"
        ? "two keys: the address and its group"
        : `56 B a key: ${samples.gatewarden[0] <= 56 ? "met" : "**missed**"}`;
    yield {
      work: `Memory for a client with one failure: ${work}`,
      unit: "B",
      ours: samples.gatewarden,
      peer,
      theirs: samples[peer],
      kind: "timesLess",
      note,
    };
  }
}
