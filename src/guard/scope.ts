import { isIPv4, networkOf } from "../identity/address.ts";
import { type Client, NOT_LOCAL } from "../identity/client.ts";
import { type Key, textKey } from "../limits/key.ts";
import { type KnownAs, KnownClients } from "../limits/known-clients.ts";
import { Lockout } from "../limits/lockout.ts";
import type { MemoryStore } from "../limits/memory-store.ts";
import { type Account, guesserOf } from "./account.ts";
import type { Attempt } from "./attempt.ts";
import { guardsChosenSecret, KNOWN_CLIENTS, KNOWN_MS, type ScopeName } from "./policy.ts";
import type { Reporter } from "./reporter.ts";
import { labelOf, type Rule, type RuleClaim, type RuleKind, ruleOf } from "./rule.ts";
import { fingerprint } from "./secret.ts";
import type { ServedSecrets } from "./served-secrets.ts";
import type { GuardSettings } from "./settings.ts";

const LOCAL_PAGES = textKey("local-pages");
export const EVERYONE = textKey("everyone");
export const SPARED = textKey("spared");
const NO_CLAIMS: readonly RuleClaim[] = [];

/** One kind of credential. It has a lockout for each of its rules, and turns an attempt into claims on them. */
export class Scope {
  readonly name: ScopeName;
  readonly lockouts: Lockout<Rule>[] = [];
  /** The lockout of the rule `client`. */
  readonly own: Lockout<Rule>;
  /** Who has logged in: to each account, or with a gateway's secret. */
  readonly known: KnownClients;
  readonly #settings: GuardSettings;
  readonly #memory: MemoryStore;
  readonly #reporter: Reporter;
  /** A webhook sender is never exempt, and its `Origin` changes nothing. */
  readonly #isWebhook: boolean;
  readonly #isStrict: boolean;
  readonly #secrets: ServedSecrets | undefined;
  readonly #group: Lockout<Rule> | undefined;

  constructor(name: ScopeName, settings: GuardSettings, memory: MemoryStore, reporter: Reporter) {
    const { prefix, maxKeys, strict } = settings;
    this.name = name;
    this.#settings = settings;
    this.#memory = memory;
    this.#reporter = reporter;
    this.#isWebhook = name === "webhook";
    this.#secrets = name === "shared-secret" ? settings.secrets : undefined;
    this.#isStrict = name === "shared-secret" && strict !== "off";
    this.own = this.lockout("client");
    if (guardsChosenSecret(name)) this.#group = this.lockout("group");
    if (this.#isStrict) for (const kind of ["daily", "global"] as const) this.lockout(kind);
    const caps = this.#secrets ? { maxPerGroup: maxKeys, maxPerList: maxKeys } : KNOWN_CLIENTS;
    this.known = memory.register(
      new KnownClients({ name: `${prefix}${name}:known`, maxKeys, ...caps, lifeMs: KNOWN_MS }),
    );
  }

  /** The lockout of one rule, made when it is first asked for. */
  lockout(kind: RuleKind): Lockout<Rule> {
    let lockout = this.lockouts.find(({ rule }) => rule.kind === kind);
    if (!lockout) {
      const rule = ruleOf(this.name, kind, this.#settings);
      lockout = this.#memory.register(new Lockout(rule, (key, cause) => this.#reporter.release(rule, key, cause)));
      this.lockouts.push(lockout);
    }
    return lockout;
  }

  keyOf(client: Client): Key {
    return client.name === undefined ? client.address : this.#keyOfNamed(client, client.name);
  }

  isExempt(client: Client): boolean {
    if (this.#isWebhook || client.name !== undefined) return false;
    const { rateLimit, namedOrigins } = this.#settings;
    if (client.loopback && rateLimit.exemptLoopback) return true;
    // Another site's page must not guess without limit through the browser of an allowed visitor.
    const isOthersPage = client.origin !== undefined && !client.isOwnPage && !namedOrigins.has(client.origin);
    return !client.mayBeProxy && !isOthersPage && this.#settings.isAllowed(client.address);
  }

  /** The lockouts that count this client's attempt, each with its key there: none if the client is exempt. */
  claimsOf(client: Client, attempt?: Attempt): readonly RuleClaim[] {
    if (this.isExempt(client)) return NO_CLAIMS;
    const key = this.keyOf(client);
    const subject = attempt?.subject ?? this.#secrets?.formerSubjectOf(attempt?.guess);
    const own: RuleClaim = { lockout: this.own, key, subject, enforced: true };
    const group = isIPv4(key) ? undefined : this.#groupClaim(client, key);
    const claims = group ? [own, group] : [own];
    if (attempt?.crossOrigin) claims.push({ lockout: this.lockout("cross-origin"), key, subject, enforced: true });
    if (attempt?.account) claims.push(...this.#accountClaims(client, attempt.account, attempt));
    return this.#isStrict ? this.#withStrictClaims(claims, client, key, group?.key ?? key, attempt?.guess) : claims;
  }

  /** Where a login by this client is remembered, if any rule asks who has logged in. */
  knownAs(client: Client, account?: Account): KnownAs | undefined {
    const { known } = this;
    if (account) return { known, list: textKey(account.folded), group: account.credit, member: guesserOf(client) };
    return this.#secrets && { known, list: SPARED, group: "", member: client.name ?? guesserOf(client) };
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

  #accountClaims(client: Client, account: Account, { subject, crossOrigin }: Attempt): RuleClaim[] {
    const key = textKey(`${account.folded}@${guesserOf(client)}`);
    const all = this.#claim("account", textKey(account.folded), undefined);
    const claims = this.#sparingKnown(this.#claim("account-client", key, subject), all, this.knownAs(client, account));
    return crossOrigin ? [this.#claim("account-cross-origin", key, subject), ...claims] : claims;
  }

  /** `guesser` is the client's group if it has one, since its owner can change between its members at will. */
  #withStrictClaims(claims: RuleClaim[], client: Client, key: Key, guesser: Key, guess?: string): RuleClaim[] {
    const subject = guess === undefined ? undefined : textKey(fingerprint(`${labelOf(guesser)}\n${guess}`));
    const each = this.#claim("daily", guesser, subject);
    // In strict mode a repeated wrong secret counts once, so a stale client does not lock its owner out.
    // A page's repeats count each time, as OpenClaw's limit for browser origins demands, unless it is a former secret.
    if (each.enforced && client.origin === undefined) claims[0] = this.#claim("client", key, subject);
    return claims.concat(this.#sparingKnown(each, this.#claim("global", EVERYONE, subject), this.knownAs(client)));
  }

  /**
   * The two rules against guessing from many addresses. All strangers share one allowance, so they cannot lock out a
   * client that has logged in before. Each client has a smaller one, so that it cannot spend the shared one alone.
   */
  #sparingKnown(each: RuleClaim, all: RuleClaim, unless: KnownAs | undefined): RuleClaim[] {
    return unless && this.#memory.knows(unless) ? [each] : [each, { ...all, unless }];
  }

  #claim(kind: RuleKind, key: Key, subject: Key | undefined): RuleClaim {
    const lockout = this.lockout(kind);
    return { lockout, key, subject, enforced: !lockout.rule.observed };
  }
}
