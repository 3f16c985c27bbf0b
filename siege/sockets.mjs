import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { atEnd } from "../harness/cleanup.js";
import { atOnce, connect, connectParams, newDevice, Socket, TOKEN, times, tryConnect } from "../harness/clients.js";
import { hookRequest, httpLoad } from "../harness/load.js";
import { cpuEach } from "../harness/measured.js";
import { waitFor } from "../harness/programs.js";
import { besiege, megabytes, seededRandom, thousands } from "./besieged.mjs";

const upgradeFrom = (from) =>
  `GET / HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: ${from}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n`;
const stranger = (index) => `198.18.${index >> 8}.${index & 255}`;

/** A masked frame whose mask is zero, so the payload goes as it is. */
function frameOf(opcode, payload, declaredLength = payload.length) {
  const length = declaredLength < 126 ? [128 | declaredLength] : [128 | 126, declaredLength >> 8, declaredLength & 255];
  return Buffer.concat([Buffer.from([128 | opcode, ...length, 0, 0, 0, 0]), payload]);
}

async function openRaw(port, count, begin) {
  const all = [];
  atEnd(() => all.map((socket) => socket.destroy()));
  while (all.length < count) {
    await atOnce(50, async () => {
      const socket = connectTcp({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
      const index = all.push(socket);
      await once(socket, "connect").catch(() => {});
      begin(socket, index);
    });
  }
  return all;
}

/** Origins and forwarding chains as long as a request's head allows. */
export async function bigInput(scale) {
  const gateway = await besiege();
  let index = 0;
  const count = scale(120_000, 5000);
  const withOrigin = () =>
    `POST /api/v1/admin/rpc HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer wrong\r\nOrigin: http://${index++}.${"a".repeat(16_000)}\r\nContent-Length: 0\r\n\r\n`;
  const withChain = () =>
    hookRequest(
      `${stranger(index++ & 0xffff)}${",".repeat(index % 2 ? 16_000 : 0)}${",127.0.0.1".repeat(index % 2 ? 0 : 1600)}`,
    );
  const cost = (next) =>
    cpuEach(gateway, async (port) =>
      Object.values(await httpLoad(port, next, { count, ms: 20_000, sockets: 4 })).reduce((a, b) => a + b),
    );
  const [origins, chains] = [await cost(withOrigin), await cost(withChain)];
  const startedAt = performance.now();
  const client = { platform: `a${" ".repeat(60_000)}b` };
  const device = newDevice();
  for (let connects = 0; connects < 5; connects++) await tryConnect(gateway.port, { token: TOKEN, device, client });
  assert.ok(performance.now() - startedAt < 2000, "a platform of 60,000 spaces costs no more than its length");
  const held = await gateway.liveBytes();
  assert.ok(held < 64 * 2 ** 20, "long keys are not kept whole");
  return `16 KB origins ${origins.toFixed(0)} µs, 16 KB chains ${chains.toFixed(0)} µs; ${megabytes(held)} held; ${await gateway.lift()}`;
}

/** Sockets that say nothing, drip a request, drip a frame, or send one in thousands of fragments. */
export async function sockets(scale) {
  const gateway = await besiege();
  const starts = [() => "", () => "GET / HTTP/1.1\r\nHost: localhost\r\nX-Slow: ", upgradeFrom];
  const piece = (opcode) => Buffer.from([opcode, 129, 0, 0, 0, 0, 32]);
  const fragments = Buffer.concat([piece(1), ...Array(8000).fill(piece(0))]);
  const all = await openRaw(gateway.port, scale(10_000, 1500), (socket, index) => {
    socket.resume().write(starts[index % 3](stranger(index)));
    if (index % 3 === 2) socket.write(index % 2 ? frameOf(1, Buffer.alloc(60_000, 32), 65_000) : fragments);
  });
  const open = () => all.filter(({ destroyed }) => !destroyed);
  const [mostOpen, held] = [(await gateway.api("status")).tables.at(-1).size, await gateway.liveBytes()];
  assert.ok(mostOpen <= 8192);
  for (let second = 0; second < scale(18, 2); second++) {
    for (const socket of open()) socket.write("x");
    await sleep(1000);
  }
  assert.ok(scale(open().length === 0, true), "all are gone after fifteen seconds");
  return `${thousands(all.length)} opened, ${thousands(mostOpen)} held at once in ${megabytes(held)}; ${await gateway.lift()}`;
}

/** Frames too large or too deep, clients that never read, and a disconnect at every step. */
export async function frames(scale) {
  const [gateway, random] = [await besiege(), seededRandom()];
  const { port } = gateway;
  for (const text of ["[".repeat(65_000), `${"[".repeat(32_000)}${"]".repeat(32_000)}`, "x".repeat(70_000)]) {
    await atOnce(scale(200, 20), async (index) => {
      const socket = await Socket.open(port, { from: stranger(index) });
      socket.ws.send(text);
      await socket.closed;
    });
  }
  for (const text of ["[".repeat(25 * 2 ** 20), `[${"{},".repeat(8e6)}0]`, "x".repeat(26 * 2 ** 20)]) {
    const socket = await connect(port, { token: TOKEN });
    socket.ws.send(text);
    assert.equal((await socket.closed).code, 1009);
  }
  const deep = await connect(port, { token: TOKEN });
  deep.ws.send(
    `{"type":"req","id":"deep","method":"config.patch","params":${"[".repeat(900_000)}${"]".repeat(900_000)}}`,
  );
  assert.equal((await deep.frame(({ id }) => id === "deep")).ok, false);

  const connectFrame = frameOf(
    1,
    Buffer.from(JSON.stringify({ type: "req", id: "1", method: "connect", params: connectParams({ token: TOKEN }) })),
  );
  const repeated = (frame, count) => Buffer.concat(Array(count).fill(frame));
  const floods = [
    [Buffer.from(upgradeFrom(stranger(1))), repeated(frameOf(9, Buffer.alloc(125)), 2000)],
    [Buffer.alloc(0), repeated(Buffer.from("GET /gatewarden/style.css HTTP/1.1\r\nHost: localhost\r\n\r\n"), 1000)],
    [
      Buffer.concat([Buffer.from(upgradeFrom(stranger(2))), connectFrame]),
      repeated(frameOf(1, Buffer.from('{"type":"req","id":"2","method":"health"}')), 2000),
    ],
  ];
  // Strangers who ping or pipeline, and five authenticated clients who call.
  const kindOf = (index) => (index <= 5 ? 2 : index % 2);
  const deaf = await openRaw(port, 100, (socket, index) => socket.pause().write(floods[kindOf(index)][0]));
  await sleep(200);
  for (const deadline = performance.now() + scale(12_000, 3000); performance.now() < deadline; await sleep(5)) {
    for (const [index, socket] of deaf.entries())
      if (socket.writableLength === 0) socket.write(floods[kindOf(index + 1)][1]);
  }
  const held = await gateway.liveBytes();

  await times(scale(3000, 300), async (index) => {
    const socket = await Socket.open(port, { from: stranger(index) });
    const step = random(4);
    if (step > 0)
      socket.call(
        "connect",
        connectParams(
          { token: random(2) ? TOKEN : "wrong", device: newDevice() },
          await socket.event("connect.challenge"),
        ),
      );
    if (step > 1) await new Promise(setImmediate);
    if (step > 2) await socket.frame(({ type }) => type === "res");
    socket.ws._socket.resetAndDestroy();
  });
  return `${megabytes(held)} held for clients that never read; ${await gateway.lift()}`;
}

/** Far more sockets than the process may have files. */
export async function fileDescriptors() {
  const gateway = await besiege({ wrap: ["sh", "-c", 'ulimit -n 600; exec "$@"', "sh"] });
  const all = await openRaw(gateway.port, 3000, (socket) => socket.resume());
  await waitFor("the oldest to be dropped", () => all.filter(({ destroyed }) => !destroyed).length <= 252);
  const summary = await gateway.lift();

  // Authenticated sockets have no cap, so they can really use the descriptors up.
  const held = [];
  for (let count = 0; count < 700; count++) held.push(await connect(gateway.port, { token: TOKEN }).catch(() => {}));
  assert.ok(held.includes(undefined), "the descriptors ran out");
  for (const socket of held) socket?.close();
  await waitFor(
    "the gateway to recover",
    async () => (await connect(gateway.port, { token: TOKEN }).catch(() => {}))?.code === "ok",
  );
  return `3,000 strangers against 600 descriptors; ${summary}; it recovers from running out`;
}
