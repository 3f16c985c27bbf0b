import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import JSON5 from "json5";
import { describe, expect, test } from "vitest";
import { scratch } from "../../harness/cleanup.js";
import { atOnce, clientsOf, TOKEN, tally, tryConnect } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { SEEDED } from "../../harness/model.js";
import { serve } from "../../harness/serve.js";
import { ConfigFile } from "../../src/config/config-file.ts";
import { editText } from "../../src/config/edit-text.ts";

const UNSHARE = ["unshare", "--mount", "--map-root-user"];
const CAN_MOUNT = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "true"]).status === 0;
const REDACTED = "__OPENCLAW_REDACTED__";

function filesIn(directory, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

function load(text, { files = {}, env = {}, role = "gateway" } = {}) {
  const directory = filesIn(scratch(), { "openclaw.json": text, ...files });
  return new ConfigFile(join(directory, "openclaw.json"), env, directory, {
    role,
    generated: (name) => `generated ${name}`,
  }).load();
}

describe("reading", () => {
  test("a file with only a rate limit is whole, and closed", () => {
    expect(load("{gateway:{auth:{rateLimit:{maxAttempts:3}}}}")).toMatchObject({
      port: 18_789,
      hosts: ["127.0.0.1"],
      auth: { mode: "token", secret: "generated token" },
      hooks: { path: "/hooks", secret: "generated hookToken" },
      rateLimit: { maxAttempts: 3, windowMs: 60_000, lockoutMs: 300_000, exemptLoopback: true },
    });
  });

  test("a byte order mark, CRLF, comments and foreign sections change nothing", () => {
    expect(
      load("\uFEFF// mine\r\n{\r\n  gateway: { port: 1, /* x */ },\r\n  channels: { key: '${UNSET}' },\r\n}\r\n"),
    ).toEqual(load('{"gateway":{"port":1}}'));
  });

  const fileSecret = (id, mode) =>
    JSON.stringify({
      secrets: { providers: { disk: { source: "file", path: "secret", mode } } },
      gateway: { auth: { token: { source: "file", provider: "disk", id } } },
    });
  test.each([
    ["a placeholder", "{gateway:{auth:{token:'a${T}$${T}'}}}", { env: { T: "$&" } }, "a$&${T}"],
    ["an env reference", "{gateway:{auth:{token:{source:'env',provider:'default',id:'T'}}}}", { env: { T: "x" } }, "x"],
    [
      "a .env file with a line of spaces",
      "{gateway:{auth:{token:'${T}'}}}",
      { files: { ".env": "A=1\n  \nT=x\n" } },
      "x",
    ],
    ["a .env file with CR line ends", "{gateway:{auth:{token:'${T}'}}}", { files: { ".env": "T=x\rA=1\r" } }, "x"],
    ["a .env file", "{gateway:{auth:{token:'${T}'}}}", { files: { ".env": "\uFEFFT='from file'\r\n" } }, "from file"],
    ["the env section", "{env:{vars:{T:'inline'}},gateway:{auth:{token:'${T}'}}}", {}, "inline"],
    ["a JSON secret file", fileSecret("/a/b~1c"), { files: { secret: '{"a":{"b/c":"x"}}' } }, "x"],
    ["a one-value secret file", fileSecret("value", "singleValue"), { files: { secret: "\uFEFFx\r\n" } }, "x"],
    [
      "the default file provider",
      "{gateway:{auth:{token:{source:'file',id:'/a'}}},secrets:{defaults:{file:'disk'},providers:{disk:{source:'file',path:'secret'}}}}",
      { files: { secret: '{"a":"x"}' } },
      "x",
    ],
    [
      "a password beside the file's token",
      "{gateway:{auth:{token:'t'}}}",
      { env: { OPENCLAW_GATEWAY_PASSWORD: "p" } },
      "p",
    ],
    ["OPENCLAW_GATEWAY_PASSWORD", "{}", { env: { OPENCLAW_GATEWAY_PASSWORD: "p" } }, "p"],
    [
      "the file over the environment",
      "{gateway:{auth:{token:'file'}}}",
      { env: { OPENCLAW_GATEWAY_TOKEN: "env" } },
      "file",
    ],
    [
      "nested includes",
      "{gateway:{$include:['a/one.json5','two.json5'],port:1}}",
      {
        files: {
          "a/one.json5": "{auth:{$include:'auth.json5'}}",
          "a/auth.json5": "{token:'deep'}",
          "two.json5": "{auth:{mode:'token'},port:2}",
        },
      },
      "deep",
    ],
  ])("the secret can come from %s", (_name, text, options, secret) =>
    expect(load(text, options).auth.secret).toBe(secret),
  );

  test("OPENCLAW_GATEWAY_PORT wins over the file", () =>
    expect(load("{gateway:{port:1}}", { env: { OPENCLAW_GATEWAY_PORT: "2" } }).port).toBe(2));

  const chain = (length) =>
    Object.fromEntries(
      Array.from({ length }, (_, index) => [
        `${index}.json`,
        index + 1 < length ? `{$include:'${index + 1}.json'}` : "{}",
      ]),
    );
  const bomb = Object.fromEntries(
    Array.from({ length: 9 }, (_, index) => [
      `${index}.json`,
      `{$include:[${index < 8 ? `'${index + 1}.json',`.repeat(50) : ""}]} //${"-".repeat(500)}`,
    ]),
  );
  test.each([
    [
      "{gateway:{auth:{rateLimit:{maxAttempts:0}}}}",
      "gateway.auth.rateLimit.maxAttempts: must be an integer from 1 to 10000",
    ],
    ["{gateway:{auth:{rateLimit:{windowMs:'60000'}}}}", "gateway.auth.rateLimit.windowMs"],
    ["{gateway:{auth:{rateLimit:{lockoutMs:Infinity}}}}", "gateway.auth.rateLimit.lockoutMs"],
    ["{gateway:{auth:{rateLimit:{enabled:false}}}}", "gateway.auth.rateLimit.enabled: unknown key"],
    ["{gateway:{auth:{token:'${UNSET}'}}}", "gateway.auth.token: the variable UNSET is not set"],
    ["{gateway:{auth:{token:' '}}}", "gateway.auth.token: is empty"],
    [`{hooks:{token:'${REDACTED}'}}`, "hooks.token: holds a placeholder"],
    ["{gateway:{auth:{token:{source:'exec',id:'x'}}}}", "gateway.auth.token: only the secret sources"],
    ["{gateway:{auth:{mode:'trusted-proxy'}}}", "gateway.auth.mode"],
    ["{gateway:{auth:{token:'a',password:'b'}}}", "gateway.auth.mode: is needed"],
    ["{gateway:{bind:'lan',auth:{mode:'none'}}}", "gateway.auth.mode"],
    ["{gateway:{tls:{enabled:true}}}", "gateway.tls.enabled"],
    ["{hooks:{path:'/'}}", "hooks.path"],
    ["{hooks:{path:'/api'}}", "hooks.path"],
    ["{\n a: b }", "not valid JSON5 at line 2, column 5"],
    ["", "the text ends too soon"],
    ["[]", "must be an object"],
    ["{'__proto__':{}}", "__proto__"],
    ["{$include:'../outside.json'}", "must stay under the config directory"],
    ["{$include:'openclaw.json'}", "includes itself"],
    ["{$include:'0.json'}", "more than 10 levels", chain(11)],
    ["{$include:'0.json'}", "larger than 4 MiB with its includes", bomb],
  ])("%j is refused: %s", (text, message, files) => expect(() => load(text, { files })).toThrow(message));

  test("size, depth and encoding have clear limits", () => {
    const nested = (depth) => `${"{a:".repeat(depth)}1${"}".repeat(depth)}`;
    expect(load(nested(64)).port).toBe(18_789);
    expect(load("{$include:'0.json'}", { files: chain(10) }).port).toBe(18_789);
    expect(() => load(nested(65))).toThrow("more than 64 levels");
    expect(() => load("{}".padEnd(4 * 2 ** 20 + 1))).toThrow("larger than 4 MiB");
    expect(() => load(Buffer.from("\uFEFF{}", "utf16le"))).toThrow("save it as UTF-8");
  });

  test("a shield invents no secret, and leaves one that it cannot read to its upstream", () => {
    expect(load("{gateway:{auth:{token:{source:'exec',id:'x'}}}}", { role: "shield" })).toMatchObject({
      auth: { secret: undefined },
      hooks: undefined,
    });
    expect(() => load("{gateway:{auth:{mode:'none'}}}", { role: "shield" })).toThrow("gateway.auth.mode");
  });
});

test("a changed secret closes those who used it, and only those; an include is watched too", async () => {
  const directory = filesIn(scratch(), { "auth.json5": `{token:'${TOKEN}'}` });
  const gateway = await startGateway({ directory, config: "{gateway:{auth:{$include:'auth.json5'}}}" });
  const admin = await gateway.admin();
  const device = await gateway.connect(await gateway.paired());
  const halfway = await gateway.open();
  filesIn(directory, { "auth.json5": "{token:'new'}" });
  gateway.standStill();
  expect(await admin.closed).toEqual({ code: 4001, reason: "gateway auth changed" });
  expect((await device.call("health")).ok).toBe(true);
  expect(await gateway.tryConnect({ token: "new" })).toBe("ok");
  expect((await halfway.call("connect")).error.code).toBe("UNAVAILABLE");
  gateway.edit("{gateway:{trustedProxies:['10.0.0.1'],auth:{$include:'auth.json5'}}}");
  expect(await device.closed).toEqual({ code: 4001, reason: "gateway policy changed" });
});

describe("what is ignored", () => {
  test.each(["*", "localhost", "10.0.0.1, 10.0.0.2", "", "10.0.0.0/33", "${UNSET}"])(
    "the trusted proxy %j trusts nobody, and is warned of",
    (entry) => {
      const { trust, warnings } = load(JSON.stringify({ gateway: { trustedProxies: [entry, "192.0.2.1"] } }));
      expect(trust.trustedProxies).toHaveLength(1);
      expect(warnings).toEqual([expect.stringContaining("gateway.trustedProxies.0 is ignored")]);
    },
  );

  test.each([
    ["127.0.0.1:19540", 19_540],
    ["[::1]:19540", 19_540],
    [" 19540\r", 19_540],
    ["tcp://10.96.0.7:18789", undefined],
    ["19540/tcp", undefined],
    ["70000", undefined],
    ["0", undefined],
  ])("OPENCLAW_GATEWAY_PORT=%j gives the port %s", (text, expected) => {
    const { port, warnings } = load("{gateway:{port:7}}", { env: { OPENCLAW_GATEWAY_PORT: text } });
    expect(port).toBe(expected ?? 7);
    expect(warnings).toHaveLength(expected ? 0 : 1);
  });

  test("a gateway names the settings that do nothing in it", () => {
    const config = {
      gateway: { mode: "local", tailscale: { mode: "serve", resetOnExit: false }, remote: { url: "ws://a" } },
      hooks: { presets: ["gmail"], allowedAgentIds: [], mappings: [{ match: { path: "a", source: "b" } }] },
      channels: { chat: { enabled: true } },
    };
    expect(load(JSON.stringify(config)).warnings).toEqual([
      "these settings do nothing in this gateway: gateway.tailscale.mode, hooks.presets, hooks.mappings.0.match.source",
    ]);
    expect(load(JSON.stringify(config), { role: "shield" }).warnings).toEqual([]);
  });

  test.each([
    ["gateway.bind", { gateway: { bind: "a future choice" } }],
    ["gateway.customBindHost", { gateway: { bind: "custom", customBindHost: "host.example" } }],
    ["gateway.port", { gateway: { port: "${PORT}" } }],
    ["gateway.reload.mode", { gateway: { reload: { mode: "later" } } }],
    ["gateway.publicOrigin", { gateway: { publicOrigin: "${UNSET}" } }],
    ["gateway.trustedProxies", { gateway: { trustedProxies: "127.0.0.1" } }],
    ["hooks.mappings", { hooks: { mappings: {} } }],
    ["plugins.entries", { plugins: { entries: [] } }],
  ])("a shield starts without %s, which it does not need", (setting, { gateway, ...rest }) => {
    const text = JSON.stringify({ gateway: { auth: { token: TOKEN }, ...gateway }, ...rest });
    const { auth, warnings } = load(text, { role: "shield" });
    expect(auth.secret).toBe(TOKEN);
    expect(warnings).toEqual([expect.stringContaining(`${setting} is ignored`)]);
    expect(() => load(text)).toThrow(setting);
  });

  test("a shield starts without another section's include, or a file of variables that it cannot read", () => {
    const text = "{gateway:{auth:{token:'${T}'}},channels:{$include:'private.json5'}}";
    const { auth, warnings } = load(text, { role: "shield", files: { ".env": Buffer.from([0xff]) } });
    expect(auth.secret).toBeUndefined();
    expect(warnings).toEqual([expect.stringContaining(".env cannot be read")]);
  });
});

test("SIGHUP reloads, even with watching off", async () => {
  const gateway = await serve([], { config: { gateway: { reload: { mode: "off" } } } });
  const path = join(gateway.directory, "openclaw.json");
  writeFileSync(path, readFileSync(path, "utf8").replace(TOKEN, "a new token"));
  gateway.child.kill("SIGHUP");
  await expect.poll(() => tryConnect(gateway.port, { token: "a new token" }), { timeout: 10_000 }).toBe("ok");
});

test.skipIf(!CAN_MOUNT)("unshare: a write to a config that is mounted as a single file says so", async () => {
  const directory = scratch();
  const path = join(directory, "openclaw.json");
  const wrap = [...UNSHARE, "sh", "-c", `mount --bind ${path} ${path} && exec "$@"`, "sh"];
  const { port } = await serve([], { directory, wrap });
  const before = readFileSync(path, "utf8");
  const admin = await clientsOf(() => port).admin();
  const { hash: baseHash } = await admin.ask("config.get");
  const { error } = await admin.call("config.patch", { baseHash, raw: "{gateway:{allowRealIpFallback:true}}" });
  expect(error.message).toContain("is mounted as a single file");
  expect(readFileSync(path, "utf8")).toBe(before);
});

describe("writing", () => {
  const ORIGINAL = `\uFEFF// key: sk-in-a-comment
{
  gateway: {
    auth: {
      token: '\${SECRET}', // from the environment
    },
    trustedProxies: [
      "10.0.0.1", // first
      "10.0.0.2", // second
    ],
  },
  channels: { chat: { botToken: "sk-foreign", allow: ["a", "b"], retries: 0x10 } },
  agents: { $include: "./agents.json5" },
}
`.replaceAll("\n", "\r\n");

  async function setUp() {
    const directory = filesIn(scratch(), {
      "agents.json5": "{\n  // the default\n  model: 'small',\n  key: 'sk-included'\n}\n",
    });
    const gateway = await startGateway({ directory, config: ORIGINAL, env: { SECRET: TOKEN } });
    const admin = await gateway.admin();
    const write = async (method, raw, more) =>
      admin.call(method, {
        raw: typeof raw === "string" ? raw : JSON.stringify(raw),
        baseHash: (await admin.ask("config.get")).hash,
        ...more,
      });
    return { gateway, admin, write, text: (name = "openclaw.json") => readFileSync(join(directory, name), "utf8") };
  }

  test("config.get hides every string that it does not know, and the comments", async () => {
    const { admin } = await setUp();
    const got = await admin.ask("config.get");
    expect(JSON.stringify(got)).not.toMatch(new RegExp(`sk-|${TOKEN}`));
    expect(got).toMatchObject({
      exists: true,
      valid: true,
      config: { gateway: { trustedProxies: ["10.0.0.1", "10.0.0.2"] }, agents: { key: REDACTED } },
    });
  });

  test("a patch changes only what it names, and applies at once", async () => {
    const { gateway, write, text } = await setUp();
    const { payload } = await write("config.patch", {
      gateway: { auth: { rateLimit: { maxAttempts: 1, exemptLoopback: false } } },
      channels: { chat: { botToken: REDACTED } },
    });
    expect(payload.changedPaths).toEqual([
      "gateway.auth.rateLimit.maxAttempts",
      "gateway.auth.rateLimit.exemptLoopback",
    ]);
    const added = "      rateLimit: {\r\n        maxAttempts: 1,\r\n        exemptLoopback: false,\r\n      },\r\n";
    expect(text()).toBe(ORIGINAL.replace("environment\r\n", `environment\r\n${added}`));
    expect(statSync(gateway.configPath).mode & 0o777).toBe(0o600);
    expect(await gateway.tryConnect({ token: "x" })).toBe("AUTH_TOKEN_MISMATCH");
    expect(await gateway.tryConnect({ token: "x" })).toBe("AUTH_RATE_LIMITED");
    expect(
      (
        await gateway.api(
          "status",
          {},
          { bearer: JSON.parse(readFileSync(join(gateway.stateDir, "gateway.json"))).adminToken },
        )
      ).locks.total,
    ).toBe(1);
  });

  test("applying what config.get gave loses nothing", async () => {
    const { admin, write, text } = await setUp();
    const { raw, parsed, config } = await admin.ask("config.get");
    for (const given of [raw, config])
      expect((await write("config.apply", given)).payload).toMatchObject({ ok: true, noop: true, changedPaths: [] });
    parsed.channels.chat.retries = 3;
    expect((await write("config.apply", parsed)).payload.changedPaths).toEqual(["channels.chat.retries"]);
    expect(text()).toBe(ORIGINAL.replace("0x10", "3"));
  });

  test("a change inside an include is written there", async () => {
    const { write, text } = await setUp();
    expect((await write("config.patch", { agents: { model: "large", key: null } })).ok).toBe(true);
    expect(text()).toBe(ORIGINAL);
    expect(text("agents.json5")).toBe('{\n  // the default\n  model: "large"\n}\n');
  });

  test("dropping entries from a list must be asked for", async () => {
    const { write, text } = await setUp();
    const patch = { gateway: { trustedProxies: ["10.0.0.2"] } };
    expect((await write("config.patch", patch)).error.message).toContain("name this path in replacePaths");
    expect((await write("config.patch", patch, { replacePaths: ["gateway.trustedProxies"] })).ok).toBe(true);
    expect(text()).toBe(ORIGINAL.replace('"10.0.0.1",', ""));
  });

  test.each([
    [
      { gateway: { auth: { rateLimit: { maxAttempts: 0 } } } },
      {},
      "invalid config: gateway.auth.rateLimit.maxAttempts: must be an integer from 1 to 10000",
    ],
    [{ a: 1 }, { baseHash: undefined }, "config base hash required for"],
    [{ a: 1 }, { baseHash: "old" }, "config changed since last load; re-run config.get and retry"],
    ['{"__proto__":{"x":1}}', {}, "__proto__"],
    [{ fresh: REDACTED }, {}, "no stored value"],
    [{ channels: { chat: { allow: [REDACTED] } } }, {}, "known only by position"],
    [{ a: 1, agents: { key: null } }, {}, "agents.key: is set through $include"],
  ])("the patch %j is refused, and writes nothing", async (patch, more, message) => {
    const { write, text } = await setUp();
    expect((await write("config.patch", patch, more)).error).toMatchObject({
      code: "INVALID_REQUEST",
      message: expect.stringContaining(message),
    });
    expect(text()).toBe(ORIGINAL);
  });

  test("of writers in two processes who all saw the same file, exactly one wins", async () => {
    const first = await serve();
    const link = join(scratch(), "link.json");
    symlinkSync(join(first.directory, "openclaw.json"), link);
    const writers = [await first.admin(), await (await serve(["--config", link], { config: null })).admin()];
    const hashes = await Promise.all(writers.map(async (writer) => (await writer.ask("config.get")).hash));
    const replies = await atOnce(10, (index) =>
      writers[index % 2].call("config.patch", { raw: `{writer${index}:true}`, baseHash: hashes[index % 2] }),
    );
    expect(tally(replies.map(({ ok }) => ok))).toEqual({ true: 1, false: 9 });
    expect(Object.keys(JSON.parse(readFileSync(link, "utf8"))).filter((key) => key.startsWith("writer"))).toEqual([
      `writer${replies.findIndex(({ ok }) => ok)}`,
    ]);
  });

  test("any edit of any layout reads back as asked, and keeps plain JSON plain", () => {
    const { tree } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(1, 2, "a, b", "//", true, null),
        fc.array(tie("value"), { maxLength: 3 }),
        tie("tree"),
      ),
      tree: fc.dictionary(fc.constantFrom("a", "b", "c d", "toString"), tie("value"), { noNullPrototype: true }),
    }));
    const layouts = [
      (value) => JSON.stringify(value),
      (value) => JSON.stringify(value, null, "\t").replaceAll("\n", "\r\n"),
      (value) => JSON5.stringify(value, null, 2),
      (value) => JSON5.stringify(value, null, 2).replaceAll("\n", " // note, }\n"),
      (value) => JSON.stringify(value, null, 1).replaceAll(",\n", " /* , */\n, "),
    ];
    const property = fc.property(tree, tree, fc.nat(layouts.length - 1), (before, after, layout) => {
      const edited = editText(layouts[layout](before), before, after);
      expect((layout < 2 ? JSON : JSON5).parse(edited)).toEqual(after);
    });
    fc.assert(property, { ...SEEDED, numRuns: 3000 });
  });
});

