import { execFileSync } from "node:child_process";
import { editorFor } from "../harness/acp.js";
import { atEnd, scratch } from "../harness/cleanup.js";
import { atOnce, http, TOKEN } from "../harness/clients.js";
import { countOf, healthCalls, hookRequest, httpLoad } from "../harness/load.js";
import { median, percentile, serveMeasured } from "../harness/measured.js";
import { OPENCLAW, startOpenClaw } from "../harness/openclaw.js";
import { CLI, freePort, launch, waitFor } from "../harness/programs.js";
import { rounds, worker } from "./measure.mjs";

const shieldFor = (port, config) =>
  serveMeasured([
    "--upstream",
    `ws://127.0.0.1:${port}`,
    "--trusted-proxy",
    "127.0.0.1",
    ...(config ? ["--config", config] : []),
  ]);
const GOOD_CLIENT = { from: "203.0.113.7" };
const residentMegabytes = ({ pid }) => Number(execFileSync("ps", ["-o", "rss=", "-p", pid])) / 1024;

export async function* shield() {
  const direct = await serveMeasured();
  const shielded = await shieldFor(direct.port);
  for (const sockets of [1, 10]) {
    const latency =
      ({ port }) =>
      async () =>
        median(await healthCalls(port, { count: 5000, sockets, options: GOOD_CLIENT }));
    const samples = await rounds(7, { direct: latency(direct), shielded: latency(shielded) });
    yield {
      work: `A call through the shield, ${sockets} at a time`,
      unit: "ms",
      ours: samples.shielded,
      peer: "our gateway directly",
      theirs: samples.direct,
      kind: "extraMs",
      goal: 0.3,
    };
  }
}

async function timeToInitialize(running, startedAt) {
  await editorFor(running.child).initialize();
  const ms = performance.now() - startedAt;
  running.child.kill("SIGKILL");
  return ms;
}

async function timeToOpen(running, count) {
  const editor = editorFor(running.child);
  await editor.initialize();
  const startedAt = performance.now();
  await atOnce(count, () => editor.newSession().catch(() => {}));
  const ms = performance.now() - startedAt;
  running.child.kill("SIGKILL");
  return ms;
}

export async function* openclaw() {
  if (!OPENCLAW) return console.log("Skipped: OpenClaw is not installed; .ci/install does that.");
  const peer = "OpenClaw";

  const starts = await rounds(5, {
    async theirs() {
      const started = await startOpenClaw();
      const sample = { ms: started.startMs, megabytes: residentMegabytes(started.child) };
      await started.stop();
      return sample;
    },
    async ours() {
      const [port, directory, startedAt] = [await freePort(), scratch(), performance.now()];
      const running = launch(process.execPath, [CLI, "serve", "--port", String(port), "--state-dir", directory], {
        cwd: directory,
      });
      await waitFor("the gateway", () => http(port, "/readyz").catch(() => {}));
      const sample = { ms: performance.now() - startedAt, megabytes: residentMegabytes(running.child) };
      await running.stop();
      return sample;
    },
  });
  for (const [work, unit, field, goal] of [
    ["Start to first answer", "ms", "ms", 40],
    ["Idle memory", "MB", "megabytes", 12],
  ]) {
    const [ours, theirs] = [starts.ours, starts.theirs].map((samples) => samples.map((sample) => sample[field]));
    yield { work, unit, ours, peer, theirs, kind: "timesLess", goal, chart: work };
  }

  const upstream = await startOpenClaw();
  atEnd(upstream.stop);
  const flags = ["acp", "--url", upstream.url, "--token", TOKEN];
  const acp = await rounds(3, {
    theirs: (startedAt = performance.now()) => timeToInitialize(upstream.command(flags), startedAt),
    ours: (startedAt = performance.now()) =>
      timeToInitialize(launch(process.execPath, [CLI, ...flags, "--state-dir", scratch()]), startedAt),
  });
  yield {
    work: "ACP: start to initialize",
    unit: "ms",
    ours: acp.ours,
    peer: "openclaw acp",
    theirs: acp.theirs,
    kind: "timesLess",
    goal: 10,
    chart: "ACP: start to initialize",
  };

  for (const count of [120, 1200]) {
    const opened = await rounds(3, {
      theirs: () => timeToOpen(upstream.command(flags), count),
      ours: () => timeToOpen(launch(process.execPath, [CLI, ...flags, "--state-dir", scratch()]), count),
    });
    yield {
      work: `ACP: answer ${count} new sessions at once`,
      unit: "ms",
      ...opened,
      peer: "openclaw acp",
      kind: "timesLess",
    };
  }

  const shielded = await shieldFor(upstream.port, upstream.configPath);
  const request = hookRequest("203.0.113.66");
  const both = (measure) => ({ theirs: () => measure(upstream.port), ours: () => measure(shielded.port) });
  for (const sockets of [32, 320]) {
    const refused = await rounds(
      5,
      both(async (port) => {
        const startedAt = performance.now();
        const count = countOf(429, await httpLoad(port, () => request, { count: 5e6, ms: 1500, sockets }));
        return (count * 1000) / (performance.now() - startedAt);
      }),
    );
    const chart = sockets === 32 && "Shield: refused hooks a second";
    yield {
      work: `Shield: refused hooks, ${sockets} sockets`,
      unit: "a second",
      ...refused,
      peer,
      kind: "timesMore",
      goal: 25,
      chart,
    };
  }

  const flood = await worker("flood");
  // Unpaced, the shield draws a flood many times the size, which takes a small machine's cores from everyone.
  for (const [perSecond, size] of [
    [5000, "of up to 5,000 hooks a second"],
    [undefined, "as fast as it is answered"],
  ]) {
    const slowest = await rounds(
      5,
      both(async (port) => {
        const [, times] = await Promise.all([
          flood.ask({ port, ms: 2500, perSecond }),
          healthCalls(port, { count: 1e6, ms: 2000, options: GOOD_CLIENT }),
        ]);
        return percentile(times, 0.99);
      }),
    );
    const work = `Shield: a good client's 99th percentile, in a flood ${size}`;
    yield {
      work,
      unit: "ms",
      ...slowest,
      peer,
      kind: "timesLess",
      goal: 10,
      chart: !perSecond && "Shield: a good client's p99 in a flood",
    };
  }
}
