import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { TOKEN, times } from "../../harness/clients.js";
import { CLI, ROOT, run } from "../../harness/programs.js";
import { serve } from "../../harness/serve.js";

const attempt = (args, env, directory = scratch()) =>
  run(process.execPath, [CLI, ...args], { cwd: directory, env: { HOME: directory, ...env } });

describe("serve", () => {
  test("a first run writes a private config, says where things are, and prints only webhooks on standard output", async () => {
    const gateway = await serve([], { config: null });
    const path = join(gateway.stateDir, "openclaw.json");
    const {
      gateway: { auth },
      hooks,
    } = JSON.parse(readFileSync(path, "utf8"));
    expect([path, join(gateway.stateDir, "gateway.json")].map((file) => statSync(file).mode & 0o777)).toEqual([
      0o600, 0o600,
    ]);
    expect(gateway.logs()).toMatchObject([
      { msg: "listening", config: path },
      { config: path },
      { try: `curl http://127.0.0.1:${gateway.port}/healthz` },
    ]);
    expect(await gateway.tryConnect({ token: auth.token })).toBe("ok");
    expect((await gateway.hook({ bearer: hooks.token })).status).toBe(200);
    const { stdout, stderr } = await gateway.stop("SIGTERM");
    expect(JSON.parse(stdout)).toMatchObject({ hook: "wake", body: { text: "hello" } });
    expect(stderr).not.toContain(auth.token);
    expect(stderr).not.toContain(hooks.token);
  });

  test("a first run does not shadow a secret in .env", async () => {
    const directory = scratch();
    mkdirSync(join(directory, ".gatewarden"));
    writeFileSync(join(directory, ".gatewarden/.env"), "OPENCLAW_GATEWAY_PASSWORD=voilà");
    const gateway = await serve([], { directory, config: null });
    expect(
      (await gateway.http("/gatewarden/api/status", { bearer: Buffer.from("voilà").toString("latin1") })).status,
    ).toBe(200);
  });

  test("a webhook's body is printed as it was sent, on one line", async () => {
    const gateway = await serve();
    await gateway.hook({ body: '{\r\n\t"text": "a\\nb\u2028",\n"id": 1234567890123456789 }\n' });
    expect((await gateway.stop("SIGTERM")).stdout).toMatch(
      /^[^\n]*"body":\{ {3}"text": "a\\nb\\u2028", "id": 1234567890123456789 \}\}\n$/,
    );
  });

  test("a generated secret is kept for the next run, and the config is left as it was", async () => {
    const directory = scratch();
    writeFileSync(join(directory, "openclaw.json"), "{gateway:{auth:{rateLimit:{}}}}");
    await (await serve([], { directory, config: null })).stop();
    const { token } = JSON.parse(readFileSync(join(directory, ".gatewarden/secrets.json"), "utf8"));
    expect(await (await serve([], { directory, config: null })).tryConnect({ token })).toBe("ok");
    expect(readFileSync(join(directory, "openclaw.json"), "utf8")).toBe("{gateway:{auth:{rateLimit:{}}}}");
  });

  test.each(["SIGINT", "SIGTERM"])("%s closes it cleanly", async (signal) => {
    const gateway = await serve();
    const admin = await gateway.admin();
    expect((await gateway.stop(signal)).code).toBe(0);
    expect((await admin.closed).code).toBe(1012);
    expect((await admin.event("shutdown")).reason).toBe("gateway stopping");
    expect(existsSync(join(gateway.stateDir, "gateway.json"))).toBe(false);
  });

  test("SIGUSR2 restarts it, and loads a changed module", async () => {
    const directory = scratch();
    const write = (answer) =>
      writeFileSync(
        join(directory, "module.mjs"),
        `export default (host) => host.method("answer", {}, () => ${answer});`,
      );
    write(1);
    const gateway = await serve([], {
      directory,
      env: { GATEWARDEN_MODULE: "module.mjs", GATEWARDEN_STRICT: "false" },
    });
    expect((await gateway.rpc("answer")).json.payload).toBe(1);
    expect((await gateway.api("status")).strict).toBe("off");
    write(2);
    gateway.child.kill("SIGUSR2");
    await expect.poll(async () => (await gateway.rpc("answer")).json.payload).toBe(2);
  });

  test("it outlives the readers of its output", async () => {
    const gateway = await serve();
    gateway.child.stdout.destroy();
    gateway.child.stderr.destroy();
    await gateway.lock({ from: "203.0.113.1" });
    expect((await gateway.hook()).status).toBe(503);
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  });

  test("what stops start-up is one line that names the cause", async () => {
    const running = await serve();
    const bad = join(scratch(), "bad.json");
    writeFileSync(bad, "{gateway:{auth:{rateLimit:{windowMs:0}}}}");
    const cases = [
      [["--port", String(running.port)], 1, "the port is in use"],
      [["--state-dir", running.stateDir], 1, "another gateway is using"],
      [["--config", bad], 78, "gateway.auth.rateLimit.windowMs"],
      [["--config", "missing.json"], 78, "missing.json: no such file"],
      [["--port", "99999"], 1, "from 0 to 65535"],
      [["--exempt", "everyone"], 1, '--exempt: "everyone" is not an address'],
      [["--bind", "0.0.0.0"], 1, "need --upstream"],
      [["--redis", "redis://u:hunter2@bad host"], 1, "the Redis URL has a bad host"],
    ];
    for (const [args, code, message] of cases) {
      const result = await attempt(["serve", ...args]);
      expect(result.code).toEqual(code);
      expect(result.stdout).toBe("");
      expect(result.stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(message)]);
      expect(result.stderr).not.toContain("hunter2");
    }
  });

  test("a state directory with a long path is locked too, and is free at once after a kill", async () => {
    const stateDir = join(scratch(), "x".repeat(120));
    const first = await serve(["--state-dir", stateDir]);
    expect((await attempt(["serve", "--port", "0", "--state-dir", stateDir])).stderr).toContain(
      "another gateway is using",
    );
    await first.stop();
    expect((await attempt(["status", "--state-dir", stateDir])).stderr).toContain("no gateway is running");
    expect(await (await serve(["--state-dir", stateDir])).tryConnect({ token: TOKEN })).toBe("ok");
  });
});

