// A warden that is called without a socket, so that a test can play any peer.
import { createWarden } from "../src/library/adapters/express.ts";
import { tally, times } from "./clients.js";
import { ManualClock } from "./clock.js";
import { captureWarnings } from "./warnings.js";

/** Runs Express middleware, and gives the status and the appended headers. A request that is let through gets 200. */
export function call(middleware, { peer = "203.0.113.5", headers = {}, ...rest } = {}) {
  const req = { method: "POST", socket: { remoteAddress: peer ?? undefined }, headers, ...rest };
  return new Promise((resolve) => {
    const sent = {};
    const res = {
      once() {},
      appendHeader: (name, value) => Object.assign(sent, { [name]: value }) && res,
      writeHead: (status) => ({ end: () => resolve({ status, headers: sent }) }),
    };
    middleware(req, res, (error) => resolve({ status: error ? 500 : 200, headers: sent }));
  });
}

export const statusOf = async (middleware, request) => (await call(middleware, request)).status;

/** `request` may be a function of the index. */
export const statusesOf = async (count, middleware, request) =>
  tally(await times(count, (index) => statusOf(middleware, typeof request === "function" ? request(index) : request)));

/** A warden with a password's check and a one-time code's. Each is right if the request has `isRight`. */
export function wardenWithLogins(options) {
  const clock = new ManualClock();
  const warnings = captureWarnings();
  const events = [];
  const warden = createWarden({ clock, onEvent: (event) => events.push(event), ...options });
  const check = (name) => warden.login({ name, account: (req) => req.user, verify: (req) => req.isRight === true });
  return { clock, warnings, events, warden, password: check("password"), code: check("code") };
}
