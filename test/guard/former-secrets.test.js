import { describe, expect, test } from "vitest";
import { newDevice, TOKEN, tally, times } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { shieldBefore } from "../../harness/shield.js";

const from = "203.0.113.5";
const MISMATCH = "AUTH_TOKEN_MISMATCH";
const secret = (number) => `${TOKEN}-${number}`;

describe.each([
  ["a gateway", (gateway) => gateway],
  ["a shield", (gateway) => shieldBefore(gateway)],
])("on %s", (_kind, inFrontOf) => {
  async function rotated(count) {
    const upstream = await startGateway();
    const gateway = await inFrontOf(upstream);
    await times(count, (index) => {
      upstream.edit({ auth: { token: secret(index + 1) } });
      gateway.standStill();
    });
    // A shield leaves an earlier secret to its upstream until that has accepted the new one.
    await gateway.connect({ token: secret(count) });
    const send = async (number, client) => tally(await times(number, () => gateway.tryConnect({ from, ...client })));
    return { gateway, send };
  }

  test("each of the last three secrets counts once, and gives a guesser nothing", async () => {
    const { send } = await rotated(4);
    for (const number of [1, 2, 3]) expect(await send(15, { token: secret(number) })).toEqual({ [MISMATCH]: 15 });
    expect(await send(8, { token: TOKEN })).toEqual({ [MISMATCH]: 7, AUTH_RATE_LIMITED: 1 });
    expect(await send(1, { token: secret(3) })).toEqual({ AUTH_RATE_LIMITED: 1 });
  });

  test("explain names the culprit, and a success clears its count", async () => {
    const { gateway, send } = await rotated(1);
    const device = newDevice();
    await send(14, { token: TOKEN, device, client: { id: "openclaw-macos", mode: "ui" } });
    await gateway.rpc("health", {}, { from, bearer: TOKEN });
    const { stdout } = await gateway.cli("explain", from);
    expect(stdout).toContain("1 of 10 counted");
    expect(stdout).toMatch(
      new RegExp(`Your former secret, sent 14 times by the macOS app on device ${device.id.slice(0, 8)}…, last at`),
    );
    await send(1, { token: secret(1) });
    expect(await send(10, { token: "wrong" })).toEqual({ [MISMATCH]: 10 });
  });
});
