import type { Address } from "../identity/address.ts";
import type { LockoutNumbers } from "../limits/lockout.ts";
import type { AuthRateLimit } from "./policy.ts";
import type { ServedSecrets } from "./served-secrets.ts";

export type StrictMode = "off" | "observe" | "enforce";

/** What all scopes of a guard share. The guard changes it in place when the settings change. */
export interface GuardSettings {
  rateLimit: AuthRateLimit;
  /** The operator's own pages. They are in no group, so other pages cannot get them locked. */
  namedOrigins: ReadonlySet<string>;
  readonly webhookLimit: LockoutNumbers;
  readonly accountLimit: LockoutNumbers;
  /** Whether the operator has said that an address is never locked. */
  isAllowed(address: Address): boolean;
  /** A gateway's. A library's guard has many secrets, and knows none of them. */
  readonly secrets: ServedSecrets | undefined;
  readonly strict: StrictMode;
  readonly maxKeys: number;
  /** Starts the name of each table, and so keeps guards apart in Redis. */
  readonly prefix: string;
}
