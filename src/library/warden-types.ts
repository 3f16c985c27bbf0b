// What a warden takes and gives, on every framework.
import type { GuardListener } from "../guard/events.ts";
import type { AuthRateLimit } from "../guard/policy.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { TableOptions } from "./options.ts";

export interface WardenOptions extends Partial<AuthRateLimit>, TableOptions {
  /** Tells wardens apart in Redis: those of one name, in any process, count together. */
  readonly name?: string;
  /** The proxies whose `X-Forwarded-For` is believed: addresses or CIDR ranges. Each must set that header itself. */
  readonly trustedProxies?: readonly string[];
  /** Your own pages on other origins. They get the whole allowance, and no other page can get them locked. */
  readonly allowedOrigins?: readonly string[];
  /** What `connectRedis` of `gatewarden/redis` resolved to. */
  readonly redis?: SharedState;
  /** Told of each failure, lock and refusal. No event holds a credential. */
  readonly onEvent?: GuardListener;
}

/** How a request's credential is checked: give `token` or `verify`. */
export interface Check<Request> {
  /** The one right bearer token, or a function that judges one. */
  readonly token?: string | ((token: string, request: Request) => boolean | PromiseLike<boolean>) | undefined;
  /** Judges anything else: a password in the body, a signature. */
  readonly verify?: (request: Request) => boolean | PromiseLike<boolean>;
  /** Which account is being tried. A success clears the client's failures at that account only. */
  readonly account?: (request: Request) => unknown;
}

export interface WriteOptions<Request> {
  /** Gives each user or device at one address a budget of its own. It must come from authentication. */
  readonly caller?: (request: Request) => string | undefined;
}

export interface Warden<Request, Middleware> {
  /**
   * Admits a request whose credential is right, and locks out a client that keeps failing.
   *
   * @example
   * const byToken = warden.login({ token: process.env.API_TOKEN });
   * // On Express, after express.json():
   * const byPassword = warden.login({ account: (req) => req.body?.user, verify: (req) => passwordIsRight(req.body) });
   */
  login(check: Check<Request>): Middleware;
  /**
   * As `login`, with the rules for webhooks: 20 failures in a minute lock the sender for a minute.
   *
   * @example
   * const hook = warden.webhook({ token: process.env.HOOK_TOKEN });
   */
  webhook(check: Check<Request>): Middleware;
  /**
   * Allows each caller 30 requests a minute under this name. Put it after authentication.
   *
   * @example
   * // On Express, after middleware that sets req.user:
   * const save = warden.write("settings.save", { caller: (req) => req.user.id });
   */
  write(name: string, options?: WriteOptions<Request>): Middleware;
  /**
   * Clears a client's own failures and locks.
   *
   * @example
   * await warden.reset("203.0.113.5");
   */
  reset(client: string): Promise<void>;
}
