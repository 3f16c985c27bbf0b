import { cleanUp } from "../harness/cleanup.js";
import { countOf, httpLoad } from "../harness/load.js";
import { cpuEach } from "../harness/measured.js";
import { rounds, worker } from "./measure.mjs";
import { noteOf } from "./report.mjs";

const PEERS = {
  node: "rate-limiter-flexible",
  express: "express-rate-limit",
  fastify: "@fastify/rate-limit",
  hono: "hono-rate-limiter",
};
const REQUEST = "POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: right\r\nContent-Length: 0\r\n\r\n";

export async function* adapters() {
  for (const [framework, peer] of Object.entries(PEERS)) {
    for (const [outcome, status] of [
      ["allowed", 200],
      ["refused", 429],
    ]) {
      // Pipelined, so that the kernel's share does not drown a difference of a microsecond.
      const load = (count, sockets) => async (port) =>
        countOf(status, await httpLoad(port, () => REQUEST, { count, sockets, depth: 16 }));
      const servers = {};
      for (const limiter of ["none", "peer", "ours"]) {
        servers[limiter] = await worker("framework", framework, limiter, outcome);
        await load(30_000, 4)(servers[limiter].port);
      }
      for (const sockets of [4, 40]) {
        const measure = ([limiter, server]) => [
          limiter,
          () => cpuEach(server, load(framework === "express" ? 4000 : 10_000, sockets)),
        ];
        const samples = await rounds(15, Object.fromEntries(Object.entries(servers).map(measure)));
        const [ours, theirs] = [samples.ours, samples.peer].map((each) =>
          each.map((sample, round) => sample - samples.none[round]),
        );
        const work = `CPU added to ${framework}, ${outcome}, ${sockets} sockets`;
        yield {
          work,
          unit: "µs",
          ours,
          peer,
          theirs,
          kind: "share",
          goal: 50,
          note: noteOf("no limiter", samples.none, "µs"),
        };
      }
      await cleanUp();
    }
  }
}
