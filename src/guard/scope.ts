import { isIPv4, networkOf } from "../identity/address.ts";
import { type Client, NOT_LOCAL } from "../identity/client.ts";
import { anyContains, type Range } from "../identity/range.ts";
import { type Key, textKey } from "../limits/key.ts";
import type { Lockout, LockoutNumbers } from "../limits/lockout.ts";
import { NO_ROW, Table } from "../limits/table.ts";
import type { Attempt } from "./attempt.ts";
import {
  type AuthRateLimit,
  GROUP_MEMBERS,
  guardsChosenSecret,
  type ScopeName,
  STRICT_DAILY_LIMIT,
  STRICT_GLOBAL_LIMIT,
  WEBHOOK_LIMIT,
} from "./policy.ts";
import { labelOf, type Rule, type RuleClaim, type RuleKind } from "./rule.ts";
import { fingerprint } from "./secret.ts";

export type StrictMode = "off" | "observe" | "enforce";

/** What all scopes of a guard share. The guard changes it in place when the settings change. */
export interface ScopeSettings {
  rateLimit: AuthRateLimit;
  /** The operator's own pages. They are in no group, so other pages cannot get them locked. */
  namedOrigins: ReadonlySet<string>;
  readonly exempt: readonly Range[];
  readonly strict: StrictMode;
  readonly maxKeys: number;
  /** Starts the name of each table, and so keeps guards apart in Redis. */
  readonly prefix: string;
}

const LOCAL_PAGES = textKey("local-pages");
export const EVERYONE = textKey("everyone");
const NO_CLAIMS: readonly RuleClaim[] = [];

/** One kind of credential. It has a lockout for each of its rules, and turns an attempt into claims on them. */
export class Scope {
  readonly name: ScopeName;
  readonly lockouts: Lockout<Rule>[] = [];
  /** The lockout of the rule `client`. */
  readonly own: Lockout<Rule>;
  readonly #settings: ScopeSettings;
  readonly #createLockout: (rule: Rule) => Lockout<Rule>;
  /** A webhook sender is never exempt, and its `Origin` changes nothing. */
  readonly #isWebhook: boolean;
  readonly #group: Lockout<Rule> | undefined;
  readonly #strict:
    | { readonly daily: Lockout<Rule>; readonly global: Lockout<Rule>; readonly known: Table }
    | undefined;

