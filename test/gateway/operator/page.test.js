// What the operator's page shows.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser, openSignedIn, PHONE } from "../../../harness/browser.js";
import { TOKEN, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";
import { startTap } from "../../../harness/shield.js";

const from = "203.0.113.5";

describe.skipIf(!CHROMIUM)("Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  test("search has the focus, and takes part of an address or a range", async () => {
    const gateway = await startGateway();
    for (const address of [from, "203.0.113.200", "198.51.100.7"]) await gateway.lock({ from: address });
    const { page, search, list, clients } = await openSignedIn(browser, gateway);
    await page.keyboard.type("51.10");
    await expect.poll(clients).toEqual(["198.51.100.7"]);
    await search.fill("203.0.113.0/25");
    await expect.poll(clients).toEqual([from]);
    await search.fill("192.0.2");
    await expect.poll(() => list.innerText()).toContain('Nothing under Locks matches "192.0.2"');
  });

  test("a lock is explained and lifted by keyboard alone, and the explanation follows", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    const { page, dialog, list } = await openSignedIn(browser, gateway);
    const focused = () => page.evaluate(() => document.activeElement.ariaLabel);
    const press = async (label) => {
      await times(20, async () => (await focused()) === label || page.keyboard.press("Tab"));
      expect(await page.evaluate(() => getComputedStyle(document.activeElement).outlineStyle)).toBe("solid");
      await page.keyboard.press("Enter");
    };
    await press(`Explain ${from}`);
    await expect.poll(() => dialog.innerText()).toContain(`${from} is limited`);
    await press(`Unlock ${from}`);
    await dialog.getByRole("status").waitFor();
    expect(await dialog.innerText()).not.toContain("is limited");
    await expect.poll(() => dialog.innerText()).toContain(`${from} is not limited`);
    await page.keyboard.press("Escape");
    await expect.poll(() => list.innerText()).toMatch(/Locks\s+0/);
    expect(await focused()).toBe(`Explain ${from}`);
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
  });

  test("a page that has emptied gives way to one with locks", async () => {
    const gateway = await startGateway();
    await times(21, (index) => gateway.lock({ from: `198.51.100.${index}` }));
    // This list is longer, so the report still has a second page.
    await times(30, (index) => gateway.api("ban", { client: `198.19.2.${index}` }));
    const { page, list, clients, nextPoll } = await openSignedIn(browser, gateway, { hash: "#page=2" });
    await list.evaluate((element) => {
      window.said = "";
      const note = () => (window.said += element.textContent);
      new MutationObserver(note).observe(element, { subtree: true, childList: true, characterData: true });
    });
    await gateway.api("unlock", { client: (await clients())[0] });
    await nextPoll();
    await expect.poll(clients).toHaveLength(20);
    expect(await page.evaluate(() => window.said)).not.toContain("no locks");
  });

  test("while the gateway hangs the countdown stops, and the page says that it is stale", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    const tap = await startTap(gateway.port);
    const { page, list, alert, button, nextPoll } = await openSignedIn(browser, {
      url: `http://127.0.0.1:${tap.port}`,
    });
    gateway.clock.advance(2000);
    await nextPoll();
    await expect.poll(() => list.innerText()).toContain("4m 58s left");

    tap.set("frozen");
    await nextPoll();
    await page.clock.runFor(5000);
    expect(await alert.innerText()).toMatch(/does not answer.*stale: it is from \d\d:\d\d:\d\d/);
    expect(await list.innerText()).toContain("4m 58s left");
    await Promise.all([page.waitForRequest(/unlock/), button(`Unlock ${from}`).click()]);
    await page.clock.runFor(5000);
    await page.getByText("may or may not have been made").waitFor();
    await button("Close").click();

    tap.set("up");
    gateway.clock.advance(58_000);
    await nextPoll();
    await expect.poll(() => list.innerText()).toContain("4m left");
    expect(await page.getByRole("alert").count()).toBe(0);
  });

  test("history charts an hour or a day, and is asked for less often than the status", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from: "198.51.100.7" });
    gateway.clock.advance(3 * 3_600_000);
    await times(3, () => gateway.tryConnect({ from, token: "wrong" }));
    const { page, button, nextPoll } = await openSignedIn(browser, gateway);
    const history = () => page.getByRole("region", { name: "History" }).innerText();
    await expect.poll(history).toMatch(/^3 failures/m);
    expect(await page.locator(".failures rect").count()).toBe(1);
    await button("Day").click();
    await expect
      .poll(history)
      .toMatch(/13 failures[\s\S]*Worst clients\s+198\.51\.100\.7[\s\S]*Locked 198\.51\.100\.7/);
    expect(await page.locator(".failures rect").count()).toBe(2);

    const sent = [];
    page.on("request", (request) => sent.push(request.url()));
    await nextPoll();
    expect(sent.join()).not.toContain("history");
    await Promise.all([page.waitForRequest(/history/), page.clock.fastForward(30_000)]);
  });

  test("on a phone nothing overflows, and a client's text stays text", async () => {
    const gateway = await startGateway();
    const markup = `<img src=x onerror=alert(1)>${"w".repeat(90)}`;
    await gateway.lock({ origin: markup });
    await gateway.api("ban", { client: "2001:db8:1111:2222:3333:4444:5555:6666", reason: markup });
    const { page, list, dialog, showList } = await openSignedIn(browser, gateway, PHONE);
    const overflow = (element) => element.scrollWidth - element.clientWidth;
    for (const name of ["Locks", "Bans"]) {
      await showList(name);
      await expect.poll(() => list.innerText()).toContain("<img src=x");
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
      await list.locator("li .link").tap();
      await expect.poll(() => dialog.innerText()).toMatch(/is (limited|banned)/);
      expect(await dialog.evaluate(overflow)).toBe(0);
      expect(await page.locator("main img, dialog img").count()).toBe(0);
      await page.keyboard.press("Escape");
    }
  });
});

test("the page is small, and allows nothing inline", async () => {
  const { headers, text } = await (await startGateway()).http("/gatewarden/page/app.js");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; (?!.*unsafe).*require-trusted-types-for/);
  expect(Buffer.byteLength(text)).toBeLessThan(100_000);
});
