import type { IncomingMessage } from "node:http";
import { neverThrowing } from "../common/callbacks.ts";
import { andThen } from "../common/eventually.ts";
import type { Attempt } from "../guard/attempt.ts";
import { Guard } from "../guard/guard.ts";
import { isPlaceholder } from "../guard/placeholder.ts";
import { Secret } from "../guard/secret.ts";
import { formatAddress } from "../identity/address.ts";
import { attributionFault, identify, type ProxyTrust, peerOf } from "../identity/attribution.ts";
import { type Client, clientFromKey, clientOfRequest, isLocalProgram, NOT_LOCAL } from "../identity/client.ts";
import { normalizeOrigin } from "../identity/origin.ts";
import { isPreflight, mayBeCrossOrigin, needsNoPreflight } from "../identity/pages.ts";
import { parseRanges } from "../identity/range.ts";
import { type Closable, DepartureOnClose } from "../limits/departure.ts";
import type { Outcome, Verifier } from "../limits/verify.ts";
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
import { HeaderlessProxies } from "./headerless-proxies.ts";
import type { CoreMiddleware } from "./middleware.ts";
import {
  checkName,
  checkText,
  maxKeysFrom,
  RATE_LIMIT_OPTIONS,
  rateLimitFrom,
  rejectUnknownOptions,
} from "./options.ts";
import { nameInUse, reserveName } from "./redis-names.ts";
import type { Check, Warden, WardenOptions, WriteOptions } from "./warden-types.ts";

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

/** All that a warden does, in terms of Node's own request. An adapter only finds that request and sends the answer. */
export class WardenCore {
  readonly guard: Guard;
  readonly #trust: ProxyTrust;
  readonly #checkIds: CheckIds;
  readonly #proxies: HeaderlessProxies;

  constructor(options: WardenOptions) {
    rejectUnknownOptions(options, OPTIONS);
    const { trustedProxies = [], allowedOrigins = [], clock, redis, onEvent } = options;
    const name = options.name === undefined ? undefined : checkName(options.name);
    if (redis instanceof Promise) throw new TypeError("redis must be what connectRedis resolved to; await it first");
    const rateLimit = rateLimitFrom(options);
    this.guard = new Guard({ rateLimit, maxKeys: maxKeysFrom(options), clock, shared: redis, name });
    this.guard.configure(rateLimit, allowedOrigins.map(normalizeOrigin));
    this.#trust = { trustedProxies: parseRanges(trustedProxies, "trustedProxies"), allowRealIpFallback: false };
    this.#checkIds = new CheckIds(redis !== undefined);
    this.#proxies = new HeaderlessProxies(this.#trust, rateLimit.exemptLoopback);
    if (onEvent) this.guard.reporter.listen(neverThrowing("onEvent", onEvent));
    // Two wardens count apart in memory, so they must not count together in Redis.
    if (redis && !reserveName(redis, "warden", name)) throw new TypeError(nameInUse("warden", name));
  }

  /** The public warden, with each middleware wrapped as one framework needs it. */
  adapt<Request, Middleware>(wrap: (middleware: CoreMiddleware<Request>) => Middleware): Warden<Request, Middleware> {
    return {
      login: (check) => wrap(this.#login(check)),
      webhook: (check) => wrap(this.#webhook(check)),
      write: (name, options) => wrap(this.#write(name, options)),
      reset: (client) => this.#reset(clientFromKey(checkText(client))),
    };
  }

  identify(raw: IncomingMessage): Client | undefined {
    const client = identify(raw, this.#trust);
    const peer = client ? undefined : peerOf(raw);
    if (peer)
      this.guard.reporter.emit({
        type: "unattributed",
        peer: formatAddress(peer),
        cause: attributionFault(raw, this.#trust),
        setting: "trustedProxies",
      });
    return client;
  }

  /**
   * The attempt that a request makes. Without an account a success clears nothing: it might be at another account than
   * the failures.
   */
  attemptOf(
    route: "login" | "hooks",
    sender: Client,
    raw: IncomingMessage,
    connection: Closable,
    account: string | undefined,
  ): Attempt {
    const { rateLimit, namedOrigins } = this.guard.settings;
    // Pages get keys of their own only where loopback is exempt. Otherwise each new `Origin` would be a new allowance.
    const client = route === "hooks" || rateLimit.exemptLoopback ? clientOfRequest(sender, raw) : sender;
    const crossOrigin =
      mayBeCrossOrigin(raw) && needsNoPreflight(raw) && !namedOrigins.has(normalizeOrigin(raw.headers.origin ?? ""));
    return {
      scope: route === "hooks" ? "webhook" : "shared-secret",
      client,
      route,
      account,
      crossOrigin,
      keepsFailures: this.#proxies.detect(sender, raw) || account === undefined,
      departure: new DepartureOnClose(connection),
    };
  }

  #login<Request>(check: Check<Request>): CoreMiddleware<Request> {
    const verify = verifierFor(check);
    const accountOf = this.#accountsFor(check);
    return (request, raw, connection) => {
      const client = this.identify(raw);
      if (!client) return UNATTRIBUTED;
      const attempt = this.attemptOf("login", client, raw, connection, accountOf(request));
      const token = check.verify ? "" : bearerOf(raw.headers.authorization);
      const outcome =
        token === undefined || isPreflight(raw)
          ? this.guard.attemptWithoutCredential(attempt)
          : this.guard.attempt(attempt, () => verify(token, request));
      return andThen(outcome, loginAnswer);
    };
  }

  #webhook<Request>(check: Check<Request>): CoreMiddleware<Request> {
    const verify = verifierFor(check);
    const accountOf = this.#accountsFor(check);
    return (request, raw, connection) => {
      const client = this.identify(raw);
      if (!client) return UNATTRIBUTED;
      const attempt = this.attemptOf("hooks", client, raw, connection, accountOf(request));
      const token = check.verify ? "" : hookTokenOf(raw.headers);
      // A missing token is a failure, unless a web page could have sent the request. A page's GET has no `Origin`.
      const isFree = token === undefined && (raw.headers.origin !== undefined || raw.method !== "POST");
      const outcome =
        isFree || isPreflight(raw)
          ? this.guard.attemptWithoutCredential(attempt)
          : this.guard.attempt(attempt, () => token !== undefined && verify(token, request));
      return andThen(outcome, hookAnswer);
    };
  }

  async #reset(client: Client): Promise<void> {
    const clients = isLocalProgram(client) ? [client, clientFromKey(NOT_LOCAL)] : [client];
    for (const scope of ["shared-secret", "webhook"]) {
      // This lockout is made on first use. Make it now, since another process may have locked the client there.
      this.guard.scope(scope).lockout("cross-origin");
      await Promise.all(clients.map((each) => this.guard.reset(scope, each)));
    }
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

  #write<Request>(name: string, options: WriteOptions<Request> = {}): CoreMiddleware<Request> {
    rejectUnknownOptions(options, ["caller"]);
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

function verifierFor<Request>(check: Check<Request>): (token: string, request: Request) => ReturnType<Verifier> {
  rejectUnknownOptions(check, ["token", "verify", "account"]);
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
