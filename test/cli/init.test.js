import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { HOOK_TOKEN, TOKEN } from "../../harness/clients.js";
import { CLI, findProgram, launch, ROOT, run, waitFor } from "../../harness/programs.js";
import { configWith } from "../../harness/serve.js";

const FLAGS = ["--domain", "claw.example.org", "--proxy", "nginx"];

function machine(gateway, home = scratch()) {
  mkdirSync(join(home, ".openclaw"), { recursive: true });
  const configPath = join(home, ".openclaw/openclaw.json");
  writeFileSync(configPath, `\ufeff// OpenClaw's own\r\n${JSON.stringify(configWith({ gateway }))}`);
  const folder = join(home, "gatewarden-setup");
  const options = { cwd: home, env: { HOME: home } };
  const init = (...args) => run(process.execPath, [CLI, "init", ...args], options);
  return { home, configPath, folder, options, init, read: (name) => readFileSync(join(folder, name), "utf8") };
}

test("it finds OpenClaw's config, port and user, writes only its folder, and copies no secret", async () => {
  const { home, configPath, folder, init, read } = machine({ port: 19_001 });
  const before = readFileSync(configPath, "utf8");
  const { code, stdout } = await init(...FLAGS);
  expect(code).toBe(0);
  expect(readdirSync(home, { recursive: true }).sort()).toEqual([
    ".openclaw",
    ".openclaw/openclaw.json",
    "gatewarden-setup",
    ...["gatewarden.env", "gatewarden.service", "nginx.conf"].map((name) => `gatewarden-setup/${name}`),
  ]);
  expect(readFileSync(configPath, "utf8")).toBe(before);
  expect(read("gatewarden.env")).toContain(
    `UPSTREAM=ws://127.0.0.1:19001\nGATEWARDEN_CONFIG=${configPath}\nGATEWARDEN_PORT=19000\n`,
  );
  expect(read("gatewarden.env")).toContain("GATEWARDEN_STRICT=true");
  expect(read("gatewarden.service")).toContain(`User=${userInfo().username}\n`);
  expect(read("nginx.conf")).toBe(
    readFileSync(join(ROOT, "deploy/nginx.conf"), "utf8")
      .replaceAll("gateway.example.com", "claw.example.org")
      .replace(":18788", ":19000"),
  );
  expect(stdout + readdirSync(folder).map(read)).not.toMatch(new RegExp(`${TOKEN}|${HOOK_TOKEN}`));
});

test("it asks OpenClaw only for what is missing, keeps what is listed, and the way back undoes what would break it", async () => {
  const gateway = {
    bind: "lan",
    tailscale: { mode: "serve" },
    trustedProxies: ["10.0.0.1"],
    publicOrigin: "https://claw.example.org",
    controlUi: { allowedOrigins: ["https://other.example"] },
  };
  const { stdout } = await machine(gateway).init("--proxy", "tailscale");
  expect(stdout.match(/(?<=openclaw config set ).*/g)).toEqual([
    "gateway.bind loopback",
    "gateway.tailscale.mode off",
    `gateway.trustedProxies '["10.0.0.1","127.0.0.1"]'`,
    `gateway.controlUi.allowedOrigins '["https://other.example","https://claw.example.org"]'`,
    "plugins.entries.device-pair.config.publicUrl https://claw.example.org",
    "gateway.bind lan",
    "gateway.tailscale.mode serve",
  ]);
});

test("an OpenClaw on Funnel stays on it", async () => {
  const { stdout } = await machine({ tailscale: { mode: "funnel" } }).init(
    "--domain",
    "a.example",
    "--proxy",
    "tailscale",
  );
  expect(stdout.match(/(?<=sudo tailscale )\w+/g)).toEqual(["funnel", "funnel"]);
});

test("it says when the service will lack a secret that only the shell has", async () => {
  const { init, options } = machine({ auth: { token: "${CLAW_TOKEN}" } });
  options.env.CLAW_TOKEN = TOKEN;
  expect((await init(...FLAGS)).stdout).toContain("first add it to gatewarden.env");
});

test("it overwrites nothing unasked, and follows no link out of its folder", async () => {
  const { configPath, folder, init, read } = machine();
  const before = readFileSync(configPath, "utf8");
  mkdirSync(folder);
  symlinkSync(configPath, join(folder, "nginx.conf"));
  expect(await init(...FLAGS)).toMatchObject({ code: 1, stderr: expect.stringContaining("another nginx.conf") });
  expect(readdirSync(folder)).toEqual(["nginx.conf"]);
  await init(...FLAGS, "--force");
  expect(read("nginx.conf")).toContain("claw.example.org");
  expect(readFileSync(configPath, "utf8")).toBe(before);
  expect((await init(...FLAGS)).code).toBe(0);
});

test.each([
  [["--proxy", "caddy"], "--domain"],
  [["--domain", "claw.example.org"], "--proxy"],
  [["--domain", "a.example; rm -rf x", "--proxy", "caddy"], "must be a host name"],
  [[...FLAGS, "--config", "missing.json"], "missing.json"],
])("with no terminal, %j is an error", async (args, message) =>
  expect(await machine().init(...args)).toMatchObject({ stderr: expect.stringContaining(message) }),
);

test.skipIf(!findProgram("script"))("script: on a terminal it asks", async () => {
  const { options, read } = machine();
  const terminal = launch("script", ["-qec", `${process.execPath} ${CLI} init`, "/dev/null"], options);
  for (const [question, answer] of [
    ["The public name", "https://Claw.example.org/"],
    ["What stands in front", "caddy"],
  ]) {
    await waitFor(question, () => terminal.stdout.includes(question));
    terminal.child.stdin.write(`${answer}\n`);
  }
  expect((await terminal.exited).code).toBe(0);
  expect(read("Caddyfile")).toContain("\nclaw.example.org {");
});

test.skipIf(!findProgram("systemd-analyze"))(
  "systemd: the unit is valid, in a home with a space in its name",
  async () => {
    const { folder, init, read } = machine({}, join(scratch(), "my home"));
    const { stdout } = await init(...FLAGS);
    expect(stdout).toContain(`'${folder}/gatewarden.env'`);
    expect(read("gatewarden.env")).toMatch(/GATEWARDEN_CONFIG=".*my home.*"/);
    expect(await run("systemd-analyze", ["verify", "./gatewarden.service"], { cwd: folder })).toMatchObject({
      code: 0,
      stderr: "",
    });
  },
);
