import { formatAddress, isIPv4, networkOf } from "../identity/address.ts";
import { type Client, NOT_LOCAL } from "../identity/client.ts";
import { anyContains, type Range } from "../identity/range.ts";
import { type Key, textKey } from "../limits/key.ts";
import { Lockout, type LockoutNumbers, type ReleaseCause } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import type { Claim } from "../limits/store.ts";
import { NO_ROW, Table } from "../limits/table.ts";
import type { RuleKind } from "./events.ts";
import {
  type AuthRateLimit,
  GROUP_MEMBERS,
  guardsChosenSecret,
  type ScopeName,
  STRICT_DAILY_LIMIT,
  STRICT_GLOBAL_LIMIT,
  WEBHOOK_LIMIT,
} from "./policy.ts";
import { fingerprint } from "./secret.ts";

export type StrictMode = "off" | "observe" | "enforce";

/** What all scopes of a guard share. The guard changes it in place when the settings change. */
export interface ScopeSettings {
  rateLimit: AuthRateLimit;
  /** Pages that the operator vouches for, and that no other page may get locked. */
  namedOrigins: ReadonlySet<string>;
  readonly exempt: readonly Range[];
  readonly strict: StrictMode;
  readonly maxKeys: number;
  /** Starts the name of each table, and so keeps guards apart in a shared store. */
  readonly prefix: string;
  readonly local: MemoryStore;
  onRelease(rule: Rule, key: Key, cause: ReleaseCause): void;
}

/** What an attempt is about, where that changes how it counts. */
export interface Topic {
  /** A success clears only the failures at the same account. */
  readonly account?: string | undefined;
  /** The secret offered. In strict mode a client pays once for repeating one. */
  readonly guess?: string | undefined;
  /** Another site's page may have sent it. Such attempts get half the allowance, so they cannot lock their visitor. */
  readonly crossOrigin?: boolean | undefined;
}

export type RuleClaim = Claim<Rule>;

const LOCAL_PAGES = textKey("local-pages");
export const EVERYONE = textKey("everyone");
const NO_CLAIMS: readonly RuleClaim[] = [];

/** A key as people read it. */
export function labelOf(key: Key): string {
  return key.text ?? formatAddress(key);
}

/** A lockout that knows its place in a scope. */
export class Rule extends Lockout {
  readonly scope: ScopeName;
  readonly kind: RuleKind;
  /** Whether it only reports what it would refuse. */
  readonly observed: boolean;

  constructor(scope: ScopeName, kind: RuleKind, numbers: LockoutNumbers, settings: ScopeSettings) {
    const { maxAttempts, windowMs, lockoutMs } = numbers;
    const forgiving = kind === "client" || kind === "cross-origin";
    const distinct = !forgiving || (scope === "shared-secret" && settings.strict === "enforce");
    const name = `${settings.prefix}${scope}:${kind}`;
    super({ name, maxAttempts, windowMs, lockoutMs, maxKeys: settings.maxKeys, distinct, forgiving }, (key, cause) =>
      settings.onRelease(this, key, cause),
    );
    this.scope = scope;
    this.kind = kind;
    this.observed = settings.strict === "observe" && (kind === "daily" || kind === "global");
    settings.local.keep(this);
  }

  label(key: Key): string {
    return labelOf(key) + (this.kind === "group" && key.text === undefined ? "/64" : "");
  }
}

/** One kind of credential: its rules, and which of them a client answers to. */
export class Scope {
  readonly name: ScopeName;
  readonly own: Rule;
  readonly rules: readonly Rule[];
  readonly #settings: ScopeSettings;
  /** A webhook sender is its address: loopback is not exempt, and `Origin` changes nothing. */
  readonly #byAddressOnly: boolean;
  readonly #group: Rule | undefined;
  #crossOrigin: Rule | undefined;
  readonly #strict: { readonly daily: Rule; readonly global: Rule; readonly regulars: Table } | undefined;

  constructor(name: ScopeName, settings: ScopeSettings) {
    this.name = name;
    this.#settings = settings;
    this.#byAddressOnly = name === "webhook";
    this.own = new Rule(name, "client", this.#numbers("client"), settings);
    if (guardsChosenSecret(name)) this.#group = new Rule(name, "group", this.#numbers("group"), settings);
    if (name === "shared-secret" && settings.strict !== "off") {
      this.#strict = {
        daily: new Rule(name, "daily", STRICT_DAILY_LIMIT, settings),
        global: new Rule(name, "global", STRICT_GLOBAL_LIMIT, settings),
        regulars: new Table(settings.maxKeys),
      };
    }
    this.rules = [this.own, this.#group, this.#strict?.daily, this.#strict?.global].filter(
      (rule) => rule !== undefined,
    );
  }

