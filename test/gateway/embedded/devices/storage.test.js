import { cpSync, mkdirSync, readdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../../harness/cleanup.js";
import { connect, newDevice, TOKEN, tally, times } from "../../../../harness/clients.js";
import { bootstrapToken, NODE } from "../../../../harness/devices.js";
import { startGateway } from "../../../../harness/gateway.js";
import { ROOT } from "../../../../harness/programs.js";
import { serve } from "../../../../harness/serve.js";

test("every device that was given a token survives a kill in the midst of pairing", async () => {
  const directory = scratch();
  const promised = [];
  for (let round = 1; round <= 3; round++) {
    const gateway = await serve([], { directory });
    const pairing = Array.from({ length: 8 }, async () => {
      for (;;) {
        const device = newDevice();
        const socket = await connect(gateway.port, { token: TOKEN, device }).catch(() => {});
        if (!socket?.hello) return;
        socket.close();
        if (promised.push({ device, deviceToken: socket.hello.auth.deviceToken }) === round * 30) gateway.stop();
      }
    });
    await Promise.all([...pairing, gateway.exited]);
  }
  const gateway = await serve([], { directory });
  expect(tally(await Promise.all(promised.map(gateway.tryConnect)))).toEqual({ ok: promised.length });
  expect(readdirSync(gateway.stateDir).filter((name) => !name.startsWith("."))).toEqual([
    "devices.json",
    "gateway.json",
    "history",
    "known.jsonl",
    "metrics-token",
    "operator-token",
    "served.json",
  ]);
  expect(statSync(join(gateway.stateDir, "devices.json")).mode & 0o777).toBe(0o600);
});

test("when the file cannot grow, pairing is refused and the paired devices are kept", async () => {
  const directory = scratch();
  // A limit on file size fails a write half-way, as a full disk does.
  const full = await serve([], { directory, wrap: ["sh", "-c", 'ulimit -f 4; exec "$@"', "sh"] });
  const tries = await times(15, async (_index, device = newDevice()) => ({
    device,
    socket: await full.connect({ token: TOKEN, device }),
  }));
  const kept = tries
    .filter(({ socket }) => socket.hello)
    .map(({ device, socket }) => ({ device, deviceToken: socket.hello.auth.deviceToken }));
  expect(tries.at(-1).socket.error).toEqual({
    code: "UNAVAILABLE",
    message: "paired devices could not be saved; nothing was changed",
  });
  expect(kept.length > 0).toBe(true);
  expect((await full.rpc("device.pair.list")).json.payload.paired).toHaveLength(kept.length);
  await full.stop();
  expect(tally(await Promise.all(kept.map((await serve([], { directory })).tryConnect)))).toEqual({ ok: kept.length });
});

test.each([
  ['{"version":1,"devices":[{"dev', "is damaged"],
  ["", "is damaged"],
  ['{"version":1,"devices":[{"deviceId":"a"}]}', "is damaged (at /devices/0: must have required property 'publicKey')"],
  ['{"version":2}', "needs a newer gatewarden"],
])("the file %j stops start-up, and is left as it is", async (text, message) => {
  const directory = scratch();
  const path = join(directory, "state/devices.json");
  mkdirSync(join(directory, "state"));
  writeFileSync(path, text);
  await expect(startGateway({ directory })).rejects.toThrow(`${path} `);
  await expect(startGateway({ directory })).rejects.toThrow(message);
  expect(readFileSync(path, "utf8")).toBe(text);
});

test("a state directory in format version 1 opens whole", async () => {
  const directory = scratch();
  cpSync(join(ROOT, "test/fixtures/state-v1"), join(directory, "state"), { recursive: true });
  const gateway = await startGateway({ directory, config: "{}" });
  const admin = await gateway.connect({ token: "fixture-token" });
  expect((await gateway.hook({ bearer: "fixture-hook-token" })).status).toBe(200);
  expect((await admin.ask("node.pair.list")).paired).toMatchObject([
    { commands: ["camera.snap"], permissions: { camera: true } },
  ]);
  const before = JSON.parse(readFileSync(join(gateway.stateDir, "devices.json"), "utf8"));
  await gateway.paired({ token: "fixture-token" });
  expect(JSON.parse(readFileSync(join(gateway.stateDir, "devices.json"), "utf8")).devices.slice(0, -1)).toEqual(
    before.devices,
  );
});

test("a setup code is still good after a pairing that could not be saved", async () => {
  const gateway = await startGateway();
  const asking = { ...NODE, device: newDevice(), bootstrapToken: await bootstrapToken(await gateway.admin()) };
  const obstacle = join(gateway.stateDir, "devices.json");
  mkdirSync(obstacle);
  expect(await gateway.tryConnect(asking)).toBe("UNAVAILABLE");
  rmdirSync(obstacle);
  expect(await gateway.tryConnect(asking)).toBe("ok");
});
