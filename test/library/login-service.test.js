import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { atEnd } from "../../harness/cleanup.js";
import { HOOK_TOKEN, http, TOKEN, tally, times } from "../../harness/clients.js";
import { freePort, launchServer, ROOT, waitFor } from "../../harness/programs.js";
import { REDIS, startRedis } from "../../harness/redis.js";

const SERVER = join(ROOT, "examples/login-service/server.mjs");
const OWNER = { email: "user@example.com", password: "correct horse" };
const HOME = "203.0.113.5";

test("the manual opens with the example as it is", () =>
  expect(readFileSync(join(ROOT, "docs/library.md"), "utf8")).toContain(readFileSync(SERVER, "utf8")));

for (const onRedis of [false, true]) {
  describe.skipIf(onRedis && !REDIS)(onRedis ? "Redis: the login service, twice" : "the login service", () => {
    /** `post` goes to the first process, and `statuses` to each by turns. */
    async function start() {
      const redis = onRedis ? await startRedis() : undefined;
      atEnd(() => redis?.stop());
      const env = { REDIS_URL: redis?.url, ADMIN_TOKEN: TOKEN, HOOK_SECRET: HOOK_TOKEN, PASSWORD: OWNER.password };
      const servers = await times(onRedis ? 2 : 1, async () => {
        const PORT = await freePort();
        const server = await launchServer(process.execPath, [SERVER], PORT, { env: { ...env, PORT } });
        atEnd(() => server.stop());
        return server;
      });
      const post = (path, options, turn = 0) =>
        http(servers[turn % servers.length].port, path, {
          from: HOME,
          headers: { "content-type": "application/json" },
          ...options,
        });
      const statuses = async (count, path, optionsAt) =>
        tally(await times(count, async (turn) => (await post(path, optionsAt(turn), turn)).status));
      return { server: servers[0], post, statuses };
    }

    test("lets its owner in while strangers have the account locked, and an admin unlocks it", async () => {
      const { server, post, statuses } = await start();
      const { ticket } = (await post("/login", { body: OWNER })).json;
      const [code] = await waitFor("the mail", () => /\d{6}/.exec(server.stdout));
      expect((await post("/code", { body: { ticket, code: "guess" } })).json).toEqual({ error: "wrong" });
      expect((await post("/code", { body: { ticket, code } })).json).toHaveProperty("session");

      // One guess at the code has been counted against the account already.
      const guess = (turn) => ({ from: `198.18.0.${turn}`, body: { ...OWNER, password: "guess" } });
      expect(await statuses(110, "/login", guess)).toEqual({ 401: 99, 429: 11 });
      expect(await statuses(2, "/login", () => ({ body: OWNER }))).toEqual({ 200: 2 });
      const travelling = () => ({ from: "192.0.2.1", body: OWNER });
      expect((await post("/login", travelling())).json).toEqual({ error: "locked" });

      expect((await post("/admin/unlock", { bearer: TOKEN, body: { email: OWNER.email } })).status).toBe(204);
      await expect.poll(() => statuses(2, "/login", travelling)).toEqual({ 200: 2 });
    });

    test("sends three reset mails an hour, and locks out a forger of webhooks", async () => {
      const { post, statuses } = await start();
      const forgot = (turn) => ({ from: `198.18.0.${turn}`, body: { email: `${" ".repeat(turn)}USER@example.com` } });
      expect(await statuses(5, "/forgot", forgot)).toEqual({ 202: 3, 429: 2 });

      const hook = (secret) => ({
        body: "{}",
        headers: {
          "content-type": "application/json",
          "x-signature": createHmac("sha256", secret).update("{}").digest("hex"),
        },
      });
      expect((await post("/hook", hook(HOOK_TOKEN))).status).toBe(204);
      expect(await statuses(21, "/hook", () => hook("guess"))).toEqual({ 401: 20, 429: 1 });
      await post("/admin/unlock", { bearer: TOKEN, body: { address: HOME } });
      expect((await post("/hook", hook(HOOK_TOKEN))).status).toBe(204);
    });
  });
}
