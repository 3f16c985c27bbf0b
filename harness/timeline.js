// Steps that make a test of a limit read as a timeline. `at` is in milliseconds from the start of the test; without it,
// a step happens when the last one did.
import { expect } from "vitest";
import { HOOK_TOKEN, TOKEN, times } from "./clients.js";

/** Connects to a gateway. A client is `{ from, origin }`, and `{}` is a local program. */
export function connectsTo(gateway) {
  const connectAt = (at, options) => {
    gateway.clock.advanceTo(at);
    return gateway.connect({ token: TOKEN, ...options });
  };
  return {
    /** Sends wrong secrets, and expects each to be compared. */
    async fail(client, { times: count = 1, at } = {}) {
      gateway.clock.advanceTo(at);
      const codes = await times(count, (index) => gateway.tryConnect({ token: `wrong-${index}`, ...client }));
      expect(codes).toEqual(Array(count).fill("AUTH_TOKEN_MISMATCH"));
    },
    /** Expects the right secret to be refused. */
    async expectLocked(client, { at, retryAfterMs = expect.any(Number) } = {}) {
      const { code, error } = await connectAt(at, client);
      expect(code).toBe("AUTH_RATE_LIMITED");
      expect(error.retryAfterMs).toEqual(retryAfterMs);
    },
    /** Expects the right secret to be let in, which clears the client's count. */
    async expectOpen(client, { at } = {}) {
      expect((await connectAt(at, client)).code).toBe("ok");
    },
  };
}

/** The same steps for a gateway's webhooks. */
export function webhooksTo(gateway) {
  const postAt = (at, options) => {
    gateway.clock.advanceTo(at);
    return gateway.hook({ bearer: HOOK_TOKEN, ...options });
  };
  return {
    async fail(sender, { times: count = 1, at } = {}) {
      const answers = await times(count, () => postAt(at, { bearer: "wrong", ...sender }));
      expect(answers).toMatchObject(Array(count).fill({ status: 401, text: "Unauthorized" }));
    },
    async expectLocked(sender, { at, retryAfterSeconds } = {}) {
      const { status, headers } = await postAt(at, sender);
      expect(status).toBe(429);
      expect(Number(headers["retry-after"])).toEqual(retryAfterSeconds ?? expect.any(Number));
    },
    async expectOpen(sender, { at } = {}) {
      expect((await postAt(at, sender)).status).toBe(200);
    },
  };
}

/** The steps for a gateway's write budget. The calls have no params, so one that is let through is answered as invalid. */
export function writesTo(gateway) {
  return {
    async spend(socket, method, { times: count = 1, at } = {}) {
      gateway.clock.advanceTo(at);
      const codes = await times(count, async () => (await socket.call(method)).error?.code);
      expect(codes).toEqual(Array(count).fill("INVALID_REQUEST"));
    },
    async expectExhausted(socket, method, { at, retryAfterMs = expect.any(Number) } = {}) {
      gateway.clock.advanceTo(at);
      expect((await socket.call(method)).error).toMatchObject({ code: "UNAVAILABLE", retryAfterMs });
    },
  };
}