describe("a live edit", () => {
  test("closes a page whose origin it no longer allows", async () => {
    const origin = "https://ui.example";
    const gateway = await startGateway({ config: { gateway: { controlUi: { allowedOrigins: [origin] } } } });
    const page = await gateway.connect({ token: TOKEN, origin });
    const admin = await gateway.admin();
    gateway.edit({});
    expect((await page.closed).code).toBe(4001);
    expect((await admin.call("health")).ok).toBe(true);
  });

  test("of the auth mode waits for its restart, and the cooldown", async () => {
    const gateway = await startGateway();
    gateway.restart("first");
    await expect.poll(() => gateway.events.at(-1).phase).toBe("finished");
    gateway.edit({ auth: { mode: "none" } });
    expect(await gateway.tryConnect()).toBe("DEVICE_IDENTITY_REQUIRED");
    gateway.clock.advance(30_000);
    await expect.poll(() => gateway.tryConnect()).toBe("ok");
  });

  test("is not taken up while reloading is off", async () => {
    const gateway = await startGateway({ config: { gateway: { reload: { mode: "off" } } } });
    gateway.edit({ auth: { token: "new" } });
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  });
});

describe("lists and numbers that a write does not name", () => {
  const TEXT = `{
  gateway: { auth: { token: "${TOKEN}" }, controlUi: { allowedOrigins: ["https://a.example"] } },
  max: Infinity,
  ids: [
    { id: 123456789012345678 /* first */ },
    2, // second
  ],
  agents: [{ id: "home", first: true }, { id: "work" }],
}`;
  async function write(method, change) {
    const gateway = await startGateway({ config: TEXT });
    const { parsed, hash } = (await gateway.rpc("config.get")).json.payload;
    const { json } = await gateway.rpc(method, { raw: JSON.stringify(change(parsed)), baseHash: hash });
    return json.ok ? readFileSync(gateway.configPath, "utf8") : json.error.message;
  }

  test("stay as they were written", async () => {
    expect(await write("config.apply", (config) => ({ ...config, ids: [0, ...config.ids] }))).toBe(
      TEXT.replace("ids: [\n", "ids: [\n    0,\n"),
    );
  });

  test.each([
    ["drops one and adds one", ([, work]) => [work, { id: "new" }]],
    ["swaps them", ([home, work]) => [work, home]],
  ])("hidden entries are not guessed at when a write %s", async (_name, change) => {
    expect(await write("config.apply", (config) => ({ ...config, agents: change(config.agents) }))).toContain(
      "known only by position",
    );
  });

  test("a list is not dropped with its section unasked", async () => {
    expect(await write("config.patch", () => ({ gateway: { controlUi: null } }))).toContain(
      "gateway.controlUi.allowedOrigins: the patch drops entries",
    );
  });
});

test("a setting with fixed values can come from a variable", () => {
  expect(load("{gateway:{bind:'${BIND}'}}", { env: { BIND: "lan" } }).hosts).toEqual(["0.0.0.0"]);
});

test("a write to a file that does not parse names the syntax error", async () => {
  const gateway = await startGateway();
  gateway.edit("{ oops");
  expect((await gateway.rpc("config.apply", { raw: "{}" })).json.error.message).toContain("at line 1");
});
