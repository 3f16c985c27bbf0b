// What every adapter does, in terms of Node's own request. An adapter only finds that request and sends the answer.
import type { IncomingMessage } from "node:http";
import { neverThrowing } from "../common/callbacks.ts";
import { andThen, type Eventually } from "../common/eventually.ts";
import type { GuardListener } from "../guard/events.ts";
import { type Attempt, attemptWebhook, Guard } from "../guard/guard.ts";
import { isPlaceholder } from "../guard/placeholder.ts";
import type { AuthRateLimit } from "../guard/policy.ts";
import { Secret } from "../guard/secret.ts";
import { formatAddress } from "../identity/address.ts";
import { identify, type ProxyTrust, peerOf } from "../identity/attribution.ts";
import { asCaller, type Client, clientFromKey, NOT_LOCAL } from "../identity/client.ts";
import { normalizeOrigin } from "../identity/origin.ts";
import { isCrossOrigin, isPreflight, needsNoPreflight } from "../identity/pages.ts";
import { parseRanges } from "../identity/range.ts";
import type { Outcome, Verifier } from "../limits/attempt.ts";
import { type Closable, DepartureOnClose } from "../limits/departure.ts";
import type { SharedState } from "../limits/memory-store.ts";
import {
  bearerOf,
  type HttpAnswer,
  hookFailure,
  hookTokenOf,
  loginFailure,
  UNATTRIBUTED,
  writeFailure,
} from "../wire/http.ts";
import { CheckIds } from "./check-ids.ts";
import { ForgetfulProxies } from "./forgetful-proxies.ts";
import {
  checkName,
  checkNames,
  checkText,
  maxKeysFrom,
  RATE_LIMIT_OPTIONS,
  rateLimitFrom,
  type TableOptions,
} from "./options.ts";

export interface WardenOptions extends Partial<AuthRateLimit>, TableOptions {
  /** Tells wardens apart in Redis: those of one name, in any process, count together. */
  readonly name?: string;
  /** The proxies whose `X-Forwarded-For` is believed: addresses or CIDR ranges. */
  readonly trustedProxies?: readonly string[];
  /** Your own pages on other origins. They get the whole allowance, and no other page can get them locked. */
  readonly allowedOrigins?: readonly string[];
  /** What `connectRedis` of `gatewarden/redis` resolved to. */
  readonly redis?: SharedState;
  readonly onEvent?: GuardListener;
}

type Answer = ReturnType<Verifier>;

/** How a request's credential is checked: give `token` or `verify`. */
export interface Check<Request> {
  /** The one right bearer token, or a function that judges one. */
  readonly token?: string | ((token: string, request: Request) => Answer) | undefined;
  /** Judges anything else: a password in the body, a signature. */
  readonly verify?: (request: Request) => Answer;
  /** Which account is being tried. A success clears the client's failures at that account only. */
  readonly account?: (request: Request) => unknown;
}

export interface WriteOptions<Request> {
  /** Gives each user or device at one address a budget of its own. It must come from authentication. */
  readonly caller?: (request: Request) => string | undefined;
}

/** Returns the answer that refuses a request, or nothing to let it through. */
export type Gate<Request> = (
  request: Request,
  raw: IncomingMessage,
  line: Closable,
) => Eventually<HttpAnswer | undefined>;

export interface Warden<Request, Middleware> {
  /** Admits a request whose credential is right, and locks out a client that keeps failing. */
  login(check: Check<Request>): Middleware;
  /** The same with the rules for webhooks: 20 failures a minute, and loopback is not exempt. */
  webhook(check: Check<Request>): Middleware;
  /** Allows each caller 30 requests a minute under this name. Put it after authentication. */
  write(name: string, options?: WriteOptions<Request>): Middleware;
  /** Clears a client's own failures and locks. */
  reset(client: string): Promise<void>;
}

const OPTIONS = [
  ...RATE_LIMIT_OPTIONS,
  "name",
  "maxKeys",
  "clock",
  "trustedProxies",
  "allowedOrigins",
  "redis",
  "onEvent",
];

/** The names in use on each connection to Redis. */
const wardenNames = new WeakMap<SharedState, Set<string | undefined>>();

