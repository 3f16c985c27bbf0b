// The library's policy: which rules an attempt counts in, and who is known to an account.
import { guesserOf } from "../guard/account.ts";
import type { Attempt } from "../guard/attempt.ts";
import { clientRule, groupRule, webhookRules } from "../guard/common-rules.ts";
import { type AuthRateLimit, KNOWN_MS, SCOPES, type ScopeName, SECRET } from "../guard/policy.ts";
import type { PolicyTable, Rule } from "../guard/rule.ts";
import type { Client } from "../identity/client.ts";
import { textKey } from "../limits/key.ts";
import type { KnownRule } from "../limits/known-set.ts";
import type { LockoutNumbers } from "../limits/lockout.ts";

export interface LibrarySettings {
  readonly rateLimit: AuthRateLimit;
  readonly webhookLimit: LockoutNumbers;
  readonly accountLimit: LockoutNumbers;
  readonly maxKeys: number;
  /** The origins of the app's own pages. */
  readonly namedOrigins: ReadonlySet<string>;
}

/** What one client may try at one account, by default. */
const ACCOUNT_CLIENT_ATTEMPTS = 20;
/** The gateway's scopes for random tokens. Nobody guesses at those from many addresses, so they have no groups. */
const WITHOUT_GROUPS: readonly ScopeName[] = SCOPES.filter((scope) => scope !== SECRET && scope !== "webhook");

export function libraryRules(settings: LibrarySettings): PolicyTable {
  const { rateLimit, webhookLimit, accountLimit, namedOrigins } = settings;
  const all = accountLimit.maxAttempts;
  const atOneAccount = partOf(accountLimit, Math.max(all / 5, Math.min(ACCOUNT_CLIENT_ATTEMPTS, all / 2)));
  const isExempt = ({ loopback, name }: Client) => rateLimit.exemptLoopback && loopback && name === undefined;

  return (scope) => {
    const isWebhook = scope === "webhook";
    const [own, group] = isWebhook
      ? webhookRules(webhookLimit)
      : [clientRule(rateLimit), groupRule(rateLimit, namedOrigins)];
    const accountClient = {
      ...own,
      kind: "account-client",
      numbers: atOneAccount,
      needsAccount: true,
      keyOf: accountClientKey,
    };
    return {
      rules: [
        own,
        ...(WITHOUT_GROUPS.includes(scope) ? [] : [group]),
        halfForOtherSites("cross-origin", own),
        halfForOtherSites("account-cross-origin", accountClient),
        // Each client has a small allowance at an account, so that it cannot spend the strangers' shared one alone.
        accountClient,
        { kind: "account", numbers: accountLimit, needsAccount: true, keyOf: accountKey, sparesKnown: true },
      ],
      isExempt: isWebhook ? undefined : isExempt,
      known: {
        rule: knownClients(scope, settings),
        placeOf: (known, { client, account }) =>
          account && known.as(guesserOf(client), textKey(account.folded), account.credit),
        isEarnedBy: ({ keepsFailures, client }) => !keepsFailures && !client.mayBeProxy,
      },
    };
  };
}

/** A list for each account, with a group for each check and spelling. */
export function knownClients(scope: ScopeName, { maxKeys }: LibrarySettings): KnownRule {
  const caps = { maxLists: maxKeys, maxPerList: 256, maxPerGroup: 32 };
  return { name: `${scope}:known`, lifeMs: KNOWN_MS, renewAfterMs: 0, ...caps, keptIn: ["redis"] };
}

function accountKey({ account }: Attempt) {
  return account && textKey(account.folded);
}

function accountClientKey({ account, client }: Attempt) {
  return account && textKey(`${account.folded}@${guesserOf(client)}`);
}

/** Another site's page gets half of a rule's allowance, so that it cannot lock its visitor out. */
function halfForOtherSites(kind: string, rule: Rule): Rule {
  return { ...rule, kind, numbers: partOf(rule.numbers, rule.numbers.maxAttempts / 2), needsCrossOrigin: true };
}

/** A part of an allowance. It is locked for at least a window, or it could be spent again and again to fill the whole. */
function partOf({ windowMs, lockoutMs }: LockoutNumbers, attempts: number): LockoutNumbers {
  return { maxAttempts: Math.floor(attempts) || 1, windowMs, lockoutMs: Math.max(lockoutMs, windowMs) };
}