  constructor(name: ScopeName, settings: ScopeSettings, createLockout: (rule: Rule) => Lockout<Rule>) {
    this.name = name;
    this.#settings = settings;
    this.#createLockout = createLockout;
    this.#isWebhook = name === "webhook";
    this.own = this.lockout("client");
    if (guardsChosenSecret(name)) this.#group = this.lockout("group");
    if (name === "shared-secret" && settings.strict !== "off")
      this.#strict = {
        daily: this.lockout("daily"),
        global: this.lockout("global"),
        known: new Table(settings.maxKeys),
      };
  }

  /** The lockout of one rule, made when it is first asked for. */
  lockout(kind: RuleKind): Lockout<Rule> {
    let lockout = this.lockouts.find(({ rule }) => rule.kind === kind);
    if (!lockout) {
      lockout = this.#createLockout(this.#ruleOf(kind));
      this.lockouts.push(lockout);
    }
    return lockout;
  }

  keyOf(client: Client): Key {
    return client.name === undefined ? client.address : this.#keyOfNamed(client, client.name);
  }

  isExempt(client: Client): boolean {
    if (this.#isWebhook || client.origin !== undefined || client.name !== undefined) return false;
    const { rateLimit, exempt } = this.#settings;
    return (client.loopback && rateLimit.exemptLoopback) || (exempt.length > 0 && anyContains(exempt, client.address));
  }

  /** The lockouts that count this client's attempt, each with its key there: none if the client is exempt. */
  claimsOf(client: Client, attempt?: Attempt): readonly RuleClaim[] {
    if (this.isExempt(client)) return NO_CLAIMS;
    const key = this.keyOf(client);
    const subject = attempt?.account === undefined ? undefined : textKey(attempt.account);
    const own: RuleClaim = { lockout: this.own, key, subject, enforced: true };
    const group = isIPv4(key) ? undefined : this.#groupClaim(client, key);
    const claims = group ? [own, group] : [own];
    if (attempt?.crossOrigin) claims.push({ lockout: this.lockout("cross-origin"), key, subject, enforced: true });
    return this.#strict ? this.#withStrictClaims(claims, client, key, attempt?.guess) : claims;
  }

  /** Strict mode's lock on everyone spares the clients that have logged in before. */
  rememberLogin(client: Client): void {
    if (this.#strict && !this.isExempt(client)) this.#strict.known.touch(this.keyOf(client), 0);
  }

  hasLoggedIn(client: Client): boolean {
    return this.#strict !== undefined && this.#strict.known.find(this.keyOf(client)) !== NO_ROW;
  }

  /** Applies the current settings, and returns a claim for each key that a lower limit has locked. */
  reconfigure(now: number): RuleClaim[] {
    return this.lockouts.flatMap((lockout) =>
      lockout
        .configure(this.#numbersOf(lockout.rule.kind), now)
        .map((key) => ({ lockout, key, subject: undefined, enforced: true })),
    );
  }

  #ruleOf(kind: RuleKind): Rule {
    const { prefix, maxKeys, strict } = this.#settings;
    const { maxAttempts, windowMs, lockoutMs } = this.#numbersOf(kind);
    const isClientsOwn = kind === "client" || kind === "cross-origin";
    return {
      name: `${prefix}${this.name}:${kind}`,
      maxAttempts,
      windowMs,
      lockoutMs,
      maxKeys,
      countsSubjectOnce: !isClientsOwn || (this.name === "shared-secret" && strict === "enforce"),
      clearsOnSuccess: isClientsOwn,
      scope: this.name,
      kind,
      observed: strict === "observe" && (kind === "daily" || kind === "global"),
    };
  }

  #numbersOf(kind: RuleKind): LockoutNumbers {
    const own = this.#isWebhook ? WEBHOOK_LIMIT : this.#settings.rateLimit;
    switch (kind) {
      case "client":
        return own;
      case "group":
        return { ...own, maxAttempts: GROUP_MEMBERS };
      case "cross-origin":
        // Locked for at least a window, or a page could spend its half twice, and so lock its visitor.
        return { ...own, maxAttempts: own.maxAttempts >> 1 || 1, lockoutMs: Math.max(own.lockoutMs, own.windowMs) };
      case "daily":
        return STRICT_DAILY_LIMIT;
      case "global":
        return STRICT_GLOBAL_LIMIT;
    }
  }

  #keyOfNamed(client: Client, name: string): Key {
    if (!this.#isWebhook || client.origin === undefined) return textKey(name);
    // Rebound pages share one key, so that they lock out no local webhook sender.
    return client.loopback ? client.address : textKey(NOT_LOCAL);
  }

  #groupClaim({ origin }: Client, member: Key): RuleClaim | undefined {
    const lockout = this.#group;
    if (!lockout) return undefined;
    if (member.text === undefined) return { lockout, key: networkOf(member), subject: member, enforced: true };
    const isUnlistedPage = !this.#isWebhook && origin !== undefined && !this.#settings.namedOrigins.has(origin);
    return isUnlistedPage ? { lockout, key: LOCAL_PAGES, subject: member, enforced: true } : undefined;
  }

  #withStrictClaims(claims: RuleClaim[], client: Client, key: Key, guess: string | undefined): RuleClaim[] {
    if (!this.#strict) return claims;
    const { daily, global } = this.#strict;
    const enforced = !daily.rule.observed;
    const subject = guess === undefined ? undefined : textKey(fingerprint(`${labelOf(key)}\n${guess}`));
    // In strict mode a repeated wrong secret counts once, so a stale client does not lock its owner out.
    // A page's repeats count each time, as OpenClaw's limit for browser origins demands.
    if (enforced && client.origin === undefined) claims[0] = { lockout: this.own, key, subject, enforced };
    claims.push({ lockout: daily, key, subject, enforced });
    claims.push({ lockout: global, key: EVERYONE, subject, enforced: enforced && !this.hasLoggedIn(client) });
    return claims;
  }
}
