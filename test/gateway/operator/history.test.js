import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { scratch } from "../../../harness/cleanup.js";
import { TOKEN, times } from "../../../harness/clients.js";
import { ManualClock } from "../../../harness/clock.js";
import { startGateway } from "../../../harness/gateway.js";
import { serve } from "../../../harness/serve.js";
import { History } from "../../../src/gateway/operator/history/history.ts";

const from = "203.0.113.5";
const OWNER = "198.51.100.7";
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const failure = (client) => ({ type: "failure", client, address: client, scope: "shared-secret", route: "rpc" });
const newLogin = { type: "login", by: "secret", isNew: true, address: OWNER, route: "rpc" };

function historyIn(directory = scratch()) {
  const clock = new ManualClock();
  const errors = [];
  const log = (_level, _message, { error }) => errors.push(error);
  return { clock, directory, errors, history: new History(directory, { clock, log }) };
}

test("history tells last night's totals, worst clients and events, and no earlier ones", async () => {
  const gateway = await startGateway();
  await gateway.lock({ from: "198.19.2.1" });
  gateway.clock.advance(13 * HOUR_MS);
  await gateway.lock({ from });
  await times(3, () => gateway.tryConnect({ from, token: "wrong" }));
  await gateway.hook({ from: "198.19.2.2", bearer: "wrong" });
  await gateway.connect({ from: OWNER, token: TOKEN });
  gateway.clock.advance(6 * HOUR_MS);
  await gateway.api("ban", { client: from, reason: "guessing" });
  await gateway.http("/", { from });

  const report = await gateway.api("history", { since: "12h" });
  expect(report).toMatchObject({
    totals: { failures: 10 + 1, refusals: 3 + 1, locks: 1 },
    worst: [{ client: from, failures: 10, refusals: 4 }, { client: "198.19.2.2" }],
    events: { entries: [{ type: "lock" }, { type: "login", address: OWNER, isNew: true }, { type: "ban" }] },
  });
  // Six hours ago is the middle of the chart's 60 steps.
  expect(report.chart.failures[30]).toBe(11);
  expect((await gateway.api("history", { client: "198.19.2.0/24" })).totals).toEqual({
    failures: 11,
    refusals: 0,
    locks: 1,
  });
  expect((await gateway.cli("history", "--since", "12h")).stdout).toMatch(
    /11 failures, 1 lock, 4 refused requests.*! The secret was used from a new address, 198\.51\.100\.7, by the CLI.*Banned 203\.0\.113\.5/s,
  );
});

test("a kill loses no login, no known address and no strict lock, and the files are private and hold no credential", async () => {
  const config = { auth: { rateLimit: { maxAttempts: 1000 } } };
  const first = await serve(["--strict"], { config });
  await times(100, (index) => first.rpc("health", {}, { from, bearer: `wrong-guess-${index}` }));
  await times(100, (index) => first.rpc("health", {}, { from: "198.19.2.1", bearer: `wrong-guess-${index}` }));
  await first.cli("unlock", "198.19.2.1");
  await first.connect({ from: OWNER, token: TOKEN });
  await first.stop();

  const second = await serve(["--strict"], { config, directory: first.directory });
  expect(await second.tryConnect({ from, token: TOKEN })).toBe("AUTH_RATE_LIMITED");
  expect(await second.tryConnect({ from: "198.19.2.1", token: "wrong" })).toBe("AUTH_TOKEN_MISMATCH");
  await second.connect({ from: OWNER, token: TOKEN });
  const { events } = await second.api("history", { client: OWNER });
  expect(events.entries).toMatchObject([{ type: "login", isNew: true }]);
  const days = readdirSync(join(first.stateDir, "history")).map((name) => `history/${name}`);
  for (const path of ["known.jsonl", ...days].map((name) => join(first.stateDir, name))) {
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect(readFileSync(path, "utf8")).toMatch(/^\{"version":2\b/);
    expect(readFileSync(path, "utf8")).not.toMatch(new RegExp(`${TOKEN}|wrong-guess`));
  }
});

test("a flood that never ends keeps exact totals in a bounded file, and leaves room for a login", async () => {
  const { clock, directory, history } = historyIn();
  const steps = (2 * DAY_MS) / 20_000;
  for (let step = 0; step < steps; step++) {
    for (let index = 0; index < 12; index++)
      history.record(failure(`browser-origin:https://${"x".repeat(80)}.${step}.${index}.example`));
    history.record({ ...failure(from), type: "lock", rule: "client", key: from, lockoutMs: 300_000, observed: false });
    if (step === steps / 2) history.record(newLogin);
    clock.advance(20_000);
  }
  const { totals, events } = await history.report(3 * DAY_MS);
  expect(totals).toEqual({ failures: 12 * steps, refusals: 0, locks: steps });
  expect(events.entries).toContainEqual(expect.objectContaining(newLogin));
  for (const name of readdirSync(directory)) expect(statSync(join(directory, name)).size).toBeLessThan(50e6 / 31);
});

test("days are kept for 30, and then deleted", async () => {
  const { clock, directory, history } = historyIn();
  await times(40, () => {
    history.record(newLogin);
    clock.advance(DAY_MS);
  });
  expect(readdirSync(directory)).toHaveLength(31);
  expect((await history.report(99 * DAY_MS)).events.total).toBe(30);
});

test("a start with the clock 40 days ahead deletes no history, no ban and no known address", async () => {
  const first = await startGateway();
  await first.connect({ from: OWNER, token: TOKEN });
  await first.api("ban", { client: from, for: "7d" });
  await first.close();

  const wrongClock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 40 * DAY_MS);
  const ahead = await startGateway({ directory: first.directory }).finally(() => wrongClock.mockRestore());
  await ahead.api("ban", { client: Array.from({ length: 2000 }, (_, n) => `11.0.${n >> 8}.${n & 255}`) });
  await ahead.api("ban", { client: "198.19.2.1" });
  await ahead.close();

  const again = await startGateway({ directory: first.directory });
  expect((await again.api("history")).events.entries).toMatchObject([{ type: "login" }, { type: "ban" }]);
  expect((await again.api("explain", { client: from })).limited).toBe(true);
  expect((await again.api("explain", { client: OWNER })).known).toBe(true);
});

