// Pages of other sites, in a real browser.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser, openSignedIn, openTab } from "../../../harness/browser.js";
import { connectParams, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { listen, ROOT } from "../../../harness/programs.js";

describe.skipIf(!CHROMIUM)("Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  /** Another site on this machine. It also serves the built client, for a page to import. */
  async function otherSite() {
    const server = createServer(({ url }, res) => {
      const isScript = url.endsWith(".js");
      res
        .writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html" })
        .end(isScript ? readFileSync(join(ROOT, "dist", url)) : "<title>other</title>");
    });
    await listen(server);
    return `http://127.0.0.1:${server.address().port}`;
  }

  test("a page from another origin gets locked, while ours keeps working", async () => {
    const gateway = await startGateway();
    const origin = await otherSite();
    const ours = await openSignedIn(browser, gateway);
    const theirs = await openTab(browser, origin);
    const guess = ([url, params]) =>
      new Promise((resolve) => {
        const ws = new WebSocket(url);
        ws.onmessage = ({ data }) =>
          JSON.parse(data).event
            ? ws.send(JSON.stringify({ type: "req", id: "1", method: "connect", params }))
            : resolve(JSON.parse(data).error.details.code);
      });
    const codes = await times(11, () =>
      theirs.evaluate(guess, [`ws://127.0.0.1:${gateway.port}`, connectParams({ token: "wrong" })]),
    );
    expect(codes.slice(-2)).toEqual(["AUTH_TOKEN_MISMATCH", "AUTH_RATE_LIMITED"]);
    await ours.nextPoll();
    await expect.poll(ours.clients).toContain(`browser-origin:${origin}`);
  });

  test("the retry helper runs in a page", async () => {
    const page = await openTab(browser, await otherSite());
    const script = `import("/library/retry/index.js").then(async ({ retry }) => {
      const answers = [new Response("", { status: 429, headers: { "Retry-After": "0" } }), new Response("in")];
      return (await retry(() => answers.shift())).text();
    })`;
    expect(await page.evaluate(script)).toBe("in");
  });
});
