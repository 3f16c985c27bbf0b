// What a warden takes and gives, on every framework.
import type { GuardEvent } from "../guard/events.ts";
import type { BudgetNumbers } from "../limits/budget.ts";
import type { SharedState } from "../limits/shared-state.ts";
import type { AuthLimiterOptions } from "./options.ts";

type Eventual<T> = T | PromiseLike<T>;

/** Why a request was not let through. */
export interface Refusal {
  readonly status: 401 | 429 | 503;
  /** `wrong` is also a missing credential, `exhausted` a spent limit, and `busy` a verdict that did not come in time. */
  readonly reason: "wrong" | "locked" | "exhausted" | "busy";
  readonly retryAfterMs?: number;
}

export type WardenEvent =
  | Extract<GuardEvent, { type: "failure" | "lock" | "refusal" | "release" | "write-refusal" }>
  | {
      readonly type: "limit-refusal";
      readonly name: string;
      readonly key: string;
      readonly address: string;
      readonly retryAfterMs: number;
    };

export interface CommonOptions<Request> extends AuthLimiterOptions {
  /** Tells wardens apart in Redis: those of one name, in any process, count together. */
  readonly name?: string;
  /**
   * The proxies whose `X-Forwarded-For` is believed: their addresses or CIDR ranges, or how many stand in a row behind a
   * loopback or private peer. Each must set that header itself.
   */
  readonly trustedProxies?: readonly string[] | number;
  /** Instead of `trustedProxies`, where the platform knows the client's address. */
  readonly clientAddress?: (request: Request) => unknown;
  /** Your own pages on other origins. They get the whole allowance, and no other page can get them locked. */
  readonly allowedOrigins?: readonly string[];
  /** What `connectRedis` of `gatewarden/redis` resolved to. */
  readonly redis?: SharedState | undefined;
  /** Told of each failure, lock and refusal. */
  readonly onEvent?: (event: WardenEvent) => void;
}

/** How a request's credential is checked: give `token` or `verify`. */
export interface Check<Request> {
  /** The one right bearer token, or a function that judges one. */
  readonly token?: string | ((token: string, request: Request) => Eventual<boolean>) | undefined;
  /** Judges anything else: a password in the body, a signature. */
  readonly verify?: (request: Request) => Eventual<boolean>;
  /** Which account is being tried, whether or not it exists. It gets a lock of its own. */
  readonly account?: (request: Request) => unknown;
  /** Names the check in events and in Redis. Checks of one name are one check. */
  readonly name?: string;
}

export interface LimitOptions<Request> extends BudgetNumbers {
  /** What to count by instead of the address. A request without one is counted by its address. */
  readonly key?: ((request: Request) => unknown) | undefined;
  /** What a request spends. Default: 1. */
  readonly cost?: number | ((request: Request) => Eventual<number>);
}

export interface WriteOptions<Request> {
  /** Gives each user or device at one address a budget of its own. It must come from authentication. */
  readonly caller?: (request: Request) => Eventual<string | number | undefined>;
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
   * As `login`, with the rules for webhooks: by default, 20 failures in a minute lock the sender for a minute.
   *
   * @example
   * const hook = warden.webhook({ token: process.env.HOOK_TOKEN });
   */
  webhook(check: Check<Request>): Middleware;
  /**
   * Allows each client, or each `key`, so many requests in a window that opens with its first.
   *
   * @example
   * const search = warden.limit("search", { maxRequests: 100, windowMs: 60_000 });
   */
  limit(name: string, options: LimitOptions<Request>): Middleware;
  /**
   * A limit of 30 a minute, for each caller at each address. Put it after authentication.
   *
   * @example
   * // On Express, after middleware that sets req.user:
   * const save = warden.write("settings.save", { caller: (req) => req.user.id });
   */
  write(name: string, options?: WriteOptions<Request>): Middleware;
  /**
   * Lifts all that stands on an address: its counts, locks and budgets, and its group's lock.
   *
   * @example
   * await warden.reset("203.0.113.5");
   */
  reset(address: string): Promise<void>;
  /**
   * Lifts an account's locks, and forgets who has logged in to it. Call it when a password is changed.
   *
   * @example
   * await warden.resetAccount("alice");
   */
  resetAccount(account: string | number): Promise<void>;
  /**
   * Gives one `key` of a limit its whole allowance back.
   *
   * @example
   * await warden.resetKey("mails", "user@example.com");
   */
  resetKey(name: string, key: string | number): Promise<void>;
}