/** Two wardens count apart in memory, so they must not count together in Redis. */
function reserveName(redis: SharedState, name: string | undefined): void {
  const names = wardenNames.get(redis) ?? new Set();
  if (names.has(name)) {
    const which = name === undefined ? "without a name" : `named ${JSON.stringify(name)}`;
    throw new TypeError(`another warden ${which} uses this Redis; give each a name of its own, such as name: "otp"`);
  }
  wardenNames.set(redis, names.add(name));
}

export class Gates {
  readonly guard: Guard;
  readonly #trust: ProxyTrust;
  readonly #checkIds: CheckIds;
  readonly #proxies: ForgetfulProxies;

  constructor(options: WardenOptions) {
    checkNames(options, OPTIONS);
    const { trustedProxies = [], allowedOrigins = [], clock, redis, onEvent } = options;
    const name = options.name === undefined ? undefined : checkName(options.name);
    if (redis instanceof Promise) throw new TypeError("redis must be what connectRedis resolved to; await it first");
    const rateLimit = rateLimitFrom(options);
    this.guard = new Guard({ rateLimit, maxKeys: maxKeysFrom(options), clock, shared: redis, name });
    this.guard.configure(rateLimit, allowedOrigins.map(normalizeOrigin));
    this.#trust = { trustedProxies: parseRanges(trustedProxies, "trustedProxies"), allowRealIpFallback: false };
    this.#checkIds = new CheckIds(redis !== undefined);
    this.#proxies = new ForgetfulProxies(this.#trust, rateLimit.exemptLoopback);
    if (onEvent) this.guard.listen(neverThrowing("onEvent", onEvent));
    if (redis) reserveName(redis, name);
  }

  /** The four methods of a warden, with each gate wrapped as a framework needs it. */
  warden<Request, Middleware>(wrap: (gate: Gate<Request>) => Middleware): Warden<Request, Middleware> {
    return {
      login: (check) => wrap(this.login(check)),
      webhook: (check) => wrap(this.webhook(check)),
      write: (name, options) => wrap(this.write(name, options)),
      reset: async (key) => {
        const client = clientFromKey(checkText(key));
        const clients = client.loopback ? [client, clientFromKey(NOT_LOCAL)] : [client];
        const scopes = ["shared-secret", "webhook"].map((scope) => this.guard.scope(scope));
        const resets = scopes.flatMap((scope) =>
          [scope.own, scope.crossOrigin].flatMap((rule) =>
            clients.map((each) => this.guard.store.unlock(rule, scope.keyOf(each))),
          ),
        );
        await Promise.all(resets);
      },
    };
  }

