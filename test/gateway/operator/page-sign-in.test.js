// Signing in to the operator's page, and staying signed in.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser, openPage, openSignedIn } from "../../../harness/browser.js";
import { TOKEN, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { freePort } from "../../../harness/programs.js";
import { startShield, startTap } from "../../../harness/shield.js";

describe.skipIf(!CHROMIUM)("Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  const stored = (page) => page.evaluate(() => Object.values(sessionStorage));
  const failures = (gateway) => gateway.events.filter(({ type }) => type === "failure");
  const linkTo = async (gateway) => `#code=${(await gateway.api("open")).code}`;

  test("the hint says where the token is, and opening the page costs no attempt", async () => {
    const gateway = await startGateway();
    const { page, alert } = await openPage(browser, gateway);
    expect(await page.locator("#hint").innerText()).toMatch(/operator-token.*token or password.*gatewarden open/);
    await page.keyboard.press("Enter");
    expect(await alert.innerText()).toBe("Enter the token.");
    expect(failures(gateway)).toEqual([]);
  });

  test("a second Enter neither rejects the right secret nor spends another attempt on a wrong one", async () => {
    const gateway = await startGateway();
    const { page, secret, alert, list, enterSecret } = await openPage(browser, gateway);
    await enterSecret("wrong");
    await times(3, () => page.keyboard.press("Enter"));
    expect(await alert.innerText()).toBe("That is not the operator's token, nor the gateway's secret.");
    await secret.fill(TOKEN);
    await times(3, () => page.keyboard.press("Enter"));
    await list.waitFor();
    expect(await page.getByRole("alert").count()).toBe(0);
    expect(failures(gateway)).toHaveLength(1);
  });

  test("a reload keeps the session and the place, and the secret is kept nowhere", async () => {
    const gateway = await startGateway();
    await times(25, (index) => gateway.api("ban", { client: `198.51.100.${index}` }));
    const { page, search, list, dialog, button, clients, showList } = await openSignedIn(browser, gateway);
    await search.fill("198.51");
    await page.waitForURL(/search=/);
    await showList("Bans");
    await button("Next page").click();
    await button("Day").click();
    await button("Explain 198.51.100.2").click();
    await page.reload();
    await expect.poll(() => dialog.innerText()).toContain("198.51.100.2 is banned");
    await page.keyboard.press("Escape");
    await expect.poll(clients).toHaveLength(5);
    expect(await list.innerText()).toContain("Page 2 of 2");
    expect(await search.inputValue()).toBe("198.51");
    expect(await button("Day").getAttribute("aria-pressed")).toBe("true");
    expect(await stored(page)).toEqual([expect.not.stringContaining(TOKEN)]);
    expect(await page.evaluate(() => localStorage.length)).toBe(0);
    expect(await page.context().cookies()).toEqual([]);
  });

  test.each([
    ["after 12 hours", (gateway) => gateway.clock.advance(12 * 3_600_000)],
    ["when the secret changes", (gateway) => gateway.edit({ auth: { token: "Zr4Tq8WmYc2KfLw7HbVn5XdP" } })],
  ])("the session ends %s", async (_, end) => {
    const gateway = await startGateway();
    const { page, alert, nextPoll } = await openSignedIn(browser, gateway);
    end(gateway);
    await nextPoll();
    expect(await alert.innerText()).toBe("The session has ended. Sign in again.");
    expect(await stored(page)).toEqual([]);
  });

  test("signing out ends the session on the gateway too", async () => {
    const gateway = await startGateway();
    const { page, secret, button } = await openSignedIn(browser, gateway);
    const [session] = await stored(page);
    await Promise.all([page.waitForResponse(/sign-out/), button("Sign out").click()]);
    await secret.waitFor();
    const headers = { "x-gatewarden-session": session };
    expect((await gateway.http("/gatewarden/api/status", { headers })).status).toBe(401);
  });

  test("a lock spares a session, and its message advises a command that works", async () => {
    const gateway = await startGateway();
    const earlier = await openSignedIn(browser, gateway);
    const { page, alert, search, enterSecret } = await openPage(browser, gateway, { hash: "#search=origin" });
    await times(10, (index) => enterSecret(`wrong-${index}`));
    await enterSecret(TOKEN);
    expect(await alert.innerText()).toMatch(/locked for 5m.*"gatewarden open"/);
    await earlier.page.reload();
    await expect.poll(earlier.clients).toEqual([`browser-origin:${gateway.url}`]);

    // Only the hash changes, so the page is not loaded again.
    await page.goto((await gateway.cli("open")).stdout.trim());
    expect(await search.inputValue()).toBe("origin");
    expect(page.url()).toBe(`${gateway.url}/gatewarden/#search=origin`);
  });

  test("a link signs in once, within a minute, and leaves the address", async () => {
    const gateway = await startGateway();
    const [hash, late] = [await linkTo(gateway), await linkTo(gateway)];
    const first = await openPage(browser, gateway, { hash });
    await first.list.waitFor();
    expect(first.page.url()).toBe(`${gateway.url}/gatewarden/`);
    const second = await openPage(browser, gateway, { hash });
    expect(await second.alert.innerText()).toContain("The link has been used");
    gateway.clock.advance(60_000);
    const third = await openPage(browser, gateway, { hash: late });
    expect(await third.alert.innerText()).toContain("over a minute old");
  });

  test("a password may be in any script", async () => {
    const password = "größer als 密码 und länger";
    const gateway = await startGateway({ config: { auth: { mode: "password", token: undefined, password } } });
    const { list, enterSecret } = await openPage(browser, gateway);
    await enterSecret(password);
    await list.waitFor();
  });

  test("from another machine the secret is turned away with the reason, and the operator's token signs in", async () => {
    const gateway = await startGateway();
    const remote = { extraHTTPHeaders: { "x-forwarded-for": "203.0.113.5" } };
    const { alert, list, enterSecret } = await openPage(browser, gateway, remote);
    await enterSecret(TOKEN);
    expect(await alert.innerText()).toContain("operator-token");
    await enterSecret(gateway.operatorToken);
    await list.waitFor();
  });

  test("with authentication off it asks for nothing", async () => {
    const config = { gateway: { trustedProxies: [] }, auth: { mode: "none", token: undefined } };
    const { list } = await openPage(browser, await startGateway({ config }));
    await list.waitFor();
  });

  test("a shield behind a local proxy is reached through a tunnel, and shows only what a shield has", async () => {
    const shield = await startShield(await freePort(), { trustedProxies: ["127.0.0.1"] });
    const tunnel = await startTap(shield.port);
    const { list, alert, clients, enterSecret, showList } = await openPage(browser, {
      url: `http://localhost:${tunnel.port}`,
    });
    await times(9, (index) => enterSecret(`wrong-${index}`));
    await enterSecret(TOKEN);
    await showList("Near a lock");
    await expect.poll(clients).toEqual(["127.0.0.1"]);
    expect(await list.innerText()).not.toContain("Write budgets");
    expect(await alert.innerText()).toBe("OpenClaw does not answer.");
  });
});
