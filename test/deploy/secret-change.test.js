// What docs/exposure.md says of device tokens after the secret is changed.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { atEnd } from "../../harness/cleanup.js";
import { clientsOf, TOKEN } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { OPENCLAW, startOpenClaw } from "../../harness/openclaw.js";

const NEW_SECRET = "tmb0Qx7Lr2vZk9Hc4WyNe6Ju1Sd8Ga3P";

async function tokensAfter(gateway, change) {
  const page = {
    client: { id: "openclaw-control-ui", mode: "webchat", buildId: "dev" },
    origin: `http://127.0.0.1:${gateway.port}`,
  };
  const [controlUi, cli] = [await gateway.paired(page), await gateway.paired()];
  const admin = await gateway.admin();
  change();
  await admin.closed;
  return { controlUi: await gateway.tryConnect(controlUi), cli: await gateway.tryConnect(cli) };
}

test.skipIf(!OPENCLAW)("OpenClaw: a new secret ends the Control UI's token only", { timeout: 120_000 }, async () => {
  const { port, configPath, stop } = await startOpenClaw();
  atEnd(stop);
  const change = () => writeFileSync(configPath, readFileSync(configPath, "utf8").replace(TOKEN, NEW_SECRET));
  expect(await tokensAfter({ port, ...clientsOf(() => port) }, change)).toEqual({
    controlUi: "AUTH_DEVICE_TOKEN_MISMATCH",
    cli: "ok",
  });
});

test("on our gateway a new secret ends no device's token", async () => {
  const gateway = await startGateway();
  const change = () => gateway.edit({ gateway: { auth: { token: NEW_SECRET } } });
  expect(await tokensAfter(gateway, change)).toEqual({ controlUi: "ok", cli: "ok" });
});
