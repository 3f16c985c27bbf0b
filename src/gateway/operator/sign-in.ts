import { ExpiringMap } from "../../common/expiring-map.ts";
import { messageOf } from "../../common/text.ts";
import { newToken, Secret, tokenDigest } from "../../guard/secret.ts";
import type { StateDirectory, TokenName } from "../../storage/state-directory.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { OpenedSession } from "./reports.ts";

const SESSION_MS = 12 * 3_600_000;
const CODE_MS = 60_000;
const MAX_TOKENS = 1000;
/** No lock limits the guesses at a token, so a short one that a person has put in its file is not taken. */
const SHORTEST_TOKEN = { operator: 32, metrics: 1 };

/** Each token holds the secret that it was given under, and is void once that has changed. */
type Tokens = ExpiringMap<{ readonly secret: Secret | undefined }>;

/** The operator's ways in besides the secret. They are random and long, so no lock applies to them. */
export class SignIn {
  readonly #context: GatewayContext;
  readonly #sessions: Tokens;
  readonly #codes: Tokens;
  readonly #tokens: Readonly<Record<TokenName, Secret | undefined>>;

  constructor(context: GatewayContext, state: StateDirectory) {
    this.#context = context;
    this.#sessions = new ExpiringMap(context.clock, MAX_TOKENS, SESSION_MS);
    this.#codes = new ExpiringMap(context.clock, MAX_TOKENS, CODE_MS);
    this.#tokens = { operator: this.#read(state, "operator"), metrics: this.#read(state, "metrics") };
  }

  openSession(): OpenedSession {
    return { session: this.#issue(this.#sessions), expiresInMs: SESSION_MS };
  }

  hasSession(token: string): boolean {
    return this.#holds(this.#sessions, token);
  }

  closeSession(token: string): void {
    this.#sessions.delete(tokenDigest(token));
  }

  /** A code that opens one session, within a minute. */
  newCode(): string {
    return this.#issue(this.#codes);
  }

  spendCode(code: string): OpenedSession | undefined {
    const isGood = this.#holds(this.#codes, code);
    this.#codes.delete(tokenDigest(code));
    return isGood ? this.openSession() : undefined;
  }

  isToken(name: TokenName, offered: string | undefined): boolean {
    return offered !== undefined && (this.#tokens[name]?.matches(offered) ?? false);
  }

  #read(state: StateDirectory, name: TokenName): Secret | undefined {
    try {
      const token = state.token(name);
      if (token.length >= SHORTEST_TOKEN[name]) return new Secret(token);
      throw new Error(`${name}-token is too short; delete the file and restart to get another`);
    } catch (error) {
      this.#context.log("error", `there is no ${name} token`, { error: messageOf(error) });
      return undefined;
    }
  }

  #issue(tokens: Tokens): string {
    const token = newToken();
    tokens.set(tokenDigest(token), { secret: this.#context.secret });
    return token;
  }

  #holds(tokens: Tokens, token: string): boolean {
    const held = tokens.get(tokenDigest(token));
    return held !== undefined && held.secret === this.#context.secret;
  }
}