test("an IPv6 guesser is ranked by its /64, in a flood too", async () => {
  const { clock, history } = historyIn();
  for (let n = 0; n < 60_000; n++) {
    history.record(failure(n % 3 ? `11.0.${n >> 8}.${n & 255}` : `2001:db8::${n.toString(16)}`));
    if (n % 1000 === 999) clock.advance(5000);
  }
  expect((await history.report(HOUR_MS)).worst[0]).toMatchObject({ client: "2001:db8::/64", failures: 20_000 });
});

test("clients that a busy step had no room for are written later", async () => {
  const { clock, directory, history } = historyIn();
  for (let host = 0; host < 80; host++) history.record(failure(`198.19.2.${host}`));
  await times(20, () => clock.advance(60_000));
  const subject = { label: "all", matches: () => true };
  expect((await historyIn(directory).history.report(HOUR_MS, subject)).totals.failures).toBe(80);
});

test("an unlock that lifted nothing is not recorded, and events that are dropped are counted", async () => {
  const gateway = await startGateway();
  await gateway.api("unlock", { client: from });
  await times(53, (host) => gateway.api("ban", { client: `198.19.2.${host}` }));
  expect(await gateway.api("history")).toMatchObject({ events: { total: 50 }, droppedEvents: 3 });
  expect((await gateway.cli("history")).stdout).toContain("3 events, of all clients, came too fast");
});

test("a torn line spoils no other, and what the disk refused is written later", async () => {
  const directory = join(scratch(), "history");
  const { errors, history } = historyIn(directory);
  writeFileSync(directory, "in the way");
  history.record(newLogin);
  expect(errors).toEqual([expect.stringMatching(/EEXIST|ENOTDIR/)]);
  rmSync(directory);
  history.record(newLogin);
  appendFileSync(join(directory, readdirSync(directory)[0]), '\n{"at":17');
  history.record(newLogin);
  expect((await historyIn(directory).history.report(HOUR_MS)).events.total).toBe(3);
});

test("a device is found by the short id that is printed", async () => {
  const gateway = await startGateway();
  const { device } = await gateway.paired();
  const { events } = await gateway.api("history", { client: `${device.id.slice(0, 8)}…` });
  expect(events.entries).toMatchObject([{ type: "login", by: "device", isNew: true }]);
});

test("a group's lock lists its members", async () => {
  const gateway = await startGateway();
  await times(20, (host) => gateway.tryConnect({ from: `2001:db8::${host + 1}`, token: "wrong" }));
  await gateway.tryConnect({ from: "2001:db8:1::1", token: "wrong" });
  expect((await gateway.api("explain", { client: "2001:db8::99" })).members).toHaveLength(20);
  expect((await gateway.cli("explain", "2001:db8::/64")).stdout).toMatch(
    /20 members of its group failed within 1m.*2001:db8::20, 2001:db8::19/s,
  );
});
