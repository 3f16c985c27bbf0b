import { chmodSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { TOKEN } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { freePort } from "../../harness/programs.js";
import { configWith, serve } from "../../harness/serve.js";
import { examine } from "../../src/cli/doctor/examine.ts";

async function findings(content, { mode = 0o600, ...options } = {}) {
  const stateDir = scratch();
  const config = join(stateDir, "openclaw.json");
  writeFileSync(config, JSON.stringify(configWith(content)));
  chmodSync(config, mode);
  const report = await examine({ config, stateDir, env: {}, ...options });
  expect(readdirSync(stateDir)).toEqual(["openclaw.json"]);
  expect(JSON.stringify(report)).not.toContain(TOKEN);
  return report.findings.map(({ level, what }) => `${level} ${what}`);
}
const problems = async (...args) => (await findings(...args)).filter((line) => !line.startsWith("ok"));

test.each([
  [{ auth: { token: "hunter2" } }, /^fail gateway.auth.token is weak/],
  [{ auth: { token: "abc1".repeat(20) } }, /^fail .* is weak/],
  [{ auth: { token: "my-openclaw-gateway-token-123456" } }, /^fail .* is weak/],
  [{ hooks: { token: TOKEN } }, /^fail hooks.token .* reused/],
  [{ channels: { chat: { key: TOKEN } } }, /^fail .* reused as channels.chat.key/],
  [{ auth: { mode: "none" } }, /^fail gateway.auth.mode/],
  [{ gateway: { bind: "lan" } }, /^warn gateway.bind opens 0.0.0.0/],
  [{ gateway: { trustedProxies: ["0.0.0.0/0"] } }, /^fail gateway.trustedProxies has 0.0.0.0\/0/],
  [{ gateway: { trustedProxies: ["172.17.0.0/16"] } }, /^warn gateway.trustedProxies/],
  [{ gateway: { controlUi: { allowedOrigins: ["*"] } } }, /^fail .* wildcard/],
  [
    { auth: { rateLimit: { maxAttempts: 100, lockoutMs: 1000 } } },
    /^warn one address can make 8,640,000 guesses a day/,
  ],
])("%j is the one problem found", async (config, expected) =>
  expect(await problems(config)).toEqual([expect.stringMatching(expected)]),
);

test("a loose file mode is found", async () =>
  expect(await problems({}, { mode: 0o644 })).toEqual([expect.stringContaining("loose mode 644")]));

test("it says how many guesses a day the settings allow", async () => {
  expect((await findings({})).join()).toContain("12,960 guesses a day at the shared secret");
  expect((await findings({}, { strict: true })).join()).toContain("make 100 guesses a day");
});

test("a first run's set-up is healthy, and the command's exit code follows the findings", async () => {
  const gateway = await serve(["--strict"], { config: null });
  expect(await gateway.cli("doctor")).toMatchObject({ code: 0, stdout: expect.stringContaining("make 100 guesses") });
  chmodSync(join(gateway.stateDir, "openclaw.json"), 0o666);
  expect(await gateway.cli("doctor")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("fix: run: chmod 600"),
  });
});

test("for a shield it checks the pair", async () => {
  const distrustful = await startGateway({ config: { gateway: { trustedProxies: [] } } });
  const options = { upstream: distrustful.url, trustedProxies: ["127.0.0.1"], port: distrustful.port + 1 };
  const expected = [
    "does not trust the shield",
    "is untested",
    "exposed around the shield",
    "sandbox port",
    "Control UI will be refused",
    "setup codes",
  ];
  expect(await problems({ gateway: { bind: "lan" } }, options)).toEqual(
    expected.map((text) => expect.stringContaining(text)),
  );
  expect(await problems({}, { upstream: `ws://127.0.0.1:${await freePort()}` })).toEqual([
    expect.stringContaining("not reachable"),
  ]);
});
