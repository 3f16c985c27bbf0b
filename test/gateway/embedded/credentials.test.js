import { expect, test } from "vitest";
import { times } from "../../../harness/clients.js";
import { ManualClock } from "../../../harness/clock.js";
import { bareContext } from "../../../harness/context.js";
import { tryCredentials } from "../../../src/gateway/embedded/credentials.ts";
import { clientFromKey } from "../../../src/identity/client.ts";
import { closeFor } from "../../../src/wire/frames.ts";

const SLOTS = 10;
const LINE = 256;
const connect = { client: clientFromKey("203.0.113.5"), route: "connect" };
const credentials = ["device-token", "shared-secret"].map((scope) => ({
  scope,
  value: scope,
  compare: expect.unreachable,
}));
const lock = (guard, scope) => times(10, () => guard.attempt({ ...connect, scope }, () => false));

test.each([
  ["device-token", "shared-secret"],
  ["shared-secret", "device-token"],
])("with %s locked first and %s later, the wait is the longer one", async (first, second) => {
  const { guard } = bareContext({ clock: new ManualClock() });
  await lock(guard, first);
  guard.clock.advance(1000);
  await lock(guard, second);
  expect((await tryCredentials(guard, connect, credentials)).retryAfterMs).toBe(300_000);
});

test("a full line is a retryable UNAVAILABLE, even beside a lock", async () => {
  const { guard } = bareContext({ clock: new ManualClock() });
  await times(SLOTS + LINE, () => void guard.takeSlot({ ...connect, scope: "device-token" }));
  await lock(guard, "shared-secret");
  const error = await tryCredentials(guard, connect, credentials);
  expect(error).toEqual({ code: "UNAVAILABLE", message: expect.any(String), retryable: true, retryAfterMs: 1000 });
  expect(closeFor(error)[0]).toBe(1013);
});
