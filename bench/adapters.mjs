import { countOf, httpLoad } from "./load.mjs";
import { cleanUp, cpuEach, rounds, worker } from "./measure.mjs";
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
      const contenders = {};
      for (const limiter of ["none", "peer", "ours"]) {
        const server = await worker("framework", framework, limiter, outcome);
        // Pipelined, so that the kernel's share does not drown a difference of a microsecond.
        const load = (count) => async (port) =>
          countOf(status, await httpLoad(port, () => REQUEST, { count, sockets: 4, depth: 16 }));
        await load(30_000)(server.port);
        contenders[limiter] = () => cpuEach(server, load(10_000));
      }
      const samples = await rounds(15, contenders);
      await cleanUp();
      const [ours, theirs] = [samples.ours, samples.peer].map((each) =>
        each.map((sample, round) => sample - samples.none[round]),
      );
      yield {
        work: `CPU added to ${framework}, ${outcome}`,
        unit: "µs",
        ours,
        peer,
        theirs,
        kind: "share",
        goal: 50,
        note: noteOf("no limiter", samples.none, "µs"),
      };
    }
  }
}