  keyOf(client: Client): Key {
    if (client.name === undefined) return client.address;
    if (!this.#byAddressOnly || client.origin === undefined) return textKey(client.name);
    return client.loopback ? client.address : textKey(NOT_LOCAL);
  }

  /** Made on demand, since only a warden has a use for it. */
  get crossOrigin(): Rule {
    const { maxAttempts, windowMs, lockoutMs } = this.own.rule;
    // A lock shorter than the window would let a page spend a second half while the first still counts.
    const half = { maxAttempts: Math.max(1, maxAttempts >> 1), windowMs, lockoutMs: Math.max(lockoutMs, windowMs) };
    this.#crossOrigin ??= new Rule(this.name, "cross-origin", half, this.#settings);
    return this.#crossOrigin;
  }

  /** The rules that count this client's attempt: none if it is exempt. */
  claimsOf(client: Client, topic?: Topic): readonly RuleClaim[] {
    if (this.#isExempt(client)) return NO_CLAIMS;
    const key = this.keyOf(client);
    const subject = topic?.account === undefined ? undefined : textKey(topic.account);
    const own: RuleClaim = { lockout: this.own, key, subject, binding: true };
    const group = this.#groupClaim(client, key);
    const claims = group ? [own, group] : [own];
    if (topic?.crossOrigin) claims.push({ ...own, lockout: this.crossOrigin });
    return this.#strict ? this.#withStrictClaims(claims, client, key, topic?.guess) : claims;
  }

  /** Notes that a client has logged in, which spares it the lock on everyone. */
  welcome(key: Key): void {
    this.#strict?.regulars.touch(key, 0);
  }

  isRegular(key: Key): boolean {
    return (this.#strict?.regulars.find(key) ?? NO_ROW) !== NO_ROW;
  }

  /** Applies the current settings, and returns the claims that a lower limit locked. */
  reconfigure(now: number): RuleClaim[] {
    return [this.own, this.#group].flatMap((lockout) => {
      const locked = lockout?.configure(this.#numbers(lockout.kind), now);
      return lockout && locked ? locked.map((key) => ({ lockout, key, subject: undefined, binding: true })) : [];
    });
  }

  #numbers(kind: RuleKind): LockoutNumbers {
    const numbers = this.#byAddressOnly ? WEBHOOK_LIMIT : this.#settings.rateLimit;
    return kind === "group" ? { ...numbers, maxAttempts: GROUP_MEMBERS } : numbers;
  }

  #isExempt(client: Client): boolean {
    if (this.#byAddressOnly || client.origin !== undefined || client.name !== undefined) return false;
    const { rateLimit, exempt } = this.#settings;
    return (client.loopback && rateLimit.exemptLoopback) || (exempt.length > 0 && anyContains(exempt, client.address));
  }

  #groupClaim(client: Client, member: Key): RuleClaim | undefined {
    const lockout = this.#group;
    if (!lockout || isIPv4(member)) return undefined;
    if (member.text === undefined) return { lockout, key: networkOf(member), subject: member, binding: true };
    const isStrangePage =
      !this.#byAddressOnly && client.origin !== undefined && !this.#settings.namedOrigins.has(client.origin);
    return isStrangePage ? { lockout, key: LOCAL_PAGES, subject: member, binding: true } : undefined;
  }

  #withStrictClaims(claims: RuleClaim[], client: Client, key: Key, guess: string | undefined): RuleClaim[] {
    if (!this.#strict) return claims;
    const { daily, global } = this.#strict;
    const binding = !daily.observed;
    const subject = guess === undefined ? undefined : textKey(fingerprint(`${this.own.label(key)}\n${guess}`));
    // Paying once for a repeat is what strict mode gives in return. The rule for pages is fixed, so they get none.
    if (binding && client.origin === undefined) claims[0] = { lockout: this.own, key, subject, binding };
    claims.push({ lockout: daily, key, subject, binding });
    claims.push({ lockout: global, key: EVERYONE, subject, binding: binding && !this.isRegular(key) });
    return claims;
  }
}
