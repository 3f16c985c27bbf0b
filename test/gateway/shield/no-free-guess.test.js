// No comparison with the secret goes uncharged. Each case runs against a plain model of OpenClaw: once with a secret
// that nobody guesses, and once for each guess with that as the secret. The client learns about each guess whose run it
// can tell from the first, so the first must have charged it for at least that many.
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { times } from "../../../harness/clients.js";
import { ManualClock } from "../../../harness/clock.js";
import { bareContext } from "../../../harness/context.js";
import { SEEDED } from "../../../harness/model.js";
import { judgeConnect, lockOnConnect } from "../../../src/gateway/shield/connect-policy.ts";
import { judgeRequest, lockOnRequest } from "../../../src/gateway/shield/http-policy.ts";
import { tokenAs } from "../../../src/gateway/shield/known.ts";
import { UpstreamSecret } from "../../../src/gateway/shield/upstream-secret.ts";
import { clientFromKey } from "../../../src/identity/client.ts";

const client = clientFromKey("203.0.113.5");
const shaped = (letter) => letter.repeat(43);
const KNOWN_TOKEN = shaped("k");
/** Valid, but issued before the shield was put in place. */
const OLDER_TOKEN = shaped("o");
const REFUSED_SECRET = "only in the file";
const SETUP_CODE = "setup code";
const GUESSES = ["a guess", "another guess", shaped("g")];

/** The real one takes a slow hash of each new secret. */
const NO_SECRETS = { formerSubjectOf() {}, tagOf() {} };

const oneOf = (...values) => fc.constantFrom(...values);
const worlds = fc.record({
  mode: oneOf("token", "password"),
  file: oneOf("holds the secret", "held it earlier", "cannot be read", "holds one that is refused"),
  lock: oneOf(undefined, undefined, "shared-secret", "device-token", "bootstrap-token"),
  upstream: oneOf("well", "well", "old", "locked for the secret", "locked for tokens", "silent"),
});

/** A shield whose client has one failure already, so that a count which is cleared shows too. */
async function shieldIn({ mode, file, lock }, secret) {
  const context = bareContext({ auth: { mode }, secrets: NO_SECRETS, clock: new ManualClock() });
  const { guard } = context;
  const inFile = { "cannot be read": undefined, "holds one that is refused": REFUSED_SECRET };
  let refusals = 0;
  const known = new UpstreamSecret(context, file in inFile ? inFile[file] : secret, { onRefused: () => refusals++ });
  const shield = { context, secret: known };
  if (file === "holds one that is refused") {
    const params = { auth: { token: REFUSED_SECRET }, client: { id: "cli" } };
    const forwarding = await judgeConnect(shield, params, { client: clientFromKey("198.51.100.7"), route: "connect" });
    await forwarding.settle(replyTo(params, { mode, upstream: "well" }, secret));
    expect([refusals, known.canJudge]).toEqual([1, false]);
  }
  guard.remember(tokenAs(context, KNOWN_TOKEN));
  if (file === "held it earlier") known.follow("not taken up yet");
  const fail = (scope) => guard.attempt({ scope, client }, () => false);
  fail("shared-secret");
  for (let count = 0; lock && count < 10; count++) fail(lock);
  const remaining = () => guard.check({ scope: "shared-secret", client }).remaining;
  return { ...shield, remaining };
}

async function expectNoFreeGuess(world, run) {
  const [allWrong, ...eachRight] = await times(1 + GUESSES.length, async (index) => {
    const secret = ["the real secret", ...GUESSES][index];
    const shield = await shieldIn(world, secret);
    return { answer: await run(shield, secret), remaining: shield.remaining() };
  });
  const charged = world.lock === "shared-secret" ? 0 : 10 - 1 - allWrong.remaining;
  expect(eachRight.filter((seen) => !isDeepStrictEqual(seen, allWrong)).length).toBeLessThanOrEqual(charged);
}

