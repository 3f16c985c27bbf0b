import { chromium } from "playwright-core";
import { atEnd } from "./cleanup.js";
import { TOKEN } from "./clients.js";
import { findProgram } from "./programs.js";

export const CHROMIUM = findProgram("chromium", "chromium-browser", "google-chrome");

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

export const launchBrowser = (...args) =>
  chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic", ...args] });

/** A tab whose clock the test can move. A script's error or a breach of the Content-Security-Policy fails the test. */
export async function openTab(browser, url, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(10_000);
  const complaints = [];
  atEnd(async () => {
    await page.close();
    if (complaints.length > 0) throw new Error(complaints.join("\n"));
  });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && complaints.push(message.text()));
  await page.clock.install();
  await page.goto(url);
  return page;
}

/** The operator's page of whatever has that `url`, not yet signed in. */
export async function openPage(browser, { url }, { hash = "", ...options } = {}) {
  const page = await openTab(browser, `${url}/gatewarden/${hash}`, options);
  const list = page.locator(".card.list");
  const tab = {
    page,
    list,
    search: page.getByRole("searchbox"),
    secret: page.getByLabel("Operator token"),
    dialog: page.locator("dialog[open]").last(),
    alert: page.getByRole("alert").last(),
    button: (name) => page.getByRole("button", { name, exact: true }).last(),
    clients: () => list.locator("li .link").allInnerTexts(),
    showList: (name) => list.getByRole("button", { name: new RegExp(`^${name} \\d`) }).click(),
    async enterSecret(secret) {
      await tab.secret.fill(secret);
      const hasSecret = (response) => response.request().headers().authorization !== undefined;
      await Promise.all([page.waitForResponse(hasSecret), page.keyboard.press("Enter")]);
      await page.getByText("Signing in…").waitFor({ state: "hidden" });
    },
    async lookUp(client) {
      await tab.search.fill(client);
      await tab.search.press("Enter");
    },
    /** Skips to the page's next request for the status. */
    nextPoll: () => Promise.all([page.waitForRequest(/api\/status/), page.clock.runFor(2000)]),
  };
  return tab;
}

export async function openSignedIn(browser, gateway, options) {
  const tab = await openPage(browser, gateway, options);
  await tab.enterSecret(TOKEN);
  await tab.list.waitFor();
  return tab;
}
