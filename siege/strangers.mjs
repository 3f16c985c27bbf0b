import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ipv4 } from "../harness/addresses.js";
import { http, TOKEN } from "../harness/clients.js";
import { countOf, hookRequest, httpLoad } from "../harness/load.js";
import { cpuEach } from "../harness/measured.js";
import { besiege, megabytes, thousands } from "./besieged.mjs";

const loginRequest = (from) => hookRequest(from).replace("/hooks/wake", "/api/v1/admin/rpc");

/** Distinct IPv4 and IPv6 clients, one failure each. */
export async function manyClients(scale) {
  const gateway = await besiege();
  const idle = await gateway.liveBytes();
  let index = 0;
  const next = () =>
    (++index & 1 ? hookRequest : loginRequest)(
      index & 2 ? ipv4(index) : `2001:db8:${(index >> 16).toString(16)}:${(index & 0xffff).toString(16)}::1`,
    );
  const quarters = [];
  for (let part = 0; part < 4; part++) {
    const cpu = await cpuEach(gateway, async (port) =>
      countOf(401, await httpLoad(port, next, { count: 5e6, ms: scale(30_000, 2000) })),
    );
    quarters.push({ cpu, bytes: await gateway.liveBytes() });
  }
  assert.ok(quarters[3].bytes < idle + 40 * 2 ** 20, "memory is bounded");
  const startedAt = performance.now();
  await gateway.api("status");
  const statusMs = performance.now() - startedAt;
  // One window and one pruning.
  await sleep(scale(71_000, 0));
  const after = await gateway.liveBytes();
  assert.ok(after < idle + scale(8, 40) * 2 ** 20, "memory is given back");
  const [cpu, held] = [
    quarters.map((each) => each.cpu.toFixed(0)).join(", "),
    quarters.map((each) => megabytes(each.bytes)).join(", "),
  ];
  return `${thousands(index)} clients at ${cpu} µs by quarters; ${megabytes(idle)} idle, then ${held}, ${megabytes(after)} afterwards; status in ${statusMs.toFixed(0)} ms; ${await gateway.lift()}`;
}

/** More locks than the table holds. */
export async function fullOfLocks() {
  const gateway = await besiege({ config: { auth: { rateLimit: { maxAttempts: 1 } } }, keepsFirstLock: false });
  let index = 0;
  const flood = (count) =>
    cpuEach(gateway, async (port) => countOf(401, await httpLoad(port, () => loginRequest(ipv4(index++)), { count })));
  await flood(30_000);
  const [filling, full] = [await flood(70_000), await flood(30_000)];
  const startedAt = performance.now();
  const { locks } = await gateway.api("status", { page: 1000 });
  const statusMs = performance.now() - startedAt;
  assert.deepEqual([locks.total, locks.entries.length], [100_000, 50]);
  const { text } = await http(gateway.port, "/gatewarden/metrics", { bearer: TOKEN });
  assert.ok(text.includes(`releases_total{cause="evicted"} ${index + 1 - 100_000}\n`), "evictions are counted");
  assert.equal(
    (await http(gateway.port, "/api/v1/admin/rpc", { from: "100.64.0.1", bearer: TOKEN, body: { method: "health" } }))
      .status,
    200,
    "a newcomer",
  );
  assert.equal((await gateway.api("unlock", { all: true })).released, 100_000);
  return `${filling.toFixed(0)} µs a lock while filling, ${full.toFixed(0)} µs when full; page 1,000 of status in ${statusMs.toFixed(0)} ms; ${await gateway.lift()}`;
}
