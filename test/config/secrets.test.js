// A secret is only ever what the operator meant: never a placeholder, an untrusted file's, or half of a write.

import fs, { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { atEnd, scratch } from "../../harness/cleanup.js";
import { HOOK_TOKEN, TOKEN } from "../../harness/clients.js";
import { startGateway } from "../../harness/gateway.js";
import { serve } from "../../harness/serve.js";
import { startShield } from "../../harness/shield.js";
import { createWarden } from "../../src/library/adapters/node.ts";

const MISMATCH = "AUTH_TOKEN_MISMATCH";
const from = "203.0.113.5";

const PLACEHOLDERS = [
  "$UNSET",
  " $UNSET ",
  "$_UNSET",
  "%UNSET%",
  "${UNSET}",
  "before-${UNSET}",
  "${unset}",
  "${UNSET:-default}",
  "$(cat /run/secrets/token)",
  "{{ .Values.token }}",
  "${{ secrets.TOKEN }}",
  "<your token>",
  "secretref-env:UNSET",
  "__env__:UNSET",
  "__OPENCLAW_REDACTED__",
  "***",
  "[redacted]",
  "undefined",
  "null",
  "change-me-to-a-long-random-token",
];

/** Each way for a text to become a secret, as the options of a gateway in `directory`. */
const ROUTES = {
  "gateway.auth.token": (text) => ({ config: { auth: { token: text } } }),
  "gateway.auth.password": (text) => ({ config: { auth: { token: undefined, password: text } } }),
  "hooks.token": (text) => ({ config: { hooks: { token: text } } }),
  "a variable": (text) => ({ config: { auth: { token: "${KEY}" } }, env: { KEY: text } }),
  "a short variable": (text) => ({ config: { auth: { token: "$KEY" } }, env: { KEY: text } }),
  OPENCLAW_GATEWAY_TOKEN: (text) => ({ config: { auth: { token: undefined } }, env: { OPENCLAW_GATEWAY_TOKEN: text } }),
  "a secret file": (text, directory) => {
    writeFileSync(join(directory, "secret"), text);
    const secrets = { providers: { default: { source: "file", path: "secret", mode: "singleValue" } } };
    return { config: { secrets, auth: { token: { source: "file", id: "value" } } } };
  },
};

describe("a placeholder", () => {
  test.each(Object.entries(ROUTES))("in %s stops a gateway", async (_name, optionsFor) => {
    for (const text of PLACEHOLDERS) {
      const directory = scratch();
      const starting = startGateway({ directory, ...optionsFor(text, directory) });
      await expect(starting, text).rejects.toThrow(/is not set|holds a placeholder/);
    }
  });

  test.each(PLACEHOLDERS)("such as %j is left to the upstream by a shield, and refused by a warden", async (text) => {
    const shield = await startShield((await startGateway()).port, { config: { auth: { token: text } } });
    expect(await shield.tryConnect({ from, token: text })).toBe(MISMATCH);
    expect(await shield.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect((await shield.http("/gatewarden/api/status", { bearer: text })).status).toBe(401);
    expect(() => createWarden().login({ token: text })).toThrow("placeholder");
  });

  test("cannot be written over RPC", async () => {
    const admin = await (await startGateway()).admin();
    const { hash } = await admin.ask("config.get");
    const reply = await admin.call("config.patch", { raw: '{gateway:{auth:{token:"$UNSET"}}}', baseHash: hash });
    expect(reply.error.message).toContain("the variable UNSET is not set");
  });

  test.each(["$ecret-Pa55", "pa$$WORD", "a{b}$c<d>", "nullable"])("is not seen in the password %j", async (token) => {
    expect(await (await startGateway({ config: { auth: { token } } })).tryConnect({ token })).toBe("ok");
  });
});

test("$NAME is the variable's value, and never its own text", async () => {
  const config = { auth: { token: "$MY_KEY" }, hooks: { token: "$MY_HOOK" } };
  const gateway = await startGateway({ config, env: { MY_KEY: TOKEN, MY_HOOK: HOOK_TOKEN } });
  expect(await gateway.tryConnect({ token: "$MY_KEY" })).toBe(MISMATCH);
  expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  expect((await gateway.hook({ bearer: "$MY_HOOK" })).status).toBe(401);
  expect((await gateway.hook()).status).toBe(200);
});

test("a variable that is not in capitals is not taken for a password", async () => {
  const starting = startGateway({ config: { auth: { token: "$my_key" } }, env: { my_key: TOKEN } });
  await expect(starting).rejects.toThrow("not in capitals");
});

test("the working directory's .env gives ordinary variables, but none of OpenClaw's own", async () => {
  const directory = scratch();
  writeFileSync(join(directory, ".env"), `OPENCLAW_GATEWAY_TOKEN=planted\nMY_HOOK=${HOOK_TOKEN}\n`);
  const gateway = await serve([], {
    directory,
    config: { auth: { token: undefined }, hooks: { token: "${MY_HOOK}" } },
  });
  expect(await gateway.tryConnect({ token: "planted" })).toBe(MISMATCH);
  expect((await gateway.hook()).status).toBe(200);
  expect(gateway.stderr).toContain("OPENCLAW_GATEWAY_TOKEN in the working directory's .env is ignored");
  expect(gateway.stderr).not.toContain("planted");
});

describe("while it runs", () => {
  async function withEnvFile(config = { auth: { token: undefined } }) {
    const directory = scratch();
    mkdirSync(join(directory, "state"));
    const write = (text) => writeFileSync(join(directory, "state/.env"), text);
    write(`OPENCLAW_GATEWAY_TOKEN=${TOKEN}\n`);
    const gateway = await startGateway({ directory, config });
    const wait = (ms) => {
      for (let waited = 0; waited < ms; waited += 50) gateway.clock.advance(50);
    };
    return { gateway, write, wait };
  }

  test("a .env that is emptied and then written in parts changes the secret once, a second after the last part", async () => {
    const { gateway, write, wait } = await withEnvFile();
    const owner = await gateway.admin();
    write("");
    wait(600);
    write("OPENCLAW_GATEWAY_TOKEN=n");
    wait(900);
    expect(await gateway.tryConnect({ token: "n" })).toBe(MISMATCH);
    write("OPENCLAW_GATEWAY_TOKEN=new-secret\n");
    wait(1000);
    expect((await owner.call("health")).ok).toBe(true);
    wait(250);
    expect(await owner.closed).toEqual({ code: 4001, reason: "gateway auth changed" });
    expect(await gateway.tryConnect({ token: "new-secret" })).toBe("ok");
    expect(gateway.logs.filter(({ level }) => level === "error")).toEqual([]);
  });

  test.each([
    ["a restart", (gateway) => gateway.restart("test")],
    [
      "a write over RPC",
      async (gateway) =>
        gateway.rpc("config.patch", { raw: "{a:1}", baseHash: (await gateway.rpc("config.get")).json.payload.hash }),
    ],
  ])("%s does not take up half of a secret either", async (_name, cause) => {
    const { gateway, write, wait } = await withEnvFile({
      auth: { token: undefined },
      gateway: { reload: { mode: "off" } },
    });
    write("OPENCLAW_GATEWAY_TOKEN=n");
    await cause(gateway);
    wait(500);
    expect(await gateway.tryConnect({ token: "n" })).toBe(MISMATCH);
    write("OPENCLAW_GATEWAY_TOKEN=new-secret\n");
    wait(1250);
    await expect.poll(() => gateway.tryConnect({ token: "new-secret" })).toBe("ok");
  });

  test("a secret that is written over RPC applies at once", async () => {
    const gateway = await startGateway();
    const { hash } = (await gateway.rpc("config.get")).json.payload;
    await gateway.rpc("config.patch", { raw: '{gateway:{auth:{token:"new-secret"}}}', baseHash: hash });
    expect(await gateway.tryConnect({ token: "new-secret" })).toBe("ok");
  });

  test("a configured secret is never replaced with a generated one, and the log says so once", async () => {
    const { gateway, write, wait } = await withEnvFile();
    write("");
    wait(10_000);
    gateway.restart("test");
    await expect.poll(() => gateway.events.at(-1).phase).toBe("finished");
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
    expect(gateway.logs.filter(({ level }) => level === "error")).toMatchObject([
      { error: expect.stringContaining("gateway.auth.token: is no longer set") },
    ]);

    gateway.edit({ hooks: { enabled: true } });
    expect((await gateway.hook()).status).toBe(200);
  });

  test("a generated secret gives way to a configured one", async () => {
    const gateway = await startGateway({ config: "{}" });
    gateway.edit({});
    expect(await gateway.tryConnect({ token: TOKEN })).toBe("ok");
  });

  /** Runs `interfere` before each call to the file system about `path`, with the number of that call. */
  function onEachCall(path, interfere) {
    let calls = 0;
    const restore = () => {
      vi.restoreAllMocks();
      syncBuiltinESMExports();
    };
    for (const name of ["existsSync", "realpathSync", "statSync", "readFileSync"]) {
      const real = fs[name];
      vi.spyOn(fs, name).mockImplementation((...args) => {
        if (args[0] === path) interfere(++calls, name);
        return real(...args);
      });
    }
    syncBuiltinESMExports();
    atEnd(restore);
    return restore;
  }

  test.each(["openclaw.json", "auth.json"])(
    "%s may vanish at any step of a reload, and is still watched",
    async (name) => {
      for (let step = 1; step <= 8; step++) {
        const directory = scratch();
        const path = join(directory, name);
        const setToken = (token) => writeFileSync(join(directory, "auth.json"), `{token:'${token}'}`);
        setToken("first");
        const gateway = await startGateway({ directory, config: "{gateway:{auth:{$include:'auth.json'}}}" });
        setToken("second");
        const restore = onEachCall(path, (call) => call === step && renameSync(path, `${path}~`));
        gateway.standStill();
        restore();
        if (fs.existsSync(`${path}~`)) renameSync(`${path}~`, path);
        setToken("third");
        gateway.standStill();
        gateway.standStill();
        expect(await gateway.tryConnect({ token: "third" }), `vanished at call ${step}`).toBe("ok");
      }
    },
  );

  test("a read that fails for a passing cause is made again", async () => {
    const gateway = await startGateway();
    const restore = onEachCall(gateway.configPath, (_call, name) => {
      if (name === "readFileSync") throw new Error("EMFILE: too many open files");
    });
    gateway.edit({ auth: { token: "new-secret" } });
    restore();
    expect(gateway.logs.at(-1).error).toContain("EMFILE");
    gateway.clock.advance(2000);
    gateway.standStill();
    expect(await gateway.tryConnect({ token: "new-secret" })).toBe("ok");
  });
});
