import fc from "fast-check";
import { expect, test } from "vitest";
import { Receiver, Sender } from "ws";
import { SEEDED } from "../../../harness/model.js";
import { ServerFrames } from "../../../src/gateway/shield/server-frames.ts";

const [CONTINUATION, BINARY, PING] = [0, 2, 9];
const frame = (opcode, data, fin = true) => Buffer.concat(Sender.frame(data, { opcode, fin }));
// The lengths at which a header changes its form.
const lengths = fc.constantFrom(0, 1, 125, 126, 127, 65_535, 65_536, 70_000);
const bytesOf = (length, seed) => Buffer.alloc(length, `${seed}abcdefg`);

test("however its bytes are cut, the client gets the same messages, and a ping fits after each chunk", () => {
  const messages = fc.array(
    fc.record({ parts: fc.array(lengths, { minLength: 1, maxLength: 3 }), ping: fc.boolean() }),
  );
  const cuts = fc.array(fc.constantFrom(1, 2, 3, 7, 130, 66_000, 200_000), { maxLength: 60 });
  const property = fc.property(messages, cuts, (sent, sizes) => {
    let stream = Buffer.concat(
      sent.flatMap(({ parts, ping }, index) =>
        parts.flatMap((length, at) => [
          frame(at === 0 ? BINARY : CONTINUATION, bytesOf(length, index), at === parts.length - 1),
          ...(ping && at === 0 ? [frame(PING, Buffer.from(`ping ${index}`))] : []),
        ]),
      ),
    );
    const received = [];
    const pings = [];
    const client = new Receiver().on("message", (data) => received.push(data.toString("latin1")));
    const frames = new ServerFrames({
      write: (bytes) => bytes.length > 0 && client.write(bytes),
      control: (_opcode, payload) => pings.push(String(payload)),
    });
    for (const size of [...sizes, stream.length]) {
      if (stream.length === 0) break;
      frames.take(stream.subarray(0, size));
      client.write(frame(PING, Buffer.from("ours")));
      stream = stream.subarray(size);
    }
    expect(received).toEqual(sent.map(({ parts }, index) => parts.map((length) => bytesOf(length, index)).join("")));
    expect(pings).toEqual(sent.flatMap(({ ping }, index) => (ping ? [`ping ${index}`] : [])));
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});
