import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser } from "../../../harness/browser.js";
import { atEnd } from "../../../harness/cleanup.js";
import { connectParams, TOKEN, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { listen, ROOT } from "../../../harness/programs.js";

const from = "203.0.113.5";

describe.skipIf(!CHROMIUM)("Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  async function visit(url, options) {
    const page = await browser.newPage(options);
    atEnd(() => page.close());
    const complaints = [];
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on(
      "console",
      (message) => message.text().includes("Content Security Policy") && complaints.push(message.text()),
    );
    await page.goto(url);
    const signIn = async (secret) => {
      await page.keyboard.type(secret);
      await Promise.all([page.waitForResponse(/api\/status/), page.keyboard.press("Enter")]);
    };
    return { page, complaints, signIn, text: (id) => page.locator(`#${id}`).innerText() };
  }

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

  test("the page shows a lock counting down, and explains and lifts it by keyboard alone", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    const { page, complaints, signIn, text } = await visit(`${gateway.url}/gatewarden`);
    await signIn(TOKEN);
    await expect.poll(() => text("locks")).toMatch(/203\.0\.113\.5\s+shared-secret\s+4m 59s/);
    expect(await text("offenders")).toContain(from);
    expect(await page.locator("svg.failures rect").count()).toBe(1);

    const tabTo = async (label) => {
      await times(
        20,
        async () =>
          (await page.evaluate(() => document.activeElement.ariaLabel))?.startsWith(label) ||
          page.keyboard.press("Tab"),
      );
      await page.keyboard.press("Enter");
    };
    await tabTo(`Explain ${from}`);
    await expect.poll(() => text("result")).toContain(`${from} is limited`);
    await tabTo(`Unlock ${from}`);
    await expect.poll(() => text("locks")).toBe("Nobody is locked out.");
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
    expect(complaints).toEqual([]);
  });

  test("on a phone nothing overflows, and a client's text stays text", async () => {
    const gateway = await startGateway();
    await gateway.lock({ origin: `<img src=x onerror=alert(1)>${"w".repeat(90)}` });
    const { page, complaints, signIn, text } = await visit(`${gateway.url}/gatewarden/`, {
      viewport: { width: 360, height: 740 },
    });
    await signIn(TOKEN);
    await expect.poll(() => text("locks")).toContain("<img src=x");
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(await page.locator("main img").count()).toBe(0);
    expect(complaints).toEqual([]);
    expect((await gateway.http("/gatewarden/")).headers["content-security-policy"]).toMatch(
      /^default-src 'none'; (?!.*unsafe)/,
    );
  });

  test("its login is limited like any other", async () => {
    const gateway = await startGateway();
    const { signIn, text } = await visit(`${gateway.url}/gatewarden/`);
    await times(10, () => signIn("wrong"));
    await signIn(TOKEN);
    await expect.poll(() => text("notice")).toContain("Try again in 5m");
  });

  test("a page from another origin gets locked, while ours keeps working", async () => {
    const gateway = await startGateway();
    const origin = await otherSite();
    const ours = await visit(`${gateway.url}/gatewarden/`);
    const theirs = await visit(origin);
    await ours.signIn(TOKEN);
    const guess = ([url, params]) =>
      new Promise((resolve) => {
        const ws = new WebSocket(url);
        ws.onmessage = ({ data }) =>
          JSON.parse(data).event
            ? ws.send(JSON.stringify({ type: "req", id: "1", method: "connect", params }))
            : resolve(JSON.parse(data).error.details.code);
      });
    const codes = await times(11, () =>
      theirs.page.evaluate(guess, [`ws://127.0.0.1:${gateway.port}`, connectParams({ token: "wrong" })]),
    );
    expect(codes.slice(-2)).toEqual(["AUTH_TOKEN_MISMATCH", "AUTH_RATE_LIMITED"]);
    await expect.poll(() => ours.text("locks")).toContain(`browser-origin:${origin}`);
  });

  test("the retry helper runs in a page", async () => {
    const { page } = await visit(await otherSite());
    const script = `import("/library/retry/index.js").then(async ({ retry }) => {
      const answers = [new Response("", { status: 429, headers: { "Retry-After": "0" } }), new Response("in")];
      return (await retry(() => answers.shift())).text();
    })`;
    expect(await page.evaluate(script)).toBe("in");
  });
});
