import type { Refused } from "../../limits/decision.ts";
import { authRefusal, type ErrorShape } from "../../wire/errors.ts";
import type { Caller } from "./access.ts";

export type AuthMethod = "token" | "password" | "device-token" | "bootstrap-token" | "none";

export interface IssuedToken {
  readonly deviceToken: string;
  readonly role: string;
  readonly scopes: readonly string[];
  readonly issuedAtMs: number;
}

/** A connect that succeeded. */
export interface Admission {
  readonly admitted: true;
  readonly caller: Caller;
  readonly method: AuthMethod;
  /** The device's token for the role that it connected in. */
  readonly token?: IssuedToken | undefined;
  /** A token for another role, which a phone gets with its setup code. */
  readonly extraToken?: IssuedToken | undefined;
  /** Gives back the setup code, if the client cannot be told that it is in. */
  readonly undo?: () => void;
}

export interface Denial {
  readonly admitted: false;
  readonly error: ErrorShape;
  /** Set if a limit, and not the credential, is the cause. */
  readonly refusal?: Refused;
}

export function deny(error: ErrorShape): Denial {
  return { admitted: false, error };
}

export function denyForLimit(refusal: Refused): Denial {
  return { admitted: false, error: authRefusal(refusal), refusal };
}
