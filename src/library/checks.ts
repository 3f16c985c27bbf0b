import { andThen, type Eventually, settled } from "../common/eventually.ts";
import { accountNamed } from "../guard/account.ts";
import type { Attempt } from "../guard/attempt.ts";
import type { Guard } from "../guard/guard.ts";
import { isPlaceholder } from "../guard/placeholder.ts";
import { SECRET } from "../guard/policy.ts";
import { Secret } from "../guard/secret.ts";
import { type Client, clientOfRequest } from "../identity/client.ts";
import { normalizeOrigin } from "../identity/origin.ts";
import { isPreflight, mayBeCrossOrigin, needsNoPreflight } from "../identity/pages.ts";
import type { Departure } from "../limits/departure.ts";
import { textKey } from "../limits/key.ts";
import type { Outcome, Verifier } from "../limits/verify.ts";
import {
  bearerOf,
  type HttpAnswer,
  hookFailure,
  hookTokenOf,
  loginFailure,
  withBearerChallenge,
} from "../wire/http.ts";
import type { CheckId, CheckIds } from "./check-ids.ts";
import type { Clients } from "./clients.ts";
import type { CoreMiddleware, RequestDecision } from "./middleware.ts";
import { checkFunction, checkName, rejectUnknownOptions } from "./options.ts";
import type { Head } from "./request.ts";
import type { LibrarySettings } from "./rules.ts";
import { isExactText, textOf } from "./text.ts";
import type { Check } from "./warden-types.ts";

/** How a login and a webhook differ. */
export interface Kind {
  readonly name: string;
  readonly scope: string;
  readonly route: string;
  tokenOf(head: Head): string | undefined;
  /** Whether a request without a token goes uncounted. */
  isFreeWithoutToken(head: Head): boolean;
  answerTo(failure: Exclude<Outcome, { allowed: true }>): HttpAnswer;
}

export const LOGIN: Kind = {
  name: "login",
  scope: SECRET,
  route: "login",
  tokenOf: ({ headers }) => bearerOf(headers.authorization),
  isFreeWithoutToken: () => true,
  answerTo: loginFailure,
};

export const WEBHOOK: Kind = {
  name: "webhook",
  scope: "webhook",
  route: "hooks",
  tokenOf: ({ headers }) => hookTokenOf(headers),
  // Any web page can send such a request. A page's GET has no `Origin`.
  isFreeWithoutToken: ({ method, headers }) => headers.origin !== undefined || method !== "POST",
  answerTo: hookFailure,
};

/** A check as attempts know it. Without an id, a success at it clears nothing and makes nobody known. */
export interface Checked {
  readonly kind: Kind;
  readonly name: string;
  readonly id: CheckId | undefined;
  /** Whether there is one right credential, so that no account is needed to say what a success was at. */
  readonly hasOneSecret: boolean;
}

const ADMITTED: RequestDecision = {};
/** In place of an account: the request is refused without a look at its credential. */
const NOT_JUDGED = Symbol();

/** Turns a warden's checks into middleware, and their requests into attempts. */
export class Checks<Request> {
  readonly #guard: Guard;
  readonly #clients: Clients<Request>;
  readonly #settings: LibrarySettings;
  readonly #ids: CheckIds;

  constructor(guard: Guard, clients: Clients<Request>, settings: LibrarySettings, ids: CheckIds) {
    this.#guard = guard;
    this.#clients = clients;
    this.#settings = settings;
    this.#ids = ids;
  }