/** OpenClaw's order: the secret, the presence of a device, the setup code, the device token, and then pairing. */
function replyTo({ auth, device, client: app }, { mode, upstream }, secret) {
  if (upstream === "silent") return undefined;
  const offered = mode === "token" ? (auth.token ?? auth.password) : (auth.password ?? auth.token);
  const isLocked = upstream === "locked for the secret" && offered !== undefined;
  let method = !isLocked && offered === secret ? mode : undefined;
  let code = isLocked ? "AUTH_RATE_LIMITED" : `AUTH_${mode.toUpperCase()}_${offered ? "MISMATCH" : "MISSING"}`;
  if (!device && app.id === "page") return { refusedWith: "CONTROL_UI_DEVICE_IDENTITY_REQUIRED" };
  if (device && auth.bootstrapToken === SETUP_CODE) method = "bootstrap-token";
  else if (device && auth.bootstrapToken) code = "AUTH_BOOTSTRAP_TOKEN_INVALID";

  const token = device && !method ? (auth.deviceToken ?? auth.token) : undefined;
  const isValid = device?.state !== "unpaired" && [KNOWN_TOKEN, OLDER_TOKEN].includes(token);
  if (token && upstream === "locked for tokens") code = "AUTH_RATE_LIMITED";
  else if (isValid && device.state === "asks for more") code = "AUTH_SCOPE_MISMATCH";
  else if (isValid) method = "device-token";
  else if (token && auth.deviceToken) code = "AUTH_DEVICE_TOKEN_MISMATCH";

  if (!method) return { refusedWith: code };
  if (device && device.state !== "paired") return { refusedWith: "PAIRING_REQUIRED" };
  return { admittedBy: upstream === "old" ? undefined : method };
}

test("in a connect, over every mix of credentials, locks and upstream answers", async () => {
  const value = oneOf(undefined, undefined, ...GUESSES, KNOWN_TOKEN, OLDER_TOKEN, REFUSED_SECRET);
  const connects = fc.record({
    auth: fc.record({
      token: value,
      password: value,
      deviceToken: value,
      bootstrapToken: oneOf(undefined, undefined, SETUP_CODE, "spent"),
    }),
    device: oneOf(undefined, { state: "paired" }, { state: "unpaired" }, { state: "asks for more" }),
    client: oneOf({ id: "cli" }, { id: "page" }),
  });
  const property = fc.asyncProperty(worlds, connects, (world, params) =>
    expectNoFreeGuess(world, async (shield, secret) => {
      const connecting = { client, route: "connect" };
      const decision = lockOnConnect(shield, params, connecting) ?? (await judgeConnect(shield, params, connecting));
      if (decision.code) return decision;
      const auth = decision.withoutPassword ? { ...params.auth, password: undefined } : params.auth;
      const reply = replyTo({ ...params, auth }, world, secret);
      await decision.settle(reply);
      return { reply, credential: decision.credential };
    }),
  );
  await fc.assert(property, { ...SEEDED, numRuns: 12_000 });
});

function answerTo(bearer, { kind, isGuarded, method }, { upstream }, secret) {
  if (upstream === "silent") return undefined;
  const isSecret = bearer === secret && upstream !== "locked for the secret";
  if (kind === "probe") return { status: 200, showsDetails: isSecret };
  if (!isGuarded) return { status: method === "GET" || kind === "unknown" ? 200 : 404 };
  if (isSecret) return { status: 200 };
  const triesToken = kind !== "secret" && bearer !== undefined;
  if (triesToken && upstream === "locked for tokens") return { status: 429, isGatewayRefusal: true };
  if (triesToken && [KNOWN_TOKEN, OLDER_TOKEN].includes(bearer)) return { status: 200 };
  return { status: upstream === "locked for the secret" ? 429 : 401, isGatewayRefusal: true };
}

test("over HTTP, on every kind of route", async () => {
  const routes = fc.record({
    kind: oneOf("secret", "api", "ui", "media", "probe", "unknown"),
    // A route that is switched off, or a plugin's own, answers without looking at the bearer.
    isGuarded: fc.boolean(),
    method: oneOf("GET", "POST"),
  });
  const property = fc.asyncProperty(
    worlds,
    routes,
    oneOf(...GUESSES, KNOWN_TOKEN, OLDER_TOKEN),
    (world, route, bearer) =>
      expectNoFreeGuess(world, async (parts, secret) => {
        const shield = { ...parts, upstream: { guardsRoute: () => route.isGuarded } };
        const req = { method: route.method, headers: { authorization: `Bearer ${bearer}` }, socket: {} };
        const incoming = { req, client, path: "/" };
        const decision =
          lockOnRequest(shield, incoming, route.kind) ?? (await judgeRequest(shield, incoming, route.kind));
        if (decision.status) return decision.status;
        const answer = answerTo(decision.withoutBearer ? undefined : bearer, route, world, secret);
        await decision.settle?.(answer);
        return answer;
      }),
  );
  await fc.assert(property, { ...SEEDED, numRuns: 4000 });
});
