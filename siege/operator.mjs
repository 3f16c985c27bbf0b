// Bans, history and alerts, at their limits and under a flood.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ipv4 } from "../harness/addresses.js";
import { scratch } from "../harness/cleanup.js";
import { http, TOKEN } from "../harness/clients.js";
import { banMany, countOf, hookRequest, httpLoad } from "../harness/load.js";
import { cpuEach, serveMeasured } from "../harness/measured.js";
import { listen, waitFor } from "../harness/programs.js";
import { besiege, megabytes, thousands } from "./besieged.mjs";

const DAY_MS = 86_400_000;
const THIEF = "100.64.0.1";

async function timed(task) {
  const startedAt = performance.now();
  return { result: await task(), ms: Math.round(performance.now() - startedAt) };
}

export async function manyBans(scale) {
  const gateway = await besiege();
  const flood = () =>
    cpuEach(gateway, async (port) =>
      countOf(403, await httpLoad(port, () => hookRequest("192.0.2.1"), { count: scale(200_000, 20_000) })),
    );
  await gateway.api("ban", { client: "192.0.2.1" });
  await flood();
  const withOne = await flood();
  await banMany(gateway.api, 100_000);
  const withAll = await flood();
  const status = await timed(() => gateway.api("status"));
  const summary = `${megabytes(await gateway.liveBytes())} held; ${await gateway.lift()}`;
  await gateway.stop();

  const restart = await timed(() => serveMeasured([], { directory: gateway.directory }));
  assert.equal((await restart.result.api("status")).bans.total, 100_001, "the bans after a kill");
  return `${withOne.toFixed(1)} µs a refusal with one ban, ${withAll.toFixed(1)} µs with 100,000; status in ${status.ms} ms; start after a kill in ${restart.ms} ms; ${summary}`;
}

/** Thirty days on each of which a flood of distinct clients used all of its room, and new logins the rest. */
function fillHistory(directory) {
  mkdirSync(directory);
  let index = 0;
  const client = (at) => ({ at, client: ipv4(index++), scope: "webhook", route: "hooks", failures: 1 });
  const login = (at) => ({
    at,
    event: { type: "login", by: "secret", isNew: true, address: ipv4(index++), route: "rpc" },
  });
  for (let day = 1; day <= 30; day++) {
    const midnight = Date.now() - (Date.now() % DAY_MS) - day * DAY_MS;
    let lines = '{"version":2}';
    for (let at = midnight; lines.length < 1_590_000; at += 5000)
      lines += `\n${JSON.stringify(lines.length < 1_000_000 ? client(at) : login(at))}`;
    writeFileSync(join(directory, `${new Date(midnight).toISOString().slice(0, 10)}.jsonl`), lines);
  }
}

/** A full history, a flood that locks client after client, a receiver that hangs, and a thief in the midst of it. */
export async function historyAndAlerts(scale) {
  const alerts = [];
  const good = await listen(createServer(async (req, res) => res.end(String(alerts.push(await text(req))))));
  const hanging = await listen(createServer(() => {}));
  const directory = scratch();
  fillHistory(join(directory, "history"));
  const args = [hanging, good].flatMap((port) => ["--notify", `http://127.0.0.1:${port}/`]);
  const gateway = await besiege({ directory, args });

  let index = 0;
  const flood = httpLoad(gateway.port, () => hookRequest(ipv4(Math.floor(index++ / 25))), {
    count: 5e6,
    ms: scale(20_000, 6000),
  });
  await waitFor("the flood", () => index > 10_000);
  await http(gateway.port, "/api/v1/admin/rpc", { from: THIEF, bearer: TOKEN, body: { method: "health" } });
  const alert = await timed(() => waitFor("the alert", () => alerts.some((body) => body.includes(THIEF))));
  assert.ok(alert.ms < 5000, "the alert comes within five seconds");
  await flood;
  assert.equal(alerts.filter((body) => body.includes('"digest"')).length, 1, "one digest");

  const month = await timed(() => gateway.api("history", { since: "30d" }));
  const range = await timed(() => gateway.api("history", { since: "30d", client: "100.64.0.0/10" }));
  for (const { result } of [month, range])
    assert.ok(
      result.events.entries.some(({ address }) => address === THIEF),
      "the login is on record",
    );
  const files = readdirSync(join(directory, "history")).map((name) => statSync(join(directory, "history", name)).size);
  const bytes = files.reduce((sum, size) => sum + size);
  assert.ok(bytes < 50e6, "history is under 50 MB");
  return `${thousands(index)} requests; the alert in ${alert.ms} ms; ${megabytes(bytes)} of history read in ${month.ms} ms, and for a range in ${range.ms} ms; ${await gateway.lift()}`;
}