  middleware(kind: Kind, check: Check<Request>): CoreMiddleware<Request> {
    const guard = this.#guard;
    const verify = verifierFor(check);
    const checked = this.#checked(kind, check);
    const decide = deciderFor(kind, check);
    const accountOf = this.#accountReader(kind, check);

    const judge = (request: Request, head: Head, attempt: Attempt): Eventually<Outcome> => {
      const token = check.verify ? "" : kind.tokenOf(head);
      return token === undefined && kind.isFreeWithoutToken(head)
        ? guard.attemptWithoutCredential(attempt)
        : guard.attempt(attempt, () => token !== undefined && verify(token, request));
    };
    return (request, head, departure) => {
      const sender = this.#clients.identify(request, head);
      const outcome = andThen(isPreflight(head) ? NOT_JUDGED : accountOf(request, sender, head), (account) =>
        account === NOT_JUDGED
          ? guard.attemptWithoutCredential(this.attemptOf(checked, sender, head, departure, undefined))
          : judge(request, head, this.attemptOf(checked, sender, head, departure, account)),
      );
      return andThen(outcome, decide);
    };
  }

  /** `account` usually comes from a request's body, where it can be anything. */
  attemptOf(checked: Checked, sender: Client, head: Head, departure: Departure | undefined, account: unknown): Attempt {
    const { kind, name, id, hasOneSecret } = checked;
    const text = textOf(account);
    // `?user[]=ann` gives an array, which many apps read as "ann". Its failures count against "ann", but its success clears
    // nothing, since the app may have read it otherwise.
    const isCredited = id !== undefined && (text === undefined ? hasOneSecret : isExactText(account));
    const subject = text === undefined ? id?.key : textKey(`${id?.key.text}:${text}`);
    const { namedOrigins } = this.#settings;
    return {
      scope: kind.scope,
      client: this.#clientOf(kind, sender, head),
      route: kind.route,
      check: name,
      subject,
      account: text === undefined ? undefined : accountNamed(text, id?.key.text),
      crossOrigin:
        mayBeCrossOrigin(head) &&
        needsNoPreflight(head) &&
        !namedOrigins.has(normalizeOrigin(head.headers.origin ?? "")),
      keepsFailures: !isCredited,
      departure,
    };
  }

  /** An asynchronous `account` is likely to ask a database, which a locked client must not be able to keep busy. */
  #accountReader(kind: Kind, { account }: Check<Request>) {
    let isAsynchronous = false;
    return (request: Request, sender: Client, head: Head): Eventually<unknown> => {
      if (isAsynchronous && this.#guard.lockIfAllLocked(this.#clientOf(kind, sender, head), kind.scope))
        return NOT_JUDGED;
      const given = settled(account?.(request));
      isAsynchronous ||= given instanceof Promise;
      return given;
    };
  }

  /** Pages get keys of their own only where loopback is exempt. Otherwise each new `Origin` would be a new allowance. */
  #clientOf(kind: Kind, sender: Client, head: Head): Client {
    return kind === WEBHOOK || this.#settings.rateLimit.exemptLoopback ? clientOfRequest(sender, head) : sender;
  }

  #checked(kind: Kind, { name, token, verify, account }: Check<Request>): Checked {
    const hasOneSecret = typeof token === "string";
    const judge = hasOneSecret ? token.trim() : (token ?? verify);
    const needsId = judge !== undefined && (hasOneSecret || account !== undefined);
    const id = needsId ? this.#ids.of(judge, name) : undefined;
    return { kind, name: name === undefined ? kind.name : checkName(name), id, hasOneSecret };
  }
}

function deciderFor<Request>(kind: Kind, { verify }: Check<Request>): (outcome: Outcome) => RequestDecision {
  const unauthorized = kind.answerTo({ allowed: false, reason: "wrong" });
  const wrong = verify ? unauthorized : withBearerChallenge(unauthorized);
  return (outcome) => {
    if (outcome.allowed) return ADMITTED;
    if (outcome.reason === "wrong") return { refusal: { status: 401, reason: "wrong" }, answer: wrong };
    const { reason, retryAfterMs } = outcome;
    return { refusal: { status: reason === "busy" ? 503 : 429, reason, retryAfterMs }, answer: kind.answerTo(outcome) };
  };
}

function verifierFor<Request>(check: Check<Request>): (token: string, request: Request) => ReturnType<Verifier> {
  rejectUnknownOptions(check, ["token", "verify", "account", "name"]);
  checkFunction("account", check.account);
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