describe("the operator's commands", () => {
  test("need no flags, and work while loopback is locked", async () => {
    const gateway = await serve([], { config: { auth: { rateLimit: { exemptLoopback: false } } } });
    await gateway.lock();
    expect((await gateway.cli("status")).stdout).toMatch(
      /Locks \(1\):\n.*\n {2}127\.0\.0\.1 +shared-secret +(5m|4m \d+s)/,
    );
    expect((await gateway.cli("explain", "::ffff:7f00:1")).stdout).toMatch(
      /^127\.0\.0\.1 is limited.*A wrong secret, sent 10 times by the CLI/s,
    );
    expect((await gateway.cli("devices", "list")).stdout).toContain("Paired devices: none");
    expect((await gateway.cli("status", "--url", `ws://127.0.0.1:${gateway.port}`, "--token", TOKEN)).stderr).toMatch(
      /retry after \d+s/,
    );
    expect((await gateway.cli("unlock", "127.0.0.1")).stdout).toContain("Lifted 1 limit");
    expect(
      JSON.parse(
        (await gateway.cli("status", "--json", "--url", `ws://127.0.0.1:${gateway.port}`, "--token", TOKEN)).stdout,
      ).locks.total,
    ).toBe(0);
  });

  test("say what is wrong with their input", async () => {
    const gateway = await serve();
    const url = `http://127.0.0.1:${gateway.port}`;
    const cases = [
      [["unlock"], "either a client or --all"],
      [["explain", "203.0.113.999"], "must be an address"],
      [["status", "--url", url, "--token", "wrong"], "give its operator-token"],
      [["status", "--url", "ws://gateway.example", "--token", "x"], "needs wss://"],
    ];
    for (const [args, message] of cases)
      expect(await gateway.cli(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });

  test("print a client's text as text", async () => {
    const gateway = await serve();
    await times(10, () => gateway.tryConnect({ token: "x", origin: "evil://\u009b31m\u00adred" }));
    for (const args of [["status"], ["status", "--json"]])
      expect((await gateway.cli(...args)).stdout).toContain("evil://\\u009b31m\\u00adred");
    expect(gateway.stderr).not.toContain("\u009b");
  });
});

test("the root import loads no server, command-line or Redis code", async () => {
  const hook = `data:text/javascript,import{writeSync}from"node:fs";export function load(u,c,n){writeSync(1,u+"\\n");return n(u,c)}`;
  const script = `import { register } from "node:module"; register(${JSON.stringify(hook)}); await import("gatewarden");`;
  const loaded = (await run(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT })).stdout.split("\n");
  // In a chunk, esbuild names each source file in a comment.
  const sources = loaded
    .filter((url) => url.startsWith("file:"))
    .flatMap((url) => readFileSync(new URL(url), "utf8").match(/(?<=^\/\/ )\S+$/gm) ?? []);
  expect(sources).toContain("src/library/auth-limiter.ts");
  const unwanted = /node_modules|node:(http|net)|^src\/(gateway|cli|redis)\//;
  expect([...loaded, ...sources].filter((name) => unwanted.test(name))).toEqual([]);
});
