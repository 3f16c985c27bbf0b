import type { Client } from "../../identity/client.ts";
import type { ConnectParams } from "../../wire/connect.ts";
import type { Challenge } from "../../wire/device-proof.ts";
import type { Caller, Role } from "./access.ts";

/** A connect that has passed the checks of params, version, role and origin. */
export interface Connect {
  readonly params: ConnectParams;
  readonly role: Role;
  /** The scopes that it asks for. They are an operator's, so a node has none. */
  readonly scopes: readonly string[];
  readonly client: Client;
  readonly challenge: Challenge;
  readonly route: "connect" | "watch";
}

export type AuthMethod = "token" | "password" | "device-token" | "bootstrap-token" | "none";

export interface IssuedToken {
  readonly deviceToken: string;
  readonly role: string;
  readonly scopes: readonly string[];
  readonly issuedAtMs: number;
}

/** A connect that succeeded. */
export interface Admission {
  readonly caller: Caller;
  readonly method: AuthMethod;
  /** The device's token for the role that it connected in. */
  readonly token?: IssuedToken | undefined;
  /** A token for another role, which a phone gets with its setup code. */
  readonly extraToken?: IssuedToken | undefined;
  /** Gives back the setup code, if the client cannot be told that it is in. */
  readonly undo?: () => void;
}
