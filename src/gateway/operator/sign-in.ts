import { ExpiringMap } from "../../common/expiring-map.ts";
import { newToken, Secret, tokenDigest } from "../../guard/secret.ts";
import type { GatewayContext } from "../edge/context.ts";
import type { Session } from "./reports.ts";

const SESSION_MS = 12 * 3_600_000;
const CODE_MS = 60_000;
const MAX_TOKENS = 1000;

/** Each token holds the secret that it was given under, and is void once that has changed. */
type Tokens = ExpiringMap<{ readonly secret: Secret | undefined }>;

/** The operator's ways in besides the secret. They are random and long, so no lock applies to them. */
export class SignIn {
  readonly #context: GatewayContext;
  readonly #sessions: Tokens;
  readonly #codes: Tokens;
  readonly #metricsToken: Secret | undefined;

  constructor(context: GatewayContext, metricsToken: string | undefined) {
    this.#context = context;
    this.#sessions = new ExpiringMap(context.clock, MAX_TOKENS, SESSION_MS);
    this.#codes = new ExpiringMap(context.clock, MAX_TOKENS, CODE_MS);
    this.#metricsToken = metricsToken ? new Secret(metricsToken) : undefined;
  }

  openSession(): Session {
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

  spendCode(code: string): Session | undefined {
    const isGood = this.#holds(this.#codes, code);
    this.#codes.delete(tokenDigest(code));
    return isGood ? this.openSession() : undefined;
  }

  isMetricsToken(offered: string | undefined): boolean {
    return offered !== undefined && (this.#metricsToken?.matches(offered) ?? false);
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