  identify(raw: IncomingMessage): Client | undefined {
    const client = identify(raw, this.#trust);
    const peer = client ? undefined : peerOf(raw);
    if (peer) this.guard.emit({ type: "unattributed", peer: formatAddress(peer), setting: "trustedProxies" });
    return client;
  }

  /** Where the account is not known there may be many, so a success clears nothing. */
  attemptOf(
    route: "login" | "hooks",
    sender: Client,
    raw: IncomingMessage,
    line: Closable,
    account: string | undefined,
  ): Attempt {
    const { rateLimit, namedOrigins } = this.guard.settings;
    // Pages get keys of their own only where loopback is exempt. Otherwise each new `Origin` would be a new allowance.
    const client = route === "hooks" || rateLimit.exemptLoopback ? asCaller(sender, raw) : sender;
    const crossOrigin =
      isCrossOrigin(raw) && needsNoPreflight(raw) && !namedOrigins.has(normalizeOrigin(raw.headers.origin ?? ""));
    return {
      scope: route === "hooks" ? "webhook" : "shared-secret",
      client,
      route,
      account,
      crossOrigin,
      keepsFailures: this.#proxies.includes(sender, raw) || account === undefined,
      departure: new DepartureOnClose(line),
    };
  }

  login<Request>(check: Check<Request>): Gate<Request> {
    const [verify, accountOf] = [verifierFor(check), this.#accountsFor(check)];
    return (request, raw, line) => {
      const client = this.identify(raw);
      if (!client) return UNATTRIBUTED;
      const attempt = this.attemptOf("login", client, raw, line, accountOf(request));
      const token = isPreflight(raw) ? undefined : check.verify ? "" : bearerOf(raw.headers.authorization);
      if (token === undefined) return andThen(this.guard.attemptWithNothing(attempt), loginAnswer);
      return andThen(
        this.guard.attempt(attempt, () => verify(token, request)),
        loginAnswer,
      );
    };
  }

  webhook<Request>(check: Check<Request>): Gate<Request> {
    const [verify, accountOf] = [verifierFor(check), this.#accountsFor(check)];
    return (request, raw, line) => {
      const client = this.identify(raw);
      if (!client) return UNATTRIBUTED;
      const attempt = this.attemptOf("hooks", client, raw, line, accountOf(request));
      const token = isPreflight(raw) ? undefined : check.verify ? "" : hookTokenOf(raw.headers);
      // Any page can have a browser GET a URL, with no `Origin` to show it.
      const mayBePage = raw.headers.origin !== undefined || raw.method !== "POST";
      return andThen(
        attemptWebhook(this.guard, attempt, token, mayBePage, (offered) => verify(offered, request)),
        hookAnswer,
      );
    };
  }

  /** What a request's failure or success is about. A fixed token is one account, and each verifier has its own. */
  #accountsFor<Request>({ token, verify, account }: Check<Request>): (request: Request) => string | undefined {
    const judge = token ?? verify;
    if (judge === undefined || (typeof judge !== "string" && !account)) return () => undefined;
    const id = this.#checkIds.of(typeof judge === "string" ? judge.trim() : judge);
    if (typeof judge === "string") return () => id.text;
    return (request) => {
      // An account usually comes from a request's body, where it can be anything.
      const name = account?.(request);
      return typeof name === "string" || typeof name === "number" ? `${id.text}:${name}` : undefined;
    };
  }

  write<Request>(name: string, options: WriteOptions<Request> = {}): Gate<Request> {
    checkNames(options, ["caller"]);
    const { caller } = options;
    if (typeof name !== "string" || name === "") throw new TypeError("write needs a name, such as settings.save");
    return (request, raw) => {
      const client = this.identify(raw);
      if (!client) return UNATTRIBUTED;
      return andThen(this.guard.spendWrite(name, client, caller?.(request)), (decision) =>
        decision.allowed ? undefined : writeFailure(name, decision.retryAfterMs),
      );
    };
  }
}

function loginAnswer(outcome: Outcome): HttpAnswer | undefined {
  return outcome.allowed ? undefined : loginFailure(outcome);
}

function hookAnswer(outcome: Outcome): HttpAnswer | undefined {
  return outcome.allowed ? undefined : hookFailure(outcome);
}

function verifierFor<Request>(check: Check<Request>): (token: string, request: Request) => Answer {
  checkNames(check, ["token", "verify", "account"]);
  const { token, verify } = check;
  if (typeof verify === "function" && token === undefined) return (_token, request) => verify(request);
  if (typeof token === "function" && !verify) return token;
  if (typeof token !== "string" || token.trim() === "" || verify) {
    throw new TypeError(
      "give either token (a function, or text that is not empty: is its variable set?) or verify (a function)",
    );
  }
  if (isPlaceholder(token)) throw new TypeError("token is a placeholder, not a secret: is its variable set?");
  const secret = new Secret(token.trim());
  return (offered) => secret.matches(offered);
}

/** Runs a gate, and calls exactly one of two callbacks: at once if it can, so that most requests cost no promise. */
export function passGate<Request>(
  gate: Gate<Request>,
  request: Request,
  raw: IncomingMessage,
  line: Closable,
  onAnswer: (refusal: HttpAnswer | undefined) => void,
  onError: (error: Error) => void,
): void {
  let answer: ReturnType<Gate<Request>>;
  try {
    answer = gate(request, raw, line);
  } catch (error) {
    return onError(asError(error));
  }
  if (answer instanceof Promise) answer.then(onAnswer, (error) => onError(asError(error)));
  else onAnswer(answer);
}

/** Frameworks read a falsy error, or the word "route", as leave to go on. */
function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error("the verifier failed", { cause: thrown });
}
