import { neverThrowing } from "../common/callbacks.ts";
import { Guard } from "../guard/guard.ts";
import { type Client, clientFromKey, hasAddress, isLocalProgram, NOT_LOCAL } from "../identity/client.ts";
import { normalizeOrigin } from "../identity/origin.ts";
import { CheckIds } from "./check-ids.ts";
import { Checks, LOGIN, WEBHOOK } from "./checks.ts";
import { type ClientOptions, Clients, UNKNOWN } from "./clients.ts";
import { Limits } from "./limits.ts";
import type { CoreMiddleware } from "./middleware.ts";
import {
  AUTH_LIMITER_OPTIONS,
  checkFunction,
  checkName,
  checkRedis,
  checkText,
  rejectUnknownOptions,
  settingsFrom,
} from "./options.ts";
import { nameInUse, prefixOf, reserveName } from "./redis-names.ts";
import { resetAccount, resetClient } from "./reset.ts";
import { type LibrarySettings, libraryRules } from "./rules.ts";
import { isExactText } from "./text.ts";
import type { CommonOptions, Warden, WardenEvent } from "./warden-types.ts";

const OPTIONS = [
  ...AUTH_LIMITER_OPTIONS,
  ...["name", "trustedProxies", "clientAddress", "allowedOrigins", "redis", "onEvent", "onRefusal"],
];
const SCOPES = [LOGIN.scope, WEBHOOK.scope];

type Options<Request> = Omit<CommonOptions<Request>, "clientAddress"> &
  ClientOptions<Request> & { readonly onRefusal?: unknown };

/** All that a warden does, on any framework. An adapter only finds the request's head and sends the answer. */
export class WardenCore<Request> {
  readonly guard: Guard;
  readonly clients: Clients<Request>;
  readonly checks: Checks<Request>;
  readonly limits: Limits<Request>;
  readonly #settings: LibrarySettings;

  constructor(options: Options<Request>) {
    rejectUnknownOptions(options, OPTIONS);
    checkFunction("onRefusal", options.onRefusal);
    const { allowedOrigins = [] } = options;
    const name = options.name === undefined ? undefined : checkName(options.name);
    const redis = options.redis === undefined ? undefined : checkRedis(options.redis);
    const onEvent = options.onEvent === undefined ? undefined : neverThrowing("onEvent", options.onEvent);
    const settings = settingsFrom(options, originsFrom(allowedOrigins));
    this.#settings = settings;
    this.clients = new Clients(options);
    this.guard = new Guard({
      policyOf: libraryRules(settings),
      clock: options.clock,
      maxKeys: settings.maxKeys,
      shared: redis,
      // With no prefix, a warden without a name would count together with an auth limiter without one.
      prefix: prefixOf(name) || "warden:",
      budgetPrefix: prefixOf(name),
    });
    // The guard's other events come only from a gateway.
    if (onEvent) this.guard.reporter.listen((event) => onEvent(event as WardenEvent));
    this.checks = new Checks(this.guard, this.clients, settings, new CheckIds(redis !== undefined));
    this.limits = new Limits(this.guard, this.clients, onEvent);
    // Two wardens count apart in memory, so they must not count together in Redis.
    if (redis && !reserveName(redis, "warden", name)) throw new TypeError(nameInUse("warden", name));
  }

  /** The public warden, with each middleware wrapped as one framework needs it. */
  adapt<Middleware>(wrap: (middleware: CoreMiddleware<Request>) => Middleware): Warden<Request, Middleware> {
    return {
      login: (check) => wrap(this.checks.middleware(LOGIN, check)),
      webhook: (check) => wrap(this.checks.middleware(WEBHOOK, check)),
      limit: (name, options) => wrap(this.limits.limit(name, options)),
      write: (name, options) => wrap(this.limits.write(name, options)),
      reset: (address) => this.#reset(address),
      resetAccount: (account) => this.#resetAccount(account),
      resetKey: async (name, key) => this.limits.resetKey(name, key),
    };
  }

  async #reset(address: string): Promise<void> {
    const client = clientToReset(address);
    const clients = isLocalProgram(client) ? [client, clientFromKey(NOT_LOCAL)] : [client];
    const locks = SCOPES.flatMap((scope) => clients.map((each) => resetClient(this.guard, scope, each)));
    await Promise.all([...locks, (hasAddress(client) || client.name === UNKNOWN) && this.limits.reset(client)]);
  }

  async #resetAccount(account: unknown): Promise<void> {
    if (!isExactText(account)) throw new TypeError("resetAccount takes the account as text or a number");
    await Promise.all(SCOPES.map((scope) => resetAccount(this.guard, this.#settings, scope, String(account))));
  }
}

function originsFrom(given: readonly string[]): string[] {
  if (Array.isArray(given) && given.every((origin) => /^[a-z][a-z\d+.-]*:\/\/[^*\s]+$/i.test(origin)))
    return given.map(normalizeOrigin);
  throw new TypeError("allowedOrigins must be a list of whole origins, such as https://app.example");
}

/** Takes whatever an event gives as `client`. Any other text names nobody, and resetting it would do nothing. */
function clientToReset(text: string): Client {
  const client = clientFromKey(checkText(text, "the address").trim());
  if (hasAddress(client) || client.origin !== undefined || text === UNKNOWN || text === NOT_LOCAL) return client;
  throw new TypeError("reset takes one address; for an account, use resetAccount");
}
