import { expect, test } from "vitest";
import { ManualClock } from "../../../harness/clock.js";
import { tryCredentials } from "../../../src/guard/credentials.ts";
import { Guard } from "../../../src/guard/guard.ts";
import { clientFromKey } from "../../../src/identity/client.ts";
import { authRefusal } from "../../../src/wire/errors.ts";
import { closeFor } from "../../../src/wire/frames.ts";

const client = clientFromKey("203.0.113.5");
const credentials = ["device-token", "shared-secret"].map((scope) => ({
  scope,
  value: scope,
  compare: expect.unreachable,
}));
const repeat = (count, task) => Array.from({ length: count }, task);

test.each([
  ["device-token", "shared-secret"],
  ["shared-secret", "device-token"],
])("with %s locked first and %s later, the wait is the longer one", async (...scopes) => {
  const guard = new Guard({ clock: new ManualClock() });
  for (const scope of scopes) {
    guard.clock.advance(1000);
    repeat(10, () => guard.recordFailure({ scope, client }));
  }
  expect((await tryCredentials(guard, client, "connect", credentials)).refusal.retryAfterMs).toBe(300_000);
});

test("a full line is a retryable UNAVAILABLE, even beside a lock", async () => {
  const guard = new Guard({ clock: new ManualClock() });
  repeat(266, () => guard.begin({ scope: "device-token", client }));
  repeat(10, () => guard.recordFailure({ scope: "shared-secret", client }));
  const error = authRefusal((await tryCredentials(guard, client, "connect", credentials)).refusal);
  expect([error, closeFor(error)[0]]).toEqual([
    { code: "UNAVAILABLE", message: expect.any(String), retryable: true, retryAfterMs: 1000 },
    1013,
  ]);
});
