import type { Clock } from "../../../common/clock.ts";
import { ExpiringMap } from "../../../common/expiring-map.ts";
import { newToken, tokenDigest } from "../../../guard/secret.ts";
import { ADMIN, firstMissing, READ, type Role, WRITE } from "../access.ts";

export const SETUP_CODE_LIFETIME_MS = 10 * 60_000;
const MAX_CODES = 256;

const LIMITED_SCOPES = ["operator.approvals", "operator.questions", READ, "operator.talk.secrets", WRITE];

/** The operator scopes that each kind of code can lead to. Every kind allows the node role. */
const OPERATOR_SCOPES = { full: [ADMIN, ...LIMITED_SCOPES], limited: LIMITED_SCOPES, node: undefined };

export type SetupAccess = keyof typeof OPERATOR_SCOPES;

export interface SetupCode {
  readonly operatorScopes: readonly string[] | undefined;
  deviceId?: string;
  state: "good" | "spent" | "void";
}

/** Bootstrap tokens: each binds to the first device that shows it, and works once. */
export class SetupCodes {
  /** By digest, so that the time of a lookup says nothing about a token. */
  readonly #codes: ExpiringMap<SetupCode>;

  constructor(clock: Clock) {
    this.#codes = new ExpiringMap(clock, MAX_CODES, SETUP_CODE_LIFETIME_MS);
  }

  issue(access: SetupAccess): string {
    const token = newToken();
    this.#codes.set(tokenDigest(token), { operatorScopes: OPERATOR_SCOPES[access], state: "good" });
    return token;
  }

  /** Whether the token is good for this device and what it asks. If so it is that device's from now on. */
  bind(token: string, deviceId: string, role: Role, scopes: readonly string[]): boolean {
    const code = this.#codes.get(tokenDigest(token));
    if (code?.state !== "good" || (code.deviceId ?? deviceId) !== deviceId) return false;
    if (role === "operator" && (!code.operatorScopes || firstMissing(code.operatorScopes, scopes) !== undefined))
      return false;
    code.deviceId = deviceId;
    return true;
  }

  /** Spends a token at once, so that of two racing connects only one gets it. */
  spend(token: string): SetupCode | undefined {
    const code = this.#codes.get(tokenDigest(token));
    if (code?.state !== "good") return undefined;
    code.state = "spent";
    return code;
  }

  /** For a connect that spent a code but never got its `hello-ok`. */
  giveBack(code: SetupCode): void {
    if (code.state === "spent") code.state = "good";
  }

  /** Voids the codes bound to a device that has been turned away. */
  voidFor(deviceId: string): void {
    for (const code of this.#codes.values()) if (code.deviceId === deviceId) code.state = "void";
  }
}
