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

const STATUSES = { allowed: 200, refused: 429 };
const ROUNDS = 21;
const SOCKETS = 16;

export async function* adapters() {
  for (const [framework, peer] of Object.entries(PEERS)) {
    for (const method of ["login", "limit"]) {
      for (const outcome of Object.keys(STATUSES)) {
        yield {
          work: `CPU that ${method} adds to ${framework}, ${outcome}`,
          peer,
          ...(await compare(framework, method, outcome)),
        };
        await cleanUp();
      }
    }
  }
}

async function compare(framework, method, outcome) {
  // Pipelined, so that the kernel's share does not drown a difference of a microsecond.
  const load = (count) => async (port) =>
    countOf(STATUSES[outcome], await httpLoad(port, () => REQUEST, { count, sockets: SOCKETS, depth: 16 }));
  const contenders = {};
  for (const limiter of ["none", "peer", "ours"]) {
    const server = await worker("framework", framework, limiter, method, outcome);
    await load(30_000)(server.port);
    contenders[limiter] = () => cpuEach(server, load(framework === "express" ? 4000 : 10_000));
  }
  const samples = await rounds(ROUNDS, contenders);
  const added = (each) => each.map((sample, round) => sample - samples.none[round]);
  return {
    unit: "µs",
    ours: added(samples.ours),
    theirs: added(samples.peer),
    kind: "share",
    goal: framework === "node" ? 100 : 50,
    note: noteOf("no limiter", samples.none, "µs"),
  };
}
