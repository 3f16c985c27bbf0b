// An action on the operator's page hits the client that was meant, and a wide one is confirmed first.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, launchBrowser, openPage, openSignedIn, PHONE } from "../../../harness/browser.js";
import { TOKEN, times } from "../../../harness/clients.js";
import { startGateway } from "../../../harness/gateway.js";

const from = "203.0.113.5";

/** Each is locked a second after the one before. */
const lockMany = (gateway, count) =>
  times(count, async (index) => {
    await gateway.lock({ from: `198.51.100.${index}` });
    gateway.clock.advance(1000);
  });
const lockCount = async (gateway) => (await gateway.api("status")).locks.total;

describe.skipIf(!CHROMIUM)("Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  test("a double click on Unlock frees one client, however slow it is", async () => {
    const gateway = await startGateway();
    await lockMany(gateway, 3);
    const { page, list, button, clients, nextPoll } = await openSignedIn(browser, gateway);
    const before = await clients();
    await button(`Unlock ${before[0]}`).dblclick();
    await expect.poll(() => list.innerText()).toContain("Unlocked");
    await page.mouse.down();
    await page.mouse.up();
    expect(await clients()).toEqual(before);
    await page.mouse.move(0, 0);
    await nextPoll();
    await expect.poll(clients).toEqual(before.slice(1));
    expect(gateway.events.filter(({ type }) => type === "unlock")).toMatchObject([{ target: before[0] }]);
  });

  test("a double click that began elsewhere does not press Unlock", async () => {
    const gateway = await startGateway();
    await lockMany(gateway, 1);
    const { page, button, dialog } = await openSignedIn(browser, gateway);
    const sent = [];
    page.on("request", (request) => sent.push(request.url()));
    await button("Unlock 198.51.100.0").hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await button("Explain 198.51.100.0").click();
    await expect.poll(() => dialog.innerText()).toContain("is limited");
    expect(sent.join()).not.toContain("unlock");
  });

  test.each([
    ["the pointer", {}, (target) => target.hover()],
    ["the focus", {}, (target) => target.press("Shift")],
    ["a finger", PHONE, () => {}],
  ])("rows stay put under %s while locks come and go", async (_, options, aim) => {
    const gateway = await startGateway();
    await lockMany(gateway, 3);
    const { list, button, clients, nextPoll } = await openSignedIn(browser, gateway, options);
    const [first, second] = await clients();
    const target = button(`Unlock ${second}`);
    await aim(target);
    const box = await target.boundingBox();
    await gateway.api("unlock", { client: first });
    await times(9, (index) => gateway.lock({ from: `203.0.113.${index}` }));
    await nextPoll();
    await expect.poll(() => list.innerText()).toMatch(/Locks\s+11[\s\S]*Not listed/);
    expect(await target.boundingBox()).toEqual(box);
    await button("Show changes").click();
    await expect.poll(clients).toHaveLength(11);
  });

  test("unlocking all is a labelled action that confirms with the count, and * is only a search", async () => {
    const gateway = await startGateway();
    await lockMany(gateway, 23);
    const { page, search, dialog, list, button, lookUp } = await openSignedIn(browser, gateway);
    await lookUp("*");
    await page.getByText("Explain needs a whole address").waitFor();
    await search.fill("100.22");
    await expect.poll(() => list.innerText()).toMatch(/Locks\s+1\s/);
    await button("Unlock all clients").press("Enter");
    expect(await dialog.innerText()).toContain("This lifts 23 locks on all clients");
    await page.keyboard.press("Enter");
    await button("Cancel").click();
    expect(await lockCount(gateway)).toBe(23);
    await button("Unlock all clients").click();
    await button("Lift 23 locks").click();
    await expect.poll(() => dialog.innerText()).toContain("Lifted 23 limits");
    expect(await lockCount(gateway)).toBe(0);
  });

  test("a mistyped range shows its true size and its count first", async () => {
    const gateway = await startGateway();
    await lockMany(gateway, 3);
    await gateway.lock({ from: "2001:db8::1" });
    const { dialog, button, lookUp } = await openSignedIn(browser, gateway);
    await lookUp("198.51.100.7/2");
    await button("Unlock 192.0.0.0/2").click();
    await expect.poll(() => dialog.innerText()).toContain("3 locks on 192.0.0.0/2, a range of 1,073,741,824 addresses");
    expect(await lockCount(gateway)).toBe(4);
    await button("Lift 3 locks").click();
    await expect.poll(() => lockCount(gateway)).toBe(1);
  });

  test("a group's lock is confirmed, also when only one of its members is unlocked", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from: "2001:db8::ff" });
    await times(19, (index) => gateway.tryConnect({ from: `2001:db8::${index + 1}`, token: "wrong" }));
    const { dialog, button } = await openSignedIn(browser, gateway);
    await button("Unlock 2001:db8::ff").click();
    expect(await dialog.innerText()).toContain("the whole group 2001:db8::/64");
    await button("Cancel").click();
    await button("Unlock group 2001:db8::/64").click();
    await button("Lift 2 locks").waitFor();
    expect(await lockCount(gateway)).toBe(2);
    await button("Lift 2 locks").click();
    await expect.poll(() => lockCount(gateway)).toBe(0);
  });

  test("the lock on everyone is confirmed, and lifted alone", async () => {
    const gateway = await startGateway({ strict: true });
    await gateway.lock({ from });
    await times(990, (index) => gateway.rpc("health", {}, { from: `2001:db8:${index + 1}::1`, bearer: "wrong" }));
    // That lock holds for the page's own sign-in too.
    const hash = `#code=${(await gateway.api("open")).code}`;
    const { dialog, button } = await openPage(browser, gateway, { hash });
    await button("Lift lock on everyone").click();
    expect(await dialog.innerText()).toContain("This lifts 1 lock on everyone");
    await button("Lift 1 lock").click();
    await dialog.getByRole("status").waitFor();
    expect((await gateway.api("status")).locks.entries).toMatchObject([{ key: from }]);
  });

  test("an unlock that leaves the client shut out is not shown as a success", async () => {
    const gateway = await startGateway();
    await gateway.lock({ from });
    await gateway.api("ban", { client: from });
    const { list, alert, button } = await openSignedIn(browser, gateway);
    await button(`Unlock ${from}`).click();
    expect(await alert.innerText()).toContain(`${from} is still banned`);
    expect(await list.innerText()).not.toContain("Unlocked");
  });

  test("a ban is added with a time and a reason, and lifted", async () => {
    const gateway = await startGateway();
    const { page, list, dialog, button, showList } = await openSignedIn(browser, gateway);
    await showList("Bans");
    await button("Ban…").click();
    await page.keyboard.type(from);
    await page.getByLabel("How long").selectOption("7 days");
    await page.getByLabel("Reason").fill("a scanner");
    await page.keyboard.press("Enter");
    await expect.poll(() => dialog.innerText()).toContain(`Banned ${from} until`);
    await button("Close").click();
    await expect.poll(() => list.innerText()).toMatch(/203\.0\.113\.5\s+until .* \(a scanner\)/);
    const [{ since, until }] = (await gateway.api("status")).bans.entries;
    expect(Date.parse(until) - Date.parse(since)).toBe(7 * 86_400_000);
    await button(`Unban ${from}`).click();
    await expect.poll(() => list.innerText()).toContain("Unbanned");
    expect(await gateway.tryConnect({ from, token: TOKEN })).toBe("ok");
  });

  test("a ban on a known address is confirmed, and a source's ban is lifted alone", async () => {
    const gateway = await startGateway();
    await gateway.tryConnect({ from, token: TOKEN });
    await gateway.api("ban", { client: from, source: "feed" });
    const { page, list, alert, button, showList } = await openSignedIn(browser, gateway);
    await showList("Bans");
    await expect.poll(() => list.innerText()).toContain("for good, by feed");
    await button(`Unban ${from}`).click();
    await expect.poll(async () => (await gateway.api("status")).bans.total).toBe(0);
    await button("Ban…").click();
    await page.keyboard.type(`${from}\n`);
    await expect.poll(() => alert.innerText()).toContain("the secret or a paired device has been used");
    await button(`Yes, ban ${from}`).click();
    await expect.poll(async () => (await gateway.api("status")).bans.entries).toMatchObject([{ source: null }]);
  });

  test("a client with a former secret is listed, though it is on this machine", async () => {
    const gateway = await startGateway({ config: { auth: { token: `${TOKEN}-old` } } });
    gateway.edit({});
    await gateway.tryConnect({ token: `${TOKEN}-old` });
    const { list, showList } = await openSignedIn(browser, gateway);
    await showList("Former secret");
    await expect.poll(() => list.innerText()).toMatch(/127\.0\.0\.1\s+sent by the CLI\s+1 time/);
  });

  test.each([
    ["bans", "Bans", "Ban", "Unban"],
    ["allowances", "Allowances", "Allow", "Disallow"],
  ])("wide %s are confirmed with their size, coming and going", async (name, title, add, remove) => {
    const gateway = await startGateway();
    const total = async () => (await gateway.api("status"))[name].total;
    const { page, alert, button, showList } = await openSignedIn(browser, gateway);
    await showList(title);
    await button(`${add}…`).click();
    await page.keyboard.type("198.51.100.7/16\n");
    expect(await alert.innerText()).toContain("198.51.0.0/16 is 65,536 addresses");
    await page.keyboard.press("Enter");
    expect(await total()).toBe(0);
    await button(`Yes, ${add.toLowerCase()} 65,536 addresses`).click();
    await page.getByRole("status").waitFor();
    await button("Close").click();
    await button(`${remove} range 198.51.0.0/16`).click();
    expect(await total()).toBe(1);
    await button(`${remove} 65,536 addresses`).click();
    await expect.poll(total).toBe(0);
  });

  test.each([
    ["127.0.0.1", "it covers this machine"],
    ["203.0.113", "is not an address"],
  ])("a ban on %s is refused in sight, on a phone", async (client, reason) => {
    const { page, alert, button, showList } = await openSignedIn(browser, await startGateway(), PHONE);
    await showList("Bans");
    await button("Ban…").click();
    await page.keyboard.type(`${client}\n`);
    expect(await alert.innerText()).toContain(reason);
    const { y, height } = await alert.boundingBox();
    expect(y + height).toBeLessThan(PHONE.viewport.height);
  });
});
