// Millions of distinct clients, some of them chosen to collide, through one limiter whose clock starts on day 60.
import assert from "node:assert/strict";
import { createAuthLimiter } from "gatewarden";
import { fresh, ipv4 } from "../harness/addresses.js";
import { ManualClock } from "../harness/clock.js";
import { seededRandom } from "./besieged.mjs";

const total = Number(process.argv[2]);
const [clock, random] = [new ManualClock(60 * 86_400_000), seededRandom()];
const limiter = createAuthLimiter({ clock });
const hex = (number) => (number & 0xffff).toString(16);
let index = 0;

async function flood(count, next) {
  let spent = 0;
  for (let done = 0; done < count; done += 5000) {
    const addresses = fresh(5000, () => next(index++));
    const started = globalThis.cpuMicroseconds();
    for (const address of addresses) limiter.recordFailure(address);
    spent += globalThis.cpuMicroseconds() - started;
  }
  return { nanoseconds: (spent * 1000) / count, bytes: (await globalThis.liveBytes()) - idle };
}

for (let count = 0; count < 10; count++) limiter.recordFailure("100.64.0.1");
const idle = await globalThis.liveBytes();
const mixed = (at) => (at % 2 ? ipv4(at) : `2001:db8:${hex(at >> 16)}:${hex(at)}::${hex(random(65_536))}`);
const fifths = [];
for (let part = 0; part < 5; part++) fifths.push(await flood(total / 5, mixed));
// Words that cancel out under XOR, and low bits that never change: these would defeat an unkeyed hash.
const colliding = await flood(total / 5, (at) => `${hex(at >> 4)}:${hex(at << 12)}:2001:0:`.repeat(2).slice(0, -1));

assert.equal(limiter.check("100.64.0.1").retryAfterMs, 300_000);
clock.advance(300_000);
process.send({
  fifths,
  colliding,
  left: (await globalThis.liveBytes()) - idle,
  stillWorks: limiter.check("100.64.0.1").allowed,
});
